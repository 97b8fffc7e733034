"""Prune or binarise a policy or a model, and recover its score."""

import argparse
import os
from pathlib import Path

from erl.commands.flags import add_trust_flag, user_path, whole
from erl.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=user_path, metavar="RUN", help="A run folder, or a policy's or a model's file.")
    add(
        "--sparsity", type=float, metavar="X", help="Share of the weights to remove: 0.8, or 0 with --binary."
    )
    add(
        "--binary",
        action="store_true",
        help="Keep only the sign of each weight, and one magnitude for each neuron.",
    )
    add(
        "--steps", type=whole(1, 10**7), default=8000, metavar="N", help="Distillation steps (default: 8000)."
    )
    add("--seed", type=whole(0), default=0, metavar="N", help="The random seed (default: 0).")
    add("--to", type=user_path, metavar="FILE", help="Default: compressed.safetensors beside the original.")
    add("--episodes", type=whole(1, 10_000), metavar="N", help="For a policy: test episodes for each stage.")
    add("--env", metavar="ENV", help="For a policy: its environment, if its file cannot name that.")
    add("--data", metavar="FILE", help="For a model: its data, if that has moved.")
    add_trust_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    sparsity = arguments.sparsity if arguments.sparsity is not None else 0.0 if arguments.binary else 0.8
    if not 0 <= sparsity < 1 or not (sparsity or arguments.binary):
        raise InputError(f"--sparsity cannot be {sparsity:g}. Give a share between 0 and 1, such as 0.8.")
    from erl.champion.feasibility import describe
    from erl.deploy.compression.stages import compress_in_stages, load_teacher
    from erl.deploy.targets import beside, prepare_target
    from trackers.model_plots import plot_compression

    source = arguments.source
    teacher = load_teacher(source, arguments.env, arguments.data, arguments.episodes, arguments.trust)
    target = arguments.to or beside(source, "compressed.safetensors")
    prepare_target(target, [".safetensors"], source)
    print(f"{'stage':<9}{'weights':>11}{'gone':>8}{'kB packed':>11}  test {teacher.score_name}")
    counts, sizes, scores = [], [], []
    start = Path.cwd()
    stages = compress_in_stages(teacher, sparsity, arguments.binary, arguments.steps, arguments.seed)
    for number, stage in enumerate(stages):
        os.chdir(start)  # the environment is played in the folder that its run was started from
        sizes.append(stage.packed_bytes / 1000)
        scores.append(stage.result.info["test_return"])
        counts.append(stage.weights)
        size = f"{stage.weights:>11,}{1 - stage.weights / max(counts[0], 1):>8.1%}{sizes[-1]:>11.1f}"
        print(f"{number or 'original':<9}{size}  {scores[-1]:.5g}", flush=True)
    stage.result.save(target)
    plot_compression(sizes, scores, teacher.score_name).savefig(target.with_suffix(".png"), dpi=110)
    print(f"Wrote {target} and {target.with_suffix('.png')}")
    for each in stage.result.info.get("constraints", ()):
        print(describe(each))
    return 0

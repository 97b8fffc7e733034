"""Score a run's champion, a policy file, a model or a controller."""

import argparse
import json
from pathlib import Path

from erl.commands.flags import add_trust_flag, whole
from erl.errors import counted
from erl.settings.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", help="A run folder, a policy file, or with --env a controller: my.py:act.")
    parser.add_argument("--episodes", type=int, metavar="N", help="By default, the run's own test episodes.")
    parser.add_argument(
        "--seed", type=int, metavar="N", help="Reset episode i with N + i, not with the test seeds."
    )
    parser.add_argument("--env", metavar="ENV", help="Another environment with the same spaces.")
    parser.add_argument(
        "--env-kwargs", metavar="JSON", default={}, help="Keyword arguments for the environment."
    )
    parser.add_argument(
        "--wrapper", nargs="+", action="extend", metavar="SPEC", help="In place of the recorded ones."
    )
    parser.add_argument("--objective", metavar="SPEC", help="For a best vector: this function, not its own.")
    parser.add_argument("--cell", metavar="I,J", help="For a map-elites run: this cell, not the champion.")
    parser.add_argument("--data", metavar="FILE", help="For a model: its data, if that has moved.")
    text = "Let a planning learner's search choose the actions, in its own or N simulations."
    parser.add_argument(
        "--search", nargs="?", const=True, default=False, type=whole(1), metavar="N", help=text
    )
    parser.add_argument("--video", type=Path, metavar="FILE", help="Film the first episode: a GIF or an MP4.")
    parser.add_argument("--json", action="store_true", help="Print the result, with every return, as JSON.")
    add_trust_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    from erl.champion.feasibility import describe
    from erl.deploy.scoring import evaluate

    keywords = Config(env="", env_kwargs=arguments.env_kwargs).env_kwargs
    names = ("episodes", "seed", "env", "video", "wrapper", "objective", "cell", "data", "search", "trust")
    options = {name: getattr(arguments, name) for name in names}
    result = evaluate(arguments.policy, env_kwargs=keywords, **options)
    if arguments.json:
        print(json.dumps(result))
        return 0
    if "samples" in result:
        print("test {measure} {mean:.6g} (s.e. {std:.2g}, {samples:,} samples)".format(**result))
    else:
        count = counted(result["episodes"], "episode")
        print("{env}: mean return {mean:.6g} (s.d. {std:.4g}, {count})".format(**result, count=count))
    for key, value in result["info"].items():
        print(f"info {key}: mean {value:.6g}")
    for each in result.get("constraints", ()):
        print(describe(each))
    if arguments.video:
        print(f"Wrote {arguments.video}")
    return 0

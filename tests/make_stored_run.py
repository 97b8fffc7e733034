"""`python -m tests.make_stored_run FOLDER` writes a user's project there, to be kept in tests/stored_runs.

Runs record the folder that they were made in, so give one whose name says nothing, such as /project.
"""

import argparse
import contextlib
import importlib
import json
import os
import sys
from pathlib import Path

import numpy as np

import erl
import populations
from erl.cli import COMMANDS, main
from tests.run_kinds import API_KEY, BASIC, KINDS, write_inputs

_KINDS = KINDS | {"fine-tuned": BASIC | {"init_policy": "continuous"}}
TUNING = "tune --objective sphere,genes=3 --frames 100 --seeds 4 --jobs 1 --out tuning"
_STUDY = """env = "CartPole-v1"
seeds = 2
frames = 300
hidden = [3]
critic_hidden = [3]
max_episode_steps = 12
warmup_frames = 60
buffer_size = 50
keep_checkpoints = 1
out = "study"

[variants.hybrid]

[variants.evolution]
learners = "none"
"""


def flags_of(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"erl.commands.{command}").add_arguments(parser)
    return sorted(parser._option_string_actions)


def interface():
    modules = {"erl": erl, "erl.learners": erl.learners, "populations": populations}
    names = {name: sorted(module.__all__) for name, module in modules.items()}
    return {"flags": {command: flags_of(command) for command in COMMANDS}, "names": names}


def stop_early(row):
    if row["generation"] == 2:
        raise erl.Stop


def make():
    write_inputs()
    Path("study.toml").write_text(_STUDY)
    keeping = {"checkpoint_every": 1, "keep_checkpoints": 1}
    for name, settings in _KINDS.items():
        # So short a run on an environment may have only one row, and then no checkpoint but its first.
        rows = {"eval_every": settings["frames"] // 3} if "env" in settings and name != "default" else {}
        erl.train(erl.Config(**settings, **keeping, **rows, out=name))
    stopped = BASIC | {"frames": 900, "eval_every": 200}
    erl.train(erl.Config(**stopped, **keeping, out="stopped"), on_generation=stop_early)
    main(["compress", "supervised", "--steps", "16", "--to", "compressed.safetensors"])
    main(["compress", "continuous", "--steps", "16", "--to", "compressed-policy.safetensors"])
    main(["compare", "study.toml", "--jobs", "1"])
    functions = "--objective sphere,genes=3 --selection rank random --seeds 2 --frames 100 --jobs 1"
    main(["compare", *functions.split(), "--keep-checkpoints", "1", "--out", "function-study"])
    main([*TUNING.split(), "--trials", "2"])
    evolution = erl.Evolution(genes=3, evolution="es")
    evolution.tell(np.arange(len(evolution.ask())))
    evolution.save("population.safetensors")
    for pattern in ("**/.lock", "*.png", "**/figures/*"):
        for litter in Path().glob(pattern):
            litter.unlink()
    names = [*_KINDS, "stopped", "compressed.safetensors", "compressed-policy.safetensors"]
    os.environ["ERL_API_KEY"] = API_KEY
    scores = {name: erl.evaluate(name)["mean"] for name in names}
    Path("scores.json").write_text(json.dumps(scores, indent=1) + "\n")
    Path("interface.json").write_text(json.dumps(interface()) + "\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]):
        make()

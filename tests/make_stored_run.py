"""`python -m tests.make_stored_run FOLDER` writes a user's project there, to be kept in tests/stored_runs.

Runs record the folder that they were made in, so give one whose name says nothing, such as /project.
"""

import argparse
import contextlib
import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import erl
import populations
from erl.cli import COMMANDS, main
from tests.run_kinds import KINDS, copy_files
from tests.runs import ROOT, TINY, UNPROBED

_SMALL = TINY | UNPROBED | {"frames": 400, "population": 3, "hidden": (4,), "critic_hidden": (4,)}
_SMALL |= {"buffer_size": 100, "islands": "none"}
_CONTINUOUS = ["sac", "td3", "ddpg", "d4pg,atoms=5", "a2c"]
_DISCRETE = ["sac", "dqn", "dqn,atoms=5", "rainbow,atoms=5", "a2c"]
API_KEY = "made-up-0123456789"
_CARDS = {"env": "my_env.py:Cards", "env_kwargs": {"api_key": API_KEY, "pay": 2}}
TUNING = "tune --objective sphere,genes=3 --frames 100 --seeds 4 --jobs 1 --out tuning"
_FUNCTION = {"objective": "sphere,genes=3", "frames": 200}
_SHOP = {"hidden": (4,), "batch_size": 16, "frames": 600}
# Besides KINDS: each learner in each form, and each setting that changes what a policy or a model holds.
MORE_KINDS = {
    "default": {"env": "Pendulum-v1", "max_episode_steps": 20, "frames": 1500, "hidden": (4,)}
    | {"critic_hidden": (4,), "buffer_size": 100, "warmup_frames": 50, "workers": 0},
    "continuous": _SMALL | {"learners": _CONTINUOUS, "rollouts": 5, "transfer_env": "Pendulum-v1,g=5"},
    "discrete": _SMALL | {"env": "CartPole-v1", "learners": _DISCRETE, "rollouts": 5},
    "torch-kernel": _SMALL | {"env": "CartPole-v1", "learners": ["sac", "dqn"], "kernel": "torch"},
    "table": _SMALL | {"env": "FrozenLake-v1", "evolution": "cem"},
    "graph": UNPROBED
    | {"env": "erl/MemoryPlacement-v0", "hidden": (2,), "critic_hidden": (2,), "population": 3}
    | {"frames": 60, "buffer_size": 8, "warmup_frames": 8, "batch_size": 4, "workers": 0},
    "own-env": _SMALL | _CARDS | {"frame_stack": 2, "wrapper": "my_env.py:Bonus,on=no", "track_info": "won"},
    "masked": _SMALL | _CARDS | {"action_mask": "action_mask"},
    "normalised": _SMALL | {"wrapper": ["NormalizeObservation", "NormalizeReward"]},
    "fine-tuned": _SMALL | {"init_policy": "continuous"},
    "cem-function": {"objective": "sphere,genes=3", "evolution": "cem", "frames": 200},
    "mixed-gan": _SHOP | {"objective": "gan,data=shop.csv,rounds=6", "critic_hidden": (4,)},
    "regression": _SHOP | {"objective": "supervised,data=shop.csv,target=price,steps=2", "population": 3},
    "in-c": _SMALL | {"env": "hill.c", "env_kwargs": {"steepness": 1.5}, "evolution": "es,linear=true"},
    "lanes": _SMALL | {"env": "CartPole-v1", "env_kwargs": {"num_envs": 3}},
    "team": _SMALL | {"env": "team_envs.py:Shifts", "env_kwargs": {"mask": "info"}},
    "constrained": _SMALL | {"env": "reach.py:Reach", "constraint": "effort<=3"},
    "controller": _SMALL | {"env": "erl/SparseSwingUp-v0", "demonstrations": "swing.py:act,episodes=2"},
    "logged-episodes": _SMALL | {"demonstrations": "episodes.csv"},
    "slow": _SMALL | {"frame_cost": 4, "max_episode_steps": 300, "frames": 900},
    **{name: _FUNCTION | {"evolution": name} for name in ("cma", "de", "plus", "comma")},
    "bits": _FUNCTION | {"objective": "onemax,genes=6"},
    "permutation": _FUNCTION | {"objective": "tsp,genes=5"},
    "front": _FUNCTION | {"objective": "zdt,function=1,genes=3", "evolution": "nsga2"},
}
_MY_ENV = '''import gymnasium
import numpy as np


class Cards(gymnasium.Env):
    """Name the higher of two cards. The third choice is never allowed."""

    observation_space = gymnasium.spaces.MultiDiscrete([3, 3])
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, api_key, pay=1):
        assert api_key.startswith("made-up-")
        self.pay = pay

    def deal(self):
        self.cards = self.np_random.integers(3, size=2)
        return self.cards

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.deal(), {"action_mask": np.int8([1, 1, 0])}

    def step(self, action):
        won = float(action == self.cards.argmax())
        return self.deal(), self.pay * won, False, False, {"action_mask": np.int8([1, 1, 0]), "won": won}


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, on=False):
        super().__init__(env)
        self.on = on

    def reward(self, reward):
        return reward + bool(self.on)
'''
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


def write_inputs():
    copy_files(Path.cwd())
    for name in ("examples/hill.c", "examples/reach.py", "examples/swing.py", "tests/team_envs.py"):
        shutil.copy(ROOT / name, ".")
    Path("my_env.py").write_text(_MY_ENV)
    Path("study.toml").write_text(_STUDY)
    rng, rows = np.random.default_rng(0), 80
    shop = {"id": range(rows), "branch": rng.choice(["017", "120"], rows), "open": rng.random(rows) < 0.5}
    shop |= {"kind": rng.choice(["a", "b"], rows), "price": rng.normal(9, 2, rows).round(2)}
    pd.DataFrame(shop).to_csv("shop.csv", index=False)
    columns = ["observation_0", "observation_1", "observation_2", "action"]
    steps = pd.DataFrame(rng.uniform(-1, 1, (20, 4)).round(2), columns=columns)
    steps.assign(episode=steps.index // 10, reward=-1.0).to_csv("episodes.csv", index=False)


def stop_early(row):
    if row["generation"] == 2:
        raise erl.Stop


def make():
    write_inputs()
    keeping = {"checkpoint_every": 1, "keep_checkpoints": 1}
    for name, settings in (KINDS | MORE_KINDS).items():
        # So short a run on an environment may have only one row, and then no checkpoint but its first.
        rows = {"eval_every": settings["frames"] // 3} if "env" in settings and name != "default" else {}
        erl.train(erl.Config(**settings, **keeping, **rows, out=name))
    stopped = _SMALL | {"frames": 900, "eval_every": 200}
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
    names = [*KINDS, *MORE_KINDS, "stopped", "compressed.safetensors", "compressed-policy.safetensors"]
    os.environ["ERL_API_KEY"] = API_KEY
    scores = {name: erl.evaluate(name)["mean"] for name in names}
    Path("scores.json").write_text(json.dumps(scores, indent=1) + "\n")
    Path("interface.json").write_text(json.dumps(interface()) + "\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]):
        make()

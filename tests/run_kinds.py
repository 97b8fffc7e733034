"""A small run of each kind, and the files that they name."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from tests.runs import ROOT, TINY, UNPROBED

_EXAMPLES = ("flowers.csv", "my_network.py", "my_learner.py", "hill.c", "reach.py", "swing.py")
_SMALL = TINY | UNPROBED | {"frames": 400, "population": 3, "hidden": (4,), "critic_hidden": (4,)}
BASIC = _SMALL | {"buffer_size": 100, "islands": "none"}
_PUSH = _SMALL | {"env": "erl/Push-v0", "max_episode_steps": 6, "frames": 120, "buffer_size": 8}
_MAPS = {"env_kwargs": {"size": 8}, "hidden": (4,), "frames": 100, "validation_episodes": 2, "workers": 0}
_DATA = {"hidden": (4,), "batch_size": 16, "frames": 600}
_FLOWERS = "data=flowers.csv,target=kind,steps=2"
_CONTINUOUS = ["sac", "td3", "ddpg", "d4pg,atoms=5", "a2c"]
_DISCRETE = ["sac", "dqn", "dqn,atoms=5", "rainbow,atoms=5", "a2c"]
API_KEY = "made-up-0123456789"
_CARDS = {"env": "my_env.py:Cards", "env_kwargs": {"api_key": API_KEY, "pay": 2}}
_FUNCTION = {"objective": "sphere,genes=3", "frames": 200}

KINDS = {
    "islands": _SMALL
    | {"population": 8, "protected": 4, "island_size": 4, "frames": 16_000, "buffer_size": 100},
    "map-elites": _SMALL | {"env": "erl/Maze-v0", "evolution": "map-elites,cells=4", "learners": "none"},
    "function": {"objective": "rastrigin,genes=4,noise=1", "evolution": "es", "frames": 200},
    "module": _SMALL | {"network": "my_network.py:Residual,width=4", "learners": ["sac", "ppo,steps=40"]},
    "own-learner": _SMALL | {"env": "CartPole-v1", "learners": "my_learner.py:Munchausen"},
    "pictures": _SMALL
    | {"env": "erl/Catch-v0", "network": "cnn,channels=1", "buffer_size": 8, "frames": 150},
    "memory": _SMALL | {"env": "erl/Cue-v0", "network": "gru", "learners": ["dqn,window=4", "ppo,steps=20"]},
    "exit": _PUSH | {"learners": "exit,simulations=3,reuse=2,steps=12", "population": 0},
    "muzero": _PUSH | {"learners": "muzero,simulations=3,reuse=2,steps=12,latent=4,width=4", "population": 0},
    "per-pixel": _MAPS | {"env": "erl/Denoise-v0"},
    "gan": _DATA | {"objective": "gan,data=flowers.csv,rounds=6", "critic_hidden": (4,)},
    "supervised": _DATA | {"objective": f"supervised,{_FLOWERS}", "population": 3},
    "hypernetwork": _DATA | {"objective": f"supervised,{_FLOWERS},ensemble=hypernetwork", "population": 3},
    # Each learner in each form, and each setting that changes what a policy or a model holds.
    "default": {"env": "Pendulum-v1", "max_episode_steps": 20, "frames": 1500, "hidden": (4,)}
    | {"critic_hidden": (4,), "buffer_size": 100, "warmup_frames": 50, "workers": 0},
    "continuous": BASIC | {"learners": _CONTINUOUS, "rollouts": 5, "transfer_env": "Pendulum-v1,g=5"},
    "discrete": BASIC | {"env": "CartPole-v1", "learners": _DISCRETE, "rollouts": 5},
    "torch-kernel": BASIC | {"env": "CartPole-v1", "learners": ["sac", "dqn"], "kernel": "torch"},
    "table": BASIC | {"env": "FrozenLake-v1", "evolution": "cem"},
    "graph": UNPROBED
    | {"env": "erl/MemoryPlacement-v0", "hidden": (2,), "critic_hidden": (2,), "population": 3}
    | {"frames": 60, "buffer_size": 8, "warmup_frames": 8, "batch_size": 4, "workers": 0},
    "own-env": BASIC | _CARDS | {"frame_stack": 2, "wrapper": "my_env.py:Bonus,on=no", "track_info": "won"},
    "masked": BASIC | _CARDS | {"action_mask": "action_mask"},
    "normalised": BASIC | {"wrapper": ["NormalizeObservation", "NormalizeReward"]},
    "cem-function": {"objective": "sphere,genes=3", "evolution": "cem", "frames": 200},
    "mixed-gan": _DATA | {"objective": "gan,data=shop.csv,rounds=6", "critic_hidden": (4,)},
    "regression": _DATA | {"objective": "supervised,data=shop.csv,target=price,steps=2", "population": 3},
    "in-c": BASIC | {"env": "hill.c", "env_kwargs": {"steepness": 1.5}, "evolution": "es,linear=true"},
    "lanes": BASIC | {"env": "CartPole-v1", "env_kwargs": {"num_envs": 3}},
    "team": BASIC | {"env": "team_envs.py:Shifts", "env_kwargs": {"mask": "info"}},
    "constrained": BASIC | {"env": "reach.py:Reach", "constraint": "effort<=3"},
    "controller": BASIC | {"env": "erl/SparseSwingUp-v0", "demonstrations": "swing.py:act,episodes=2"},
    "logged-episodes": BASIC | {"demonstrations": "episodes.csv"},
    "slow": BASIC | {"frame_cost": 4, "max_episode_steps": 300, "frames": 900},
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


def write_inputs():
    """The files that the kinds name, in the current folder."""
    for name in _EXAMPLES:
        shutil.copy(ROOT / "examples" / name, ".")
    shutil.copy(ROOT / "tests" / "team_envs.py", ".")
    Path("my_env.py").write_text(_MY_ENV)
    rng, rows = np.random.default_rng(0), 80
    shop = {"id": range(rows), "branch": rng.choice(["017", "120"], rows), "open": rng.random(rows) < 0.5}
    shop |= {"kind": rng.choice(["a", "b"], rows), "price": rng.normal(9, 2, rows).round(2)}
    pd.DataFrame(shop).to_csv("shop.csv", index=False)
    columns = ["observation_0", "observation_1", "observation_2", "action"]
    steps = pd.DataFrame(rng.uniform(-1, 1, (20, 4)).round(2), columns=columns)
    steps.assign(episode=steps.index // 10, reward=-1.0).to_csv("episodes.csv", index=False)

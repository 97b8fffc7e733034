"""A small run of each kind that came after the first release. They name files of examples/, by name alone."""

import shutil

from tests.runs import ROOT, TINY, UNPROBED

FILES = ("flowers.csv", "my_network.py", "my_learner.py")
_SMALL = TINY | UNPROBED | {"frames": 400, "population": 3, "hidden": (4,), "critic_hidden": (4,)}
_PUSH = _SMALL | {"env": "erl/Push-v0", "max_episode_steps": 6, "frames": 120, "buffer_size": 8}
_MAPS = {"env_kwargs": {"size": 8}, "hidden": (4,), "frames": 100, "validation_episodes": 2, "workers": 0}
_DATA = {"hidden": (4,), "batch_size": 16, "frames": 600}
_FLOWERS = "data=flowers.csv,target=kind,steps=2"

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
}


def copy_files(folder):
    for name in FILES:
        shutil.copy(ROOT / "examples" / name, folder)

"""Named sets of settings. Anything that the user sets overrides them."""

from typing import Any

_PAPER: dict[str, Any] = {
    "population": 10,
    "boltzmann_share": 0.0,
    "split": "fixed",
    "overlap": False,
    "normalize_observations": False,
    "buffer_size": 1_000_000,
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "sample-efficient": {
        "population": 5,
        "rollouts": 2,
        "hidden": (128, 128),
        "critic_hidden": (128, 128),
        "updates_per_frame": 1.0,
        # Where frames are dear, the split should not save on updates.
        "frame_cost": 5.0,
    },
    "erl": _PAPER
    | {
        "learners": (
            "ddpg,learning_rate=5e-4,actor_learning_rate=5e-5,tau=0.001,noise=0.3,correlation=0.85",
        ),
        "hidden": (128, 128),
        "critic_hidden": (400, 300),
        "batch_size": 128,
        "updates_per_frame": 1.0,
        "rollouts": 1,
        "migration_period": 10,
    },
    "cerl": _PAPER
    | {
        "learners": tuple(f"td3,gamma={gamma},tau=0.005" for gamma in (0.9, 0.99, 0.997, 0.9995)),
        "allocator": "ucb,floor=1",
        "hidden": (400, 300),
        "critic_hidden": (400, 300),
        "batch_size": 256,
        "updates_per_frame": 4.0,
        "rollouts": 10,
        "migration_period": 5,
        "migrants": 4,
    },
}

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
# ERL's Ornstein-Uhlenbeck noise (theta 0.15, sigma 0.2, scaled by 0.3) settles at this deviation.
_ERL_NOISE = "noise=0.114,correlation=0.85"
# CERL's actions lie in [0, 1], and ours in [-1, 1], so its 0.1, 0.2 and 0.5 are doubled.
_CERL_NOISE = "noise=0.2,target_noise=0.4,target_noise_clip=1"

# Milliseconds. With these presets a frame costs at least so much, and the defaults follow from that price.
LEAST_FRAME_COSTS = {"sample-efficient": 16.0}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "sample-efficient": {},
    "erl": _PAPER
    | {
        "learners": (
            f"ddpg,learning_rate=5e-4,actor_learning_rate=5e-5,tau=0.001,max_grad_norm=10,{_ERL_NOISE}",
        ),
        "hidden": (128, 128),
        "critic_hidden": (400, 300),
        "batch_size": 128,
        "updates_per_frame": 1.0,
        "rollouts": 1,
        "migration_period": 10,
        "warmup_frames": 640,
        "elite_share": 0.1,
        "mutation": "ssne,limit=1e6",
    },
    "cerl": _PAPER
    | {
        "learners": tuple(
            f"td3,gamma={gamma},tau=0.005,{_CERL_NOISE}" for gamma in (0.9, 0.99, 0.997, 0.9995)
        ),
        "allocator": "ucb,exploration=0.9,floor=1",
        "hidden": (400, 300),
        "critic_hidden": (400, 300),
        "batch_size": 256,
        "updates_per_frame": 4.0,
        "rollouts": 10,
        "migration_period": 5,
        "migrants": 4,
        "warmup_frames": 2560,
        "mutation": "ssne,fraction=0.03,strength=0.02,limit=1e7",
        "mutation_rate": 0.2,
    },
}

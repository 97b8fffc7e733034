"""A weak controller for erl/SparseSwingUp-v0. It swings the pendulum over the top, and never balances it."""

import math

import numpy as np


def act(observation: np.ndarray) -> float:
    cosine, _, spin = observation
    energy = spin * spin / 2 + 15 * (cosine - 1)  # 0 when it stands still at the top
    return float(np.clip((0.7 - energy) * math.copysign(1, spin), -1, 1))

"""Controllers as a user might have them: weak ones that get part of the way, and harmful ones."""

import math

import numpy as np


def swing(observation: np.ndarray) -> float:
    """Pumps energy into a pendulum until it could reach the top, and never balances it."""
    cosine, _, spin = observation
    energy = spin * spin / 2 + 15 * (cosine - 1)
    return float(np.clip((0.7 - energy) * math.copysign(1, spin), -1, 1))


def brake(observation: np.ndarray) -> float:
    """Works against the motion, so it keeps a pendulum or a car at the bottom."""
    return -math.copysign(1, observation[-1])


def rock(observation: np.ndarray) -> float:
    """Pushes a car along its motion with all its force, which reaches the goal at a needless cost."""
    return math.copysign(1, observation[1])


def coast(observation: np.ndarray) -> float:
    """Does nothing. Where effort has a cost, that beats random play, and it is a local optimum."""
    return 0.0

"""Actions that are a map, with one choice for each pixel of the observation."""

from typing import Any

import numpy as np
from gymnasium import spaces

from erl.errors import InputError

# The info key of a reward for each pixel.
REWARD_MAP = "reward_map"
# A smaller map is taken for one only if `--network fcn` says so.
_SMALLEST_SIDE = 8


def map_picture(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> dict[str, Any] | None:
    """If the action is a map of the observation, the observation's format as a picture."""
    if not isinstance(actions, spaces.MultiDiscrete | spaces.MultiBinary) or len(actions.shape) != 2:
        return None
    if not isinstance(observations, spaces.Box) or np.ptp(getattr(actions, "nvec", 2)):
        return None
    if actions.shape not in (observations.shape[-2:], observations.shape[-3:-1]):
        return None
    peak = max(float(observations.high.max()), -float(observations.low.min()))
    return {"peak": peak if peak < 1e5 else 0.0, "bytes": bool(observations.dtype == np.uint8)}


def is_clearly_a_map(shape: tuple[int, ...]) -> bool:
    return min(shape) >= _SMALLEST_SIDE


def reward_map(info: dict[str, Any], reward: float, grid: tuple[int, ...]) -> np.ndarray:
    """Flat. Without one in `info`, every pixel gets the step's reward."""
    try:
        rewards = np.array(info.get(REWARD_MAP, np.full(grid, reward)), np.float32)
    except (TypeError, ValueError):
        rewards = np.zeros(0, np.float32)
    if rewards.shape != grid:
        raise InputError(
            f"info[{REWARD_MAP!r}] must be numbers in the action's shape {grid}, not {rewards.shape}."
        )
    return rewards.ravel()

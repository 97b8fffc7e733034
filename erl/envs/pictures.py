"""Deciding which parts of an observation are pictures, and how their pixels are scaled."""

from typing import Any

import numpy as np
from gymnasium import spaces


def is_image(space: spaces.Space[Any]) -> bool:
    """Whether it gets convolutions by default: it is large and, unlike a table, has bytes or channels."""
    if not isinstance(space, spaces.Box):
        return False
    is_bytes = space.dtype == np.uint8 and space.high.max(initial=0) == 255
    has_channels = len(space.shape) >= 3
    if _long_sides(space, 32) >= 2:
        return bool(is_bytes or (has_channels and space.low.size >= 4096))
    return bool(is_bytes and has_channels and _long_sides(space, 10) >= 2)


def picture_format(space: spaces.Space[Any]) -> dict[str, Any] | None:
    """If a torch module should see it as a picture: the `peak` to divide by, and whether it fits `bytes`.

    A small board often declares 0 to 255 and uses a few values, so its peak is given as 0, which means that
    the normaliser finds it during training.
    """
    if not isinstance(space, spaces.Box | spaces.MultiBinary) or _long_sides(space, 5) < 2:
        return None
    if isinstance(space, spaces.MultiBinary) or space.dtype == np.bool_:
        return {"peak": 1.0, "bytes": True}
    is_bytes, low, high = bool(space.dtype == np.uint8), float(space.low.min()), float(space.high.max())
    if is_image(space):
        return {"peak": peak if (peak := max(high, -low)) < 1e5 else 0.0, "bytes": is_bytes}
    if is_bytes or (len(space.shape) >= 3 and low == 0 and high in (1, 255)):
        return {"peak": 0.0 if high == 255 else high, "bytes": is_bytes}
    return None


def _long_sides(space: spaces.Space[Any], least: int) -> int:
    return sum(length >= least for length in space.shape or ())

"""New pictures on the scale, and with the axes, of those that a model was trained on."""

from typing import Any

import numpy as np

from erl.data.pictures import channels_last
from erl.errors import InputError

_WHITES = {"uint8": 255, "uint16": 65_535}


def as_trained(pictures: np.ndarray, description: dict[str, Any]) -> np.ndarray:
    """Bytes, 16 bits and fractions of 1 are turned into each other. Any other change of scale is refused."""
    pictures = _with_axes(pictures, tuple(description["shape"]))
    low, high = description["low"], description["high"]
    least, most = float(pictures.min()), float(pictures.max())
    # A range that reaches into the upper half of a usual scale is taken to be on it.
    white = next((each for each in (1, *_WHITES.values()) if low >= 0 and each / 2 < high <= each), None)
    are_fractions = pictures.dtype.kind in "fb" and least >= 0 and 0 < most <= 1
    is_past = most > high + (high - low) / 2 or least < low - (high - low) / 2
    if white and are_fractions:
        return pictures * float(white)
    if white and white < 256 and is_past and least >= 0 and not (pictures % 1).any():
        given = _WHITES.get(pictures.dtype.name, 255 if most <= 255 else None)
        if given and given > white:
            return pictures * (white / given)
    if white == 65_535 and pictures.dtype == np.uint8:
        return pictures * 257.0
    is_shrunk = description["whole"] and most - least <= (high - low) / 8 and bool((pictures % 1).any())
    # A dim set of bytes may well be followed by a brighter picture.
    if is_shrunk or (is_past and not (pictures.dtype.name == description.get("dtype") in _WHITES)):
        raise InputError(
            f"The pictures have values from {least:g} to {most:g}, and the model was trained on values from "
            f"{low:g} to {high:g}. Give them on that scale."
        )
    return pictures


def _with_axes(pictures: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if pictures.shape[1:] == shape:
        return pictures
    last, wanted = channels_last(pictures), channels_last(np.empty((0, *shape))).shape[1:]
    if last.shape[1:] != wanted:
        return pictures  # which the coder refuses
    return last if wanted == shape else last.transpose(0, 3, 1, 2).reshape(-1, *shape)

"""Bringing new pictures to the scale of a model's training pictures, and laying pictures out in a grid."""

import io
import math
from typing import Any

import numpy as np

from erl.errors import InputError
from erl.input_files import channels_last

_WHITE_BY_DTYPE = {"uint8": 255, "uint16": 65_535}
_PNG_SIDE = 640


def like_training_pictures(pictures: np.ndarray, description: dict[str, Any]) -> np.ndarray:
    """The pictures with the axes and the scale that the coder's `description` has.

    The scales 0 to 1, 0 to 255 and 0 to 65,535 are converted into each other. Any other mismatch is refused.
    """
    pictures = _with_axes(pictures, tuple(description["shape"]))
    low, high = description["low"], description["high"]
    # Training pictures that reach into the upper half of a usual scale are taken to be on that scale.
    usual_whites = (1, *_WHITE_BY_DTYPE.values())
    white = next((each for each in usual_whites if low >= 0 and each / 2 < high <= each), None)
    least, most = float(pictures.min()), float(pictures.max())
    has_fractions = bool((pictures % 1).any())
    is_far_outside = most > high + (high - low) / 2 or least < low - (high - low) / 2

    if white and pictures.dtype.kind in "fb" and least >= 0 and 0 < most <= 1:
        return pictures * float(white)
    if white == 65_535 and pictures.dtype == np.uint8:
        return pictures * (white / 255)
    if white and is_far_outside and least >= 0 and not has_fractions:
        own_white = _WHITE_BY_DTYPE.get(pictures.dtype.name, 255 if most <= 255 else 0)
        if own_white > white:
            return pictures * (white / own_white)

    is_scaled_down = description["whole"] and has_fractions and most - least <= (high - low) / 8
    # With the same bit depth as in training, a picture outside the range is just a brighter one.
    has_same_depth = pictures.dtype.name == description.get("dtype") in _WHITE_BY_DTYPE
    if is_scaled_down or (is_far_outside and not has_same_depth):
        raise InputError(
            f"The pictures have values from {least:g} to {most:g}, and the model was trained on values from "
            f"{low:g} to {high:g}. Give them on that scale."
        )
    return pictures


def _with_axes(pictures: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Moves, adds or drops the channel axis. Pictures of another size are left for the coder to refuse."""
    wanted = channels_last(np.empty((0, *shape))).shape[1:]
    if pictures.shape[1:] == shape or channels_last(pictures).shape[1:] != wanted:
        return pictures
    pictures = channels_last(pictures)
    return pictures if wanted == shape else pictures.transpose(0, 3, 1, 2).reshape(-1, *shape)


def picture_grid(pictures: np.ndarray) -> np.ndarray:
    """Pictures with values from 0 to 1, laid out as one square image of RGB bytes."""
    pictures = channels_last(pictures)
    pictures = pictures[..., :3] if pictures.shape[3] >= 3 else pictures[..., :1].repeat(3, axis=3)
    across = math.ceil(len(pictures) ** 0.5)
    framed = np.pad(pictures, [(0, -len(pictures) % across), (0, 1), (0, 1), (0, 0)], constant_values=0.5)
    grid = np.vstack([np.hstack(row) for row in framed.reshape(-1, across, *framed.shape[1:])])[:-1, :-1]
    return (grid.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def picture_grid_png(pictures: np.ndarray) -> bytes:
    from PIL import Image

    grid, file = picture_grid(pictures), io.BytesIO()
    zoom = max(1, _PNG_SIDE // max(grid.shape))
    Image.fromarray(grid.repeat(zoom, 0).repeat(zoom, 1)).save(file, "png")
    return file.getvalue()

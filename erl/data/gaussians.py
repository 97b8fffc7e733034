"""The built-in data: Gaussians on a ring or a grid."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from erl.errors import InputError
from erl.tables import Table

ROWS = 100_000


class Layout(NamedTuple):
    """The default number of modes, and the standard deviation of each."""

    modes: int
    std: float


LAYOUTS = {"ring": Layout(8, 0.02), "grid": Layout(25, 0.05)}


def centres(layout: str, modes: int) -> np.ndarray:
    """A ring has the radius 2, and a grid's neighbours are 2 apart."""
    if layout == "ring":
        angles = 2 * np.pi * np.arange(modes) / modes
        return 2 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    if (side := math.isqrt(modes)) ** 2 != modes:
        raise InputError(f"A grid cannot have {modes} modes. Give a square number, such as modes=25.")
    return 2.0 * np.array(list(np.ndindex(side, side))) - (side - 1)


def gaussians(layout: str, modes: int) -> Table:
    """The same in every run."""
    rng = np.random.default_rng(modes)
    points = rng.normal(rng.choice(centres(layout, modes), ROWS), LAYOUTS[layout].std)
    return Table(pd.DataFrame(points, columns=["x", "y"]), layout)

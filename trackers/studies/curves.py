"""Learning curves from progress logs: one run's summary numbers, and many runs on a common frame grid.

A run that stopped before the frame limit keeps its last values up to it, as its saved policy would.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trackers.studies.statistics import mean_interval

GRID_POINTS = 50


def area_under_curve(progress: pd.DataFrame, limit: int | None = None) -> float:
    """The mean height of the test curve from frame 0 to `limit`, or to its end, so in units of return.

    Evaluations are joined by straight lines, and the first is held back to frame 0.
    """
    frames, returns = _measured(progress, "test_return")
    if not len(frames):
        return math.nan
    end = limit or frames[-1]
    corners = np.concatenate([[0], frames[frames < end], [end]])
    return float(np.trapezoid(np.interp(corners, frames, returns), corners) / end)


def frames_to_threshold(progress: pd.DataFrame, threshold: float) -> float:
    """Frames at the first evaluation that reached `threshold`; NaN if none did."""
    frames, returns = _measured(progress, "test_return")
    reached = frames[returns >= threshold]
    return float(reached[0]) if len(reached) else math.nan


def mean_curve(logs: Sequence[pd.DataFrame], column: str, limit: int) -> pd.DataFrame:
    """The mean of `column` over runs, with its 95% interval: columns `frames, mean, low, high`.

    Generations end at different frames in each run, so each is interpolated at even steps up to `limit`.
    Steps before some run's first measurement, or after the last of a run that went on, are left out.
    """
    grid = np.unique(np.linspace(0, limit, GRID_POINTS + 1).round().astype(int))
    spanned, heights = np.ones(len(grid), dtype=bool), []
    for log in logs:
        frames, values = _measured(log, column)
        if len(frames):
            stopped = log["frames"].iloc[-1] < limit
            spanned &= (grid >= frames[0]) & (stopped | (grid <= frames[-1]))
            heights.append(np.interp(grid, frames, values))
    points = zip(grid[spanned], np.array(heights).T[spanned], strict=True) if heights else ()
    rows = [(step, *mean_interval(values)) for step, values in points]
    return pd.DataFrame(rows, columns=["frames", "mean", "low", "high"])


def _measured(progress: pd.DataFrame, column: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    if column not in progress:
        return np.empty(0), np.empty(0)
    values = progress[column].to_numpy(dtype=np.float64)
    known = np.isfinite(values)
    return progress["frames"].to_numpy(dtype=np.float64)[known], values[known]

"""Learning curves from progress logs: one run's summary numbers, and many runs on a common frame grid."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trackers.studies.statistics import mean_interval

GRID_POINTS = 50


def area_under_curve(progress: pd.DataFrame) -> float:
    """The mean height of the test curve from frame 0 to the end, so in units of return.

    Evaluations are joined by straight lines, and the first is held back to frame 0.
    """
    frames, returns = _measured(progress, "test_return")
    return float((frames[0] * returns[0] + np.trapezoid(returns, frames)) / frames[-1])


def frames_to_threshold(progress: pd.DataFrame, threshold: float) -> float:
    """Frames at the first evaluation that reached `threshold`; NaN if none did."""
    frames, returns = _measured(progress, "test_return")
    reached = frames[returns >= threshold]
    return float(reached[0]) if len(reached) else math.nan


def mean_curve(logs: Sequence[pd.DataFrame], column: str, frames: int) -> pd.DataFrame:
    """The mean of `column` over runs, with its 95% interval: columns `frames, mean, low, high`.

    Generations end at different frames in each run, so each is interpolated at even steps up to `frames`.
    Steps that some run's measurements do not span are left out, not extrapolated.
    """
    curves = [curve for log in logs if len((curve := _measured(log, column))[0])]
    rows = []
    if curves:
        first, last = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
        grid = np.unique(np.linspace(0, frames, GRID_POINTS + 1).round().astype(int))
        grid = grid[(grid >= first) & (grid <= last)]
        heights = np.array([np.interp(grid, x, y) for x, y in curves])
        rows = [(step, *mean_interval(values)) for step, values in zip(grid, heights.T, strict=True)]
    return pd.DataFrame(rows, columns=["frames", "mean", "low", "high"])


def _measured(progress: pd.DataFrame, column: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    values = progress[column].to_numpy(dtype=np.float64)
    known = np.isfinite(values)
    return progress["frames"].to_numpy(dtype=np.float64)[known], values[known]

"""Learning curves from progress logs: one run's summary numbers, and many runs on a common frame grid.

A run that stopped before the frame limit keeps its last values up to it, as its saved policy would.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from trackers.studies.fixed_target import Trace
from trackers.studies.scales import Scale
from trackers.studies.statistics import Floats, mean_intervals, quartiles

GRID_POINTS = 50
COLUMNS = ["frames", "mean", "low", "high", "median", "lower_quartile", "upper_quartile", "least", "most"]


def measured(progress: pd.DataFrame, column: str) -> Trace:
    """The rows in which the column has a value."""
    frames = progress["frames"].to_numpy(dtype=np.float64)
    values = progress[column].to_numpy(dtype=np.float64) if column in progress else frames * math.nan
    known = np.isfinite(values)
    return Trace(frames[known], values[known], frames[-1] if len(frames) else 0)


def area_under_curve(trace: Trace, limit: int, before: float | None = None) -> float:
    """The mean height of the curve from frame 0 to `limit`, so in the units of the score.

    Evaluations are joined by straight lines. Up to the first, the height is `before`, or else the first's.
    """
    if not len(trace.frames):
        return math.nan
    corners = np.concatenate([[0], trace.frames[trace.frames < limit], [limit]])
    area = np.trapezoid(np.interp(corners, trace.frames, trace.scores), corners)
    if before is not None:
        area += (before - trace.scores[0]) * min(trace.frames[0], limit)
    return float(area / limit)


def area_under_log_curve(trace: Trace, limit: int, before: float | None, scale: Scale) -> float:
    """Minus the geometric mean of the error. In the plain mean, only the first and largest errors count."""
    logarithms = trace._replace(scores=np.log10(scale.sizes(trace.scores)))
    before = None if before is None else math.log10(max(-before, scale.floor))
    return -(10 ** area_under_curve(logarithms, limit, before))


def curve(traces: Sequence[Trace], limit: int, steps: Sequence[Trace] | None = None) -> list[list[float]]:
    """A measure over runs: a row for each of even steps up to `limit`, with the `COLUMNS`.

    Generations end at different frames in each run, so each is interpolated. The mean needs a value from
    every run. A score's quartiles come from `steps`, in which a run counts as the worst until it has one.
    """
    grid = np.unique(np.linspace(0, limit, GRID_POINTS + 1).round())
    heights = np.array([_interpolated(trace, grid, limit) for trace in traces])
    levels = heights if steps is None else np.array([trace.scores_at(grid) for trace in steps])
    low, median, high = quartiles(levels)
    columns = [grid, *mean_intervals(heights), median, low, high, heights.min(axis=0), heights.max(axis=0)]
    return np.array(columns).T[np.isfinite(columns[1]) | np.isfinite(median)].tolist()


def _interpolated(trace: Trace, grid: Floats, limit: int) -> Floats:
    if not len(trace.frames):
        return grid * math.nan
    after = None if trace.used < limit else math.nan
    return np.interp(grid, trace.frames, trace.scores, left=math.nan, right=after)

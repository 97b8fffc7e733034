"""How many frames runs take to reach given scores: the expected running time, and the ECDF over targets."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from trackers.studies.results import Problem
from trackers.studies.scales import choose_scale
from trackers.studies.statistics import Floats

TARGETS = 51
BBOB_TARGETS = -(10.0 ** np.linspace(2, -8, TARGETS).round(1))
_STEPS_PER_DECADE = 20

ERT_COLUMNS = ["env", "variant", "target", "ert", "successes", "runs"]
ECDF_COLUMNS = ["env", "variant", "frames", "share"]


class Trace(NamedTuple):
    """A run's scores, the frames at which it had them, and the frames that it used in all."""

    frames: Floats
    scores: Floats
    used: float

    def frames_to(self, targets: Floats) -> Floats:
        """The frames at which each target was first reached; infinity if it never was."""
        return np.append(self.frames, math.inf)[np.searchsorted(np.maximum.accumulate(self.scores), targets)]

    def scores_at(self, frames: Floats) -> Floats:
        """The latest score at each of these frames; minus infinity before the first."""
        return np.append(-math.inf, self.scores)[np.searchsorted(self.frames, frames, side="right")]


def targets_for(problem: Problem, traces: Sequence[Trace]) -> Floats:
    """From easy to hard: BBOB's own, else even steps from the median first score to the best of any run."""
    if problem.bbob_function:
        return BBOB_TARGETS
    if not (scored := [trace.scores for trace in traces if len(trace.scores)]):
        return np.empty(0)
    first, best = float(np.median([each[0] for each in scored])), max(each.max() for each in scored)
    scale = choose_scale(np.array([each[index] for each in scored for index in (0, -1)]), problem.precision)
    if scale.name == "log":
        easiest, hardest = scale.sizes(np.array([first, best]))
        return np.unique(scale.sign * np.geomspace(easiest, hardest, TARGETS))
    return np.unique(np.linspace(first, best, TARGETS))


def expected_running_time(traces: Sequence[Trace], targets: Floats) -> tuple[Floats, Floats]:
    """For each target, the frames of all runs until they reached it or ended, over the number that did.

    Also returns that number. With none, the time is infinite.
    """
    hits = np.array([trace.frames_to(targets) for trace in traces])
    used = np.array([[trace.used] for trace in traces])
    successes = (hits <= used).sum(axis=0)
    with np.errstate(divide="ignore"):
        return np.minimum(hits, used).sum(axis=0) / successes, successes


def fixed_target_tables(
    traces: Mapping[str, Mapping[str, Sequence[Trace]]],
    problems: Mapping[str, Problem],
    limits: Mapping[str, int],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """ert.csv and ecdf.csv, from the traces of the finished runs by problem and variant."""
    ert_rows, ecdf_rows = list[tuple](), list[tuple]()
    for env, by_variant in traces.items():
        targets = targets_for(problems[env], [trace for own in by_variant.values() for trace in own])
        grid = _frame_grid(limits[env])
        for variant, own in by_variant.items() if len(targets) else ():
            points = zip(targets, *expected_running_time(own, targets), strict=True)
            ert_rows += [(env, variant, *point, len(own)) for point in points]
            hits = np.sort(np.concatenate([trace.frames_to(targets) for trace in own]))
            shares = np.searchsorted(hits, grid, side="right") / len(hits)
            ecdf_rows += [(env, variant, *point) for point in zip(grid.tolist(), shares, strict=True)]
    return pd.DataFrame(ert_rows, columns=ERT_COLUMNS), pd.DataFrame(ecdf_rows, columns=ECDF_COLUMNS)


def mean_ecdf(ecdf: pd.DataFrame, envs: Sequence[str]) -> pd.DataFrame:
    """A row per number of frames and a column per variant: the mean over the problems that all variants have.

    A problem with a lower limit keeps its last share.
    """
    shares = ecdf[ecdf["env"].isin(envs)].pivot(index="frames", columns=["env", "variant"], values="share")
    variants = shares.columns.unique("variant")
    tables = [
        shares[env].ffill() for env in shares.columns.unique("env") if shares[env].shape[1] == len(variants)
    ]
    return sum(tables) / len(tables) if tables else pd.DataFrame()


def _frame_grid(limit: int) -> np.ndarray:
    """Even steps on a log axis. They are the same for every limit, so that problems can be averaged."""
    steps = 10 ** np.arange(0, math.log10(limit), 1 / _STEPS_PER_DECADE)
    return np.unique(np.append(steps.round(), limit).astype(int))

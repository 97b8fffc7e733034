"""The table of every pair of variants on every problem: the test, the size of the effect, and the verdict."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from trackers.studies import significance, statistics
from trackers.studies.scales import Scale
from trackers.studies.statistics import ALPHA, Floats

TOO_FEW = "too few seeds"
_COLUMNS = (
    "env a b difference low high p p_uncorrected seeds verdict seeds_needed "
    "test scale effect median_difference ratio ratio_low ratio_high"
)


def pairs_table(
    scores: Mapping[str, Floats],
    values: Mapping[str, Floats],
    scales: Mapping[str, Scale],
    variants: list[str],
) -> pd.DataFrame:
    """By problem, `scores` are in the metric's own units and `values` on the problem's scale.

    Both have a row per seed and a column per variant, with NaN for a failed run.
    """
    pairs = [(env, a, b) for env in values for a, b in itertools.combinations(range(len(variants)), 2)]
    finished = [~np.isnan(values[env][:, [a, b]]).any(axis=1) for env, a, b in pairs]
    # One family for the whole table: a reader will quote whichever row is significant.
    tests = sum(int(seeds.sum()) > 1 for seeds in finished)
    rows = [
        {"env": env, "a": variants[a], "b": variants[b]}
        | _effect(scores[env][seeds][:, [a, b]].T, values[env][seeds][:, [a, b]].T, scales[env])
        | _test(values[env][seeds][:, [a, b]].T, scales[env], tests)
        for (env, a, b), seeds in zip(pairs, finished, strict=True)
    ]
    for row, p in zip(rows, statistics.holm([row["p_uncorrected"] for row in rows]), strict=True):
        row |= {"p": p} | _verdict(row, p, tests)
    return pd.DataFrame(rows, columns=_COLUMNS.split())


def _effect(scores: Floats, values: Floats, scale: Scale) -> dict[str, Any]:
    differences = scores[0] - scores[1]
    row: dict[str, Any] = {"seeds": len(differences), "scale": scale.name}
    if not len(differences):
        return row
    row |= zip(("difference", "low", "high"), statistics.mean_interval(differences), strict=True)
    row |= {"median_difference": np.median(differences), "effect": statistics.share_of_wins(*values)}
    # No ratio can be given for an error of exactly 0, unless a stated precision stands in for it.
    if scale.name == "log" and (scale.is_precision or scores.all()):
        with np.errstate(over="ignore"):
            ratios = 10 ** np.array(statistics.mean_interval(scale.sign * (values[0] - values[1])))
        row |= zip(("ratio", "ratio_low", "ratio_high"), ratios, strict=True)
    return row


def _test(values: Floats, scale: Scale, tests: int) -> dict[str, Any]:
    if values.shape[1] < 2:
        return {"test": "", "p_uncorrected": math.nan}
    (test,), (p,), (direction,) = significance.compare_pairs(
        values[:1], values[1:], tests, scale.allows_t_test(values)
    )
    return {"test": str(test), "p_uncorrected": p, "direction": direction, "values": values}


def _verdict(row: dict[str, Any], p: float, tests: int) -> dict[str, Any]:
    if not row["test"]:
        return {"verdict": TOO_FEW}
    if p < ALPHA:
        return {"verdict": "a is better" if row["direction"] > 0 else "b is better"}
    values = row["values"]
    if (values[0] == values[1]).all():
        return {"verdict": "no detectable difference"}
    if row["test"] != significance.T:  # a rank test has about the power of a t test on the ranks
        values = pd.Series(values.ravel()).rank().to_numpy().reshape(values.shape)
    fewest = significance.fewest_seeds(row["test"], tests)
    needed = max(statistics.seeds_needed(values[0] - values[1], tests), fewest, row["seeds"] + 1)
    return {
        "verdict": TOO_FEW if row["seeds"] < fewest else "no detectable difference",
        "seeds_needed": needed if math.isfinite(needed) else math.nan,
    }

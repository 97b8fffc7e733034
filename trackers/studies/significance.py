"""Which test two variants get, and its result.

The test follows from the shape of the scores and the number of seeds, never from a p value:

1. The paired t test, if the differences pass Shapiro and Wilk's test of normality and no two runs share
   the best or the worst score, as they do at a ceiling or a floor.
2. Else Wilcoxon's signed-rank test, if the seeds let its p fall well below the corrected level.
3. Else Wilcoxon's rank-sum test, which reaches smaller p. It ignores the pairing, and so is cautious.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from trackers.studies.statistics import ALPHA, Floats

T, SIGNED_RANK, RANK_SUM = "paired t", "signed-rank", "rank-sum"

_NORMALITY_LEVEL = 0.05
_ROOM_BELOW_THE_LEVEL = 10  # with less, the signed-rank test would need a win on every seed
_MOST_SEEDS_FOR_EXACT, _MOST_SEEDS_FOR_SHAPIRO = 50, 5000


class Outcome(NamedTuple):
    """An entry for each pair of variants. `direction` is 1 where the test favours a, and -1 for b."""

    test: NDArray[np.str_]
    p: Floats
    direction: Floats


def compare_pairs(a: Floats, b: Floats, tests: int, allows_t_test: ArrayLike = True) -> Outcome:
    """`a` and `b` have a row per pair and a column per seed. `tests` is the number in the whole study."""
    (rows, seeds), differences = a.shape, a - b
    names = np.full(rows, rank_test_for(seeds, tests), dtype="U16")
    names[_looks_normal(a, b) & np.asarray(allows_t_test)] = T
    p, direction = np.ones(rows), np.zeros(rows)
    for name, test in ((T, _t_test), (SIGNED_RANK, _signed_rank_test), (RANK_SUM, _rank_sum_test)):
        if (chosen := (names == name) & differences.any(axis=1)).any():
            p[chosen], direction[chosen] = test(a[chosen], b[chosen])
    return Outcome(names, np.maximum(p, least_p(T, seeds)), np.sign(direction))


def rank_test_for(seeds: int, tests: int) -> str:
    return SIGNED_RANK if least_p(SIGNED_RANK, seeds) * tests * _ROOM_BELOW_THE_LEVEL <= ALPHA else RANK_SUM


def least_p(test: str, seeds: int) -> float:
    """The p value when every run of one variant beats every run of the other by far."""
    if test == SIGNED_RANK:
        return 2.0 ** (1 - seeds)
    if test == RANK_SUM:
        return 2 / math.comb(2 * seeds, seeds)
    # If runs either succeed or fail, two equal variants can look wholly different this often. A few seeds
    # cannot tell that from normal scores, so no test may claim a smaller p.
    return 2 * 0.25**seeds


def fewest_seeds(test: str, tests: int) -> int:
    """With fewer, no difference could survive the correction, however large."""
    seeds = 2
    while least_p(T if test == T else RANK_SUM, seeds) * tests >= ALPHA:
        seeds += 1
    return seeds


def _looks_normal(a: Floats, b: Floats) -> NDArray[np.bool_]:
    pooled, differences = np.sort(np.hstack([a, b])), (a - b)[:, :_MOST_SEEDS_FOR_SHAPIRO]
    normal = (pooled[:, 0] < pooled[:, 1]) & (pooled[:, -2] < pooled[:, -1])
    spread = np.ptp(differences, axis=1)
    normal &= spread > 1e-9 * np.abs(differences).max(axis=1)
    if differences.shape[1] > 2 and normal.any():
        scaled = differences[normal] / spread[normal, None]  # SciPy takes a tiny range for none
        normal[normal] = stats.shapiro(scaled, axis=1).pvalue >= _NORMALITY_LEVEL
    return np.asarray(normal)


def _t_test(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    result = stats.ttest_rel(a, b, axis=1)
    return result.pvalue, result.statistic


def _signed_rank_test(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Seeds on which the two are equal are left out, as Wilcoxon did."""
    differences, p, direction = a - b, np.empty(len(a)), np.empty(len(a))
    unequal = np.count_nonzero(differences, axis=1)
    for count in np.unique(unequal):
        chosen = differences[unequal == count]
        chosen = chosen[chosen != 0].reshape(-1, count)
        method = "exact" if count <= _MOST_SEEDS_FOR_EXACT else "auto"
        p[unequal == count] = stats.wilcoxon(chosen, axis=1, method=method).pvalue
        direction[unequal == count] = (np.sign(chosen) * stats.rankdata(abs(chosen), axis=1)).sum(axis=1)
    return p, direction


def _rank_sum_test(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    p, direction = np.empty(len(a)), np.empty(len(a))
    # The exact distribution knows nothing of ties. Those within one variant do not change the statistic.
    has_ties = (a[:, :, None] == b[:, None, :]).any(axis=(1, 2))
    for method, chosen in (("exact", ~has_ties), ("asymptotic", has_ties)):
        if chosen.any():
            result = stats.mannwhitneyu(a[chosen], b[chosen], axis=1, method=method)
            p[chosen], direction[chosen] = result.pvalue, result.statistic - a.shape[1] ** 2 / 2
    return p, direction

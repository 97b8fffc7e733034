"""Ranking variants over several problems: Friedman's test and Nemenyi's critical difference.

The method is from Demšar 2006, "Statistical comparisons of classifiers over multiple data sets".
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from trackers.studies.statistics import ALPHA, Floats

# The ranking and the tests on single problems are two chances of a false finding. Until one of the latter
# has shown that the variants differ, the ranking must pass this level, so that the two add up to 6%.
_LEVEL_ALONE = 0.01


@dataclass(frozen=True)
class Ranking:
    """`mean_ranks` are by variant, and 1 is the best. Ranks differ only if `p` is below `level`."""

    mean_ranks: dict[str, float]
    problems: int
    test: str
    p: float
    level: float
    critical_difference: float

    @property
    def has_too_few_problems(self) -> bool:
        """Whether not even the same order on every problem would show a difference."""
        alike = np.tile(np.arange(len(self.mean_ranks), dtype=np.float64), (self.problems, 1))
        return self.critical_difference >= len(self.mean_ranks) - 1 or _friedman(alike)[1] >= self.level

    @property
    def order(self) -> list[str]:
        return sorted(self.mean_ranks, key=self.mean_ranks.__getitem__)

    def beats(self, a: str, b: str) -> bool:
        return self.p < self.level and self.mean_ranks[b] - self.mean_ranks[a] > self.critical_difference

    def groups(self) -> list[list[str]]:
        """The longest runs of variants, in order, that cannot be told apart."""
        order, groups = self.order, list[list[str]]()
        for index, first in enumerate(order):
            group = [other for other in order[index:] if not self.beats(first, other)]
            if len(group) > 1 and (not groups or group[-1] != groups[-1][-1]):
                groups.append(group)
        return groups


def rank_variants(problems: Sequence[Floats], variants: Sequence[str], differ: bool) -> Ranking | None:
    """Each problem has a row per seed and a column per variant. `differ`: a difference is already shown.

    On a problem, variants are ordered by the mean rank of their runs, on the seeds that all of them finished.
    """
    complete = [scores[~np.isnan(scores).any(axis=1)] for scores in problems]
    sums = [stats.rankdata(each).reshape(each.shape).sum(axis=0) for each in complete if len(each)]
    if len(sums) < 2 or len(variants) < 2:
        return None
    ranks, count = stats.rankdata(-np.array(sums), axis=1), len(variants)
    test, p = _friedman(ranks)
    return Ranking(
        dict(zip(variants, ranks.mean(axis=0).tolist(), strict=True)),
        len(ranks),
        test,
        p,
        ALPHA if differ else _LEVEL_ALONE,
        _critical_range(count) * math.sqrt(count * (count + 1) / (12 * len(ranks))),
    )


def _friedman(ranks: Floats) -> tuple[str, float]:
    """For two variants, Friedman's test is the sign test."""
    name, decided = "Friedman" if ranks.shape[1] > 2 else "sign", int(np.count_nonzero(np.ptp(ranks, axis=1)))
    if not decided:
        return name, 1.0
    if name == "sign":
        return name, float(stats.binomtest(int((ranks[:, 0] < ranks[:, 1]).sum()), decided).pvalue)
    return name, float(stats.friedmanchisquare(*ranks.T).pvalue)


@functools.cache
def _critical_range(variants: int) -> float:
    return float(stats.studentized_range.ppf(1 - ALPHA, variants, math.inf))

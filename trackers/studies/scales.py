"""The scale on which one problem's scores are compared.

It is chosen from all the scores together, without knowing their variants, so it cannot favour one.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import stats

from trackers.studies.statistics import Floats

_LOG_SPAN, _RANKS_SPAN = 100, 10_000
_SIGNIFICANT_BITS = 44  # about 13 digits; what lies beyond is rounding, as from the order of a sum


@dataclass(frozen=True)
class Scale:
    """On the log scale, `sign` is -1 if the scores are minus an error. Smaller sizes count as `floor`."""

    name: Literal["linear", "log", "ranks"] = "linear"
    sign: int = 1
    floor: float = 0.0
    is_precision: bool = False
    """Whether the floor is the problem's own, and not just a place below all the other errors."""

    @property
    def is_of_errors(self) -> bool:
        return self.name == "log" and self.sign < 0

    def sizes(self, scores: Floats) -> Floats:
        return np.maximum(self.sign * scores, self.floor)

    def allows_t_test(self, values: Floats) -> bool:
        """Ranks are no measurements, and neither is a value that stands in for a smaller error."""
        return self.name != "ranks" and not (self.is_of_errors and values.max() >= -np.log10(self.floor))

    def covering(self, scores: Floats) -> "Scale":
        """The log scale with a floor below these scores too, or a linear one if they lie beyond 0."""
        sizes = self.sign * scores[np.isfinite(scores)]
        if self.is_precision:
            return self
        if (sizes < 0).any():
            return Scale()
        return replace(self, floor=np.min(sizes[sizes > 0], initial=self.floor))


def choose_scale(scores: Floats, precision: float = 0.0) -> Scale:
    """Higher scores are better. NaN is a failed run, and minus infinity one that found nothing feasible."""
    scores = _rounded(scores[~np.isnan(scores)])
    if np.isinf(scores).any():
        return Scale("ranks")
    if precision:
        scores = np.minimum(scores, 0)  # rounding can put a score a little beyond the optimum
    if (scores <= 0).all() and scores.any():
        errors = -scores[scores < 0]
        # Where 0 is known to be the optimum, or has been reached, errors can shrink through any number of
        # decades, unless they are counts.
        may_reach_zero = (precision or len(errors) < len(scores)) and (errors % 1).any()
        if may_reach_zero or _spans(errors, _LOG_SPAN):
            return Scale("log", -1, precision or errors.min() / 10, bool(precision))
    if (scores > 0).all() and _spans(scores, _LOG_SPAN):
        return Scale("log", 1, scores.min() / 10)
    # Some runs may have closed in on an optimum whose value is not 0.
    if len(scores) and not precision and _spans(scores.max() - scores[scores < scores.max()], _RANKS_SPAN):
        return Scale("ranks")
    return Scale("linear", -1, precision, True) if precision else Scale()


def on_scale(scale: Scale, scores: Floats, violations: Floats) -> Floats:
    """The values that are tested, higher being better. Infeasible runs rank last, by their violation."""
    scores = _rounded(scores)
    if scale.name == "log":
        return scale.sign * np.log10(scale.sizes(scores))
    if scale.name == "linear":
        return np.where(scores >= -scale.floor, 0.0, scores) if scale.floor else scores
    is_infeasible = np.isneginf(scores)
    ranks = stats.rankdata(scores, nan_policy="omit")
    ranks[is_infeasible] = stats.rankdata(-violations[is_infeasible])
    return np.asarray(ranks)


def _spans(sizes: Floats, factor: float) -> bool:
    """Among several, the smallest is left out, since one may be near 0 by chance."""
    ordered = np.sort(sizes)
    return len(ordered) > 1 and bool(ordered[-1] >= factor * ordered[1 if len(ordered) > 2 else 0])


def _rounded(scores: Floats) -> Floats:
    fractions, exponents = np.frexp(scores)
    return np.ldexp(np.round(np.ldexp(fractions, _SIGNIFICANT_BITS)), exponents - _SIGNIFICANT_BITS)

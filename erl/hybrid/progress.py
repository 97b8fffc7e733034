"""The scheduler's rule: an upper confidence bound on what each arm will have reached after more work.

An arm is a learner or a lineage. Costs are estimates in milliseconds. Nothing here depends on the unit of the
returns, or on their offset.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

# The history gets a row whenever the cost has grown by this factor, so it stays short.
_HISTORY_STEP = 1.05


@dataclass
class Arm:
    """`record` is its best score so far. `history` has rows of its cost, its record, and that per step.

    An arm that `follows` another owes its score to migrants, and so shows no progress of its own.
    """

    cost: float = 0.0
    score: float | None = None
    record: float = -math.inf
    record_length: float = 1.0
    follows: bool = False
    history: list[list[float]] = field(default_factory=list)

    def note(self, score: float, length: float = 1.0) -> None:
        if not math.isfinite(score):
            return
        self.score = score
        if score > self.record:
            self.record, self.record_length = score, length
        if not self.history or self.cost > _HISTORY_STEP * self.history[-1][0]:
            self.history.append([self.cost, self.record, self.record / self.record_length])

    def forecast(self, more_cost: float) -> float:
        """Its record after that much more work, if each doubling of its cost pays what the last one did.

        What came only from longer episodes does not count, since that gain ends at the time limit.
        """
        if not self.history or self.follows:
            return self.record
        costs, records, rates = zip(*self.history, strict=True)
        earlier = max(
            np.interp(self.cost / 2, costs, records),
            np.interp(self.cost / 2, costs, rates) * self.record_length,
        )
        return self.record + max(self.record - float(earlier), 0) * math.log2(1 + more_cost / self.cost)


class ProgressRule:
    """Weighs each arm by how far its forecast is ahead of all others, or else by its chance to catch up.

    `lead` is the weight of a lead as large as the whole range of the scores. `exploration` is the uncertainty
    of an untried arm's forecast, as a share of that range.
    """

    def __init__(self, *, exploration: float = 0.4, lead: float = 6.5) -> None:
        if not (exploration > 0 and lead >= 0):
            raise ValueError("it needs exploration > 0 and lead >= 0")
        self._exploration, self._lead = exploration, lead

    def bounds(self, arms: Sequence[Arm], trial_cost: float) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's lead and its uncertainty, as shares of the range. An untried arm has a lead of 0.

        The lead is over every record so far and over the other arms' forecasts, so a stalled leader has none.
        """
        costs, follows = np.array([arm.cost for arm in arms]), np.array([arm.follows for arm in arms])
        forecasts = np.array([arm.forecast(costs.sum()) for arm in arms])
        best = max(arm.record for arm in arms if not arm.follows)
        rivals = np.where(follows, -np.inf, forecasts)
        bars = np.array([np.delete(rivals, index).max(initial=best) for index in range(len(arms))])
        leads = np.subtract(forecasts, bars, out=np.zeros(len(arms)), where=np.isfinite(forecasts + bars))
        leads = np.where(follows, np.minimum(leads, 0), leads) / score_range(arms)
        return leads, self._exploration / np.sqrt(1 + costs / trial_cost)

    def shares(self, leads: np.ndarray, uncertainty: np.ndarray, learners: int) -> np.ndarray:
        """Of the work. The first `learners` arms are the learners."""
        gaps, bonus = np.maximum(-leads, 0), uncertainty.copy()
        # Learners leave a plateau only after many updates that show nothing. So their bonus does not fade,
        # and they trail only behind each other.
        gaps[:learners] -= gaps[:learners].min()
        bonus[:learners] = 1
        # As under any UCB rule, an arm's share falls with the square of its gap over its uncertainty.
        weights = self._lead * np.maximum(leads, 0) + bonus / (1 + gaps / uncertainty) ** 2
        return np.asarray(weights / weights.sum())


def score_range(arms: Sequence[Arm]) -> float:
    """From the lowest first score to the best record."""
    starts = [arm.history[0][1] for arm in arms if arm.history]
    return (max(arm.record for arm in arms) - min(starts) if starts else 0.0) or 1.0

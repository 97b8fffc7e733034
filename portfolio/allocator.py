"""Sharing rollouts and gradient updates among the learners."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

_RECENT_RETURNS = 40


class Ucb:
    """Upper confidence bounds (Khadka et al. 2019), with three corrections.

    Untried learners go first; values are normalised by the range of recent returns, so that a
    tiny lead is a tiny advantage; and visit counts decay as the weights of old returns do. `exploration`
    weighs the bonus for few visits and `recency` is the weight of the newest return. A learner's share of the
    updates falls by a factor e for each `temperature` of normalised value that it trails by, down to `floor`
    times an equal share.
    """

    def __init__(
        self,
        learners: int,
        *,
        exploration: float = 0.5,
        recency: float = 0.2,
        temperature: float = 0.15,
        floor: float = 0.2,
    ) -> None:
        if not (exploration >= 0 and 0 < recency <= 1 and temperature > 0 and 0 <= floor <= 1):
            raise ValueError(
                "it needs exploration >= 0, 0 < recency <= 1, temperature > 0 and 0 <= floor <= 1"
            )
        self._exploration, self.recency = exploration, recency
        self._temperature, self._floor = temperature, floor
        self.values = np.full(learners, np.nan)
        self._visits = np.zeros(learners)
        self._credit = np.zeros(learners)
        self._returns: deque[float] = deque(maxlen=_RECENT_RETURNS)

    def record(self, results: Sequence[tuple[int, float]]) -> None:
        """Record one round of (learner, return) pairs. A faulty episode counts as the worst return seen."""
        self._visits *= 1 - self.recency
        self._returns.extend(value for _, value in results if np.isfinite(value))
        for learner, value in results:
            if self._returns:
                value = value if np.isfinite(value) else min(self._returns)
                self._visits[learner] += 1
                # A learner that has not played for a while has changed, so its old value counts for less.
                old, weight = self.values[learner], max(self.recency, 1 / self._visits[learner])
                self.values[learner] = value if np.isnan(old) else old + weight * (value - old)

    def record_updates(self, updates: np.ndarray) -> None:
        """Record the number of updates that each learner has been given. This rule does not use it."""

    def reset(self, learner: int) -> None:
        self.values[learner], self._visits[learner] = np.nan, 0

    def _normalised(self) -> np.ndarray:
        """Values from 0 to 1. An untried learner is taken to be as good as the best."""
        tried = self.values[~np.isnan(self.values)]
        if not len(tried):
            return np.zeros(len(self.values))
        seen = [*self._returns, *tried]
        return (np.nan_to_num(self.values, nan=tried.max()) - tried.min()) / (max(seen) - min(seen) or 1)

    def scores(self) -> np.ndarray:
        """Each learner's upper confidence bound, or NaN if it is untried."""
        bonus = np.sqrt(np.log(max(self._visits.sum(), 2)) / np.maximum(self._visits, 1e-3))
        return np.where(np.isnan(self.values), np.nan, self._normalised() + self._exploration * bonus)

    def _rollout_shares(self) -> np.ndarray:
        scores = np.nan_to_num(self.scores(), nan=1.0) + 1e-9
        return scores / scores.sum()

    def allocate(self, slots: int, reserved: Sequence[int] = ()) -> list[int]:
        """A learner for each rollout: the reserved ones, the untried ones, then in proportion to score.

        Rounding remainders are carried over, so a learner with a small share plays rarely but does play.
        """
        untried = [
            int(learner) for learner in np.flatnonzero(np.isnan(self.values)) if learner not in reserved
        ]
        allocated = [*reserved, *untried[: max(0, slots - len(reserved))]]
        shares = self._rollout_shares()
        while len(allocated) < slots:
            self._credit += shares
            allocated.append(int(self._credit.argmax()))
            self._credit[allocated[-1]] -= 1
        return sorted(allocated)

    def update_shares(self) -> np.ndarray:
        """Each learner's share of the gradient updates."""
        # The first few returns say little, however much they differ.
        priority = self._normalised() * len(self._returns) / _RECENT_RETURNS
        weights = np.exp((priority - priority.max()) / self._temperature)
        return (1 - self._floor) * weights / weights.sum() + self._floor / len(weights)

    def state(self) -> dict[str, Any]:
        return {
            "values": self.values,
            "visits": self._visits,
            "credit": self._credit,
            "returns": [*self._returns],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.values, self._visits, self._credit = state["values"], state["visits"], state["credit"]
        self._returns = deque(state["returns"], maxlen=_RECENT_RETURNS)


class Uniform(Ucb):
    """The control: equal shares of everything. Values and bounds are still kept for the logs."""

    def __init__(self, learners: int) -> None:
        super().__init__(learners, floor=1.0)

    def _rollout_shares(self) -> np.ndarray:
        return np.full(len(self.values), 1 / len(self.values))


class Progress(Ucb):
    """Takes its `shares` and `bounds` from the run's scheduler, which weighs learners and lineages alike."""

    def __init__(self, learners: int) -> None:
        super().__init__(learners)
        self.shares, self.bounds = np.full(learners, 1 / learners), np.full(learners, np.nan)

    def scores(self) -> np.ndarray:
        return self.bounds

    def _rollout_shares(self) -> np.ndarray:
        return self.shares

    def update_shares(self) -> np.ndarray:
        return self.shares

    def state(self) -> dict[str, Any]:
        return super().state() | {"shares": self.shares}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.shares = state["shares"]


ALLOCATORS: dict[str, type[Ucb]] = {"progress": Progress, "ucb": Ucb, "uniform": Uniform}

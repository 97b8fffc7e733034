"""How long each learner has gone without improving, counted in its own updates."""

from typing import Any

import numpy as np

# A new best value must exceed the last by this share of the learner's total gain, so that noise does not
# count.
_MARGIN = 0.03
# No learner is expected to show a gain in fewer updates than about this.
_GRACE_UPDATES = 1500


class Plateaus:
    def __init__(self, learners: int) -> None:
        self._first, self._best = np.full(learners, np.nan), np.full(learners, np.nan)
        self._updates, self._updates_since = np.zeros(learners), np.zeros(learners)

    def record_updates(self, updates: np.ndarray) -> None:
        self._updates += updates
        self._updates_since += updates

    def record_value(self, learner: int, value: float) -> None:
        if np.isnan(self._first[learner]):
            self._first[learner] = self._best[learner] = value
        if value > self._best[learner] + _MARGIN * (self._best[learner] - self._first[learner]):
            self._best[learner], self._updates_since[learner] = value, 0

    def reset(self, learner: int) -> None:
        self._first[learner] = np.nan
        self._updates[learner] = self._updates_since[learner] = 0

    def stalled_shares(self) -> np.ndarray:
        """The share of each learner's updates that came after its best value, from 0 to 1."""
        return self._updates_since / (self._updates + _GRACE_UPDATES)

    def state(self) -> dict[str, Any]:
        return {name.removeprefix("_"): values for name, values in vars(self).items()}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update({f"_{name}": values for name, values in state.items()})

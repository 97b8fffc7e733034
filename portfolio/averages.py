"""A running mean of a learner's policy, which smooths out the noise of its last few updates."""

from typing import Any

import numpy as np


class Average:
    """The mean covers about the last `share` of the updates so far, so it lags little early in a run."""

    def __init__(self, share: float) -> None:
        self._share = share
        self.reset()

    def reset(self) -> None:
        self.genome: np.ndarray | None = None
        self._updates = 0

    def add(self, genome: np.ndarray, updates: int) -> None:
        """Add the policy as it is after `updates` more updates."""
        self._updates += updates
        weight = updates / (self._share * self._updates)
        if self.genome is None or weight >= 1:
            self.genome = genome
        else:
            self.genome = self.genome + weight * (genome - self.genome)

    def state(self) -> dict[str, Any]:
        return {"genome": self.genome, "updates": self._updates}

    def restore(self, state: dict[str, Any]) -> None:
        self.genome, self._updates = state["genome"], state["updates"]

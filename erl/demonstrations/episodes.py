"""A demonstrated episode, whether a controller played it or a file held it."""

from dataclasses import dataclass

import numpy as np

from erl.rollout.jobs import Steps


@dataclass(frozen=True)
class Demonstration:
    """T actions in the engine's units, and T + 1 encoded observations, or T if the last is not known."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray | None
    terminated: bool
    costs: np.ndarray | None = None
    """`[T, constraints]`, if a controller played it in a run that has any."""

    @property
    def states(self) -> np.ndarray:
        """The observations on which the actions were chosen."""
        return self.observations[: len(self.actions)]

    def experience(self) -> Steps | None:
        """The steps that can enter replay. Each needs a reward and, unless it is terminal, what came next."""
        observations = self.observations
        if self.terminated and len(observations) == len(self.actions):
            observations = np.concatenate([observations, observations[-1:]])
        length = len(observations) - 1
        if self.rewards is None or not length:
            return None
        return Steps(observations, self.actions[:length], self.rewards[:length])

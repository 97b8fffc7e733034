"""Choosing a learner's rows, and summing their rewards."""

import numpy as np

from portfolio.learner import ReplaySettings
from portfolio.replay.hindsight import Goals
from portfolio.replay.priorities import Priorities
from portfolio.replay.store import Replay


class Sampler:
    """One learner's way of choosing rows. A hindsight share needs `goals`; `producer` marks its own steps."""

    def __init__(
        self, replay: Replay, settings: ReplaySettings, goals: Goals | None = None, producer: int = 0
    ) -> None:
        self._replay, self.settings, self._producer = replay, settings, producer
        self._newest, self._newest_at = np.zeros(0, np.intp), -1
        self.goals = goals if settings.hindsight_share else None
        self.forget()

    def forget(self) -> None:
        """Drop what this learner's errors said about the rows."""
        exponents = self.settings.priority_exponent, self.settings.importance_exponent
        self.priorities = Priorities(self._replay, *exponents) if exponents[0] else None

    def choose(self, updates: int, batch: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows `[updates, batch]`, and their weights, which sum to 1 in each batch."""
        replay, recent = self._replay, round(self.settings.recent_share * batch)
        rows = rng.integers(len(replay), size=(updates, batch))
        weights = np.full((updates, batch), 1 / batch, np.float32)
        if recent:
            newest = self._newest_rows()
            rows[:, :recent] = newest.take(rng.integers(len(newest), size=(updates, recent)))
        if self.priorities and recent < batch:
            rows[:, recent:], importance = self.priorities.choose(updates, batch - recent, rng)
            weights[:, recent:] *= importance
        return rows, weights

    def _newest_rows(self) -> np.ndarray:
        """Newest first. A learner that has no steps of its own takes everyone's."""
        replay, count, own = self._replay, self.settings.recent_steps, self.settings.recent_own
        if self._newest_at != replay.written:
            if own:
                self._newest = replay.newest_rows(count, self._producer)
            if not own or not len(self._newest):
                self._newest = replay.newest_rows(count)
            self._newest_at = replay.written
        return self._newest


def n_step_returns(
    replay: Replay, rows: np.ndarray, n_step: int, gamma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Discounted reward sums, the discounts of what follows, and the last row of each sum.

    A sum stops at its episode's end. Only a terminal state, never a time limit, stops bootstrapping.
    """
    left = replay.steps_left.take(rows)
    taken = np.minimum(left, n_step)
    powers = (gamma ** np.arange(n_step + 1)).astype(np.float32)
    if n_step == 1:
        returns = replay.rewards.take(rows)
    else:
        rewards = replay.reward_windows(rows, n_step)
        short = np.nonzero(taken < n_step)
        rewards[short] *= np.arange(n_step) < taken[short][:, None]
        returns = rewards @ powers[:-1]
    discounts = powers.take(taken) * ~(replay.terminal.take(rows) & (taken == left))
    return returns, discounts, (rows + taken - 1) % replay.capacity

"""Sampling a learner's batches from replay, with their n-step returns."""

from typing import NamedTuple

import numpy as np

from portfolio.options import ReplaySettings
from portfolio.replay.hindsight import Goals, relabel
from portfolio.replay.priorities import Priorities
from portfolio.replay.rewards import RAW_REWARDS, RewardStatistics, RewardView
from portfolio.replay.store import Replay


class Samples(NamedTuple):
    """Each field is `[updates, batch]`. A target bootstraps from the state after its `last_rows`."""

    rows: np.ndarray
    returns: np.ndarray
    discounts: np.ndarray
    last_rows: np.ndarray
    weights: np.ndarray


class Sampler:
    """Samples by one learner's options. Hindsight needs `goals`, and `producer` marks its own steps."""

    def __init__(
        self,
        replay: Replay,
        settings: ReplaySettings,
        goals: Goals | None = None,
        producer: int = 0,
        reward_statistics: RewardStatistics | None = None,
    ) -> None:
        self._replay, self.settings, self.producer = replay, settings, producer
        self._newest, self._newest_at = np.zeros(0, np.intp), -1
        self.goals = goals if settings.hindsight_share else None
        self._reward_statistics = reward_statistics
        self.reset_priorities()

    @property
    def view(self) -> RewardView:
        return (
            self._reward_statistics.view(self.settings, self.producer)
            if self._reward_statistics
            else RAW_REWARDS
        )

    def reset_priorities(self) -> None:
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

    def sample_with_observations(
        self, updates: int, batch: int, rng: np.random.Generator
    ) -> tuple[Samples, tuple[list[np.ndarray], list[np.ndarray]]]:
        """Samples, and the unscaled parts of their observations and of those that they bootstrap from."""
        replay, n_step, gamma, view = self._replay, self.settings.n_step, self.settings.gamma, self.view
        rows, weights = self.choose(updates, batch, rng)
        samples = Samples(rows, *n_step_returns(replay, rows, n_step, gamma, view), weights)
        new = None
        if self.goals and (is_relabelled := rng.random(rows.shape) < self.settings.hindsight_share).any():
            new = relabel(replay, self.goals, rows[is_relabelled], n_step, gamma, rng, view)
            samples.returns[is_relabelled], samples.discounts[is_relabelled] = new.returns, new.discounts
            samples.last_rows[is_relabelled] = new.last_rows
        observations = replay.observations(rows), replay.observations(samples.last_rows, after=True)
        if self.goals and new:
            for (whole,) in observations:  # only pictures come in several parts, and they have no goals
                whole[is_relabelled, self.goals.desired] = new.goals
        return samples, observations

    def _newest_rows(self) -> np.ndarray:
        """Newest first. A learner that has no steps of its own takes everyone's."""
        replay, count, own = self._replay, self.settings.recent_steps, self.settings.recent_own
        if self._newest_at != replay.written:
            if own:
                self._newest = replay.newest_rows(count, self.producer)
            if not own or not len(self._newest):
                self._newest = replay.newest_rows(count)
            self._newest_at = replay.written
        return self._newest


def n_step_returns(
    replay: Replay, rows: np.ndarray, n_step: int, gamma: float, view: RewardView = RAW_REWARDS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Discounted sums of rewards, the discount of the value that follows each, and the last row of each sum.

    A sum stops at its episode's end. Only a terminal state, never a time limit, stops bootstrapping.
    """
    left = replay.steps_left.take(rows)
    taken = np.minimum(left, n_step)
    powers = (gamma ** np.arange(n_step + 1)).astype(np.float32)
    if n_step == 1:
        returns = getattr(replay, view.column).take(rows) - view.shift
    else:
        rewards = replay.windows(view.column, rows, n_step)
        rewards -= view.shift
        short = np.nonzero(taken < n_step)
        rewards[short] *= np.arange(n_step) < taken[short][:, None]
        returns = rewards @ powers[:-1]
    discounts, ends = powers.take(taken), replay.terminal.take(rows) & (taken == left)
    return view.returns(returns, discounts, ends), discounts * ~ends, (rows + taken - 1) % replay.capacity

"""Choosing a learner's rows, and summing their rewards."""

from typing import NamedTuple

import numpy as np

from portfolio.backend import Array
from portfolio.learner import ReplaySettings
from portfolio.replay.hindsight import Goals, relabel
from portfolio.replay.priorities import Priorities
from portfolio.replay.rewards import AS_PAID, RewardStatistics, RewardView
from portfolio.replay.store import Replay


class NewGoals(NamedTuple):
    """The samples at `places` hold `goals` in the entries `desired` of both their observations."""

    places: tuple[np.ndarray, ...]
    desired: slice
    goals: Array


class Samples(NamedTuple):
    """One learner's samples, each field `[updates, batch]`. A sample's target follows its `last_rows`."""

    rows: np.ndarray
    returns: np.ndarray
    discounts: np.ndarray
    last_rows: np.ndarray
    weights: np.ndarray


class Sampler:
    """One learner's way of choosing rows. A hindsight share needs `goals`; `producer` marks its own steps."""

    def __init__(
        self,
        replay: Replay,
        settings: ReplaySettings,
        goals: Goals | None = None,
        producer: int = 0,
        tally: RewardStatistics | None = None,
    ) -> None:
        self._replay, self.settings, self.producer = replay, settings, producer
        self._newest, self._newest_at = np.zeros(0, np.intp), -1
        self.goals = goals if settings.hindsight_share else None
        self._tally = tally
        self.forget()

    @property
    def view(self) -> RewardView:
        return self._tally.view(self.settings) if self._tally else AS_PAID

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

    def sample(self, updates: int, batch: int, rng: np.random.Generator) -> tuple[Samples, NewGoals | None]:
        """Chosen rows with their n-step sums, and the goals that hindsight gave to some of them."""
        replay, n_step, gamma = self._replay, self.settings.n_step, self.settings.gamma
        rows, weights = self.choose(updates, batch, rng)
        view = self.view
        samples = Samples(rows, *n_step_returns(replay, rows, n_step, gamma, view), weights)
        if not self.goals:
            return samples, None
        places = np.nonzero(rng.random(rows.shape) < self.settings.hindsight_share)
        if not len(places[0]):
            return samples, None
        new = relabel(replay, self.goals, rows[places], n_step, gamma, rng, view)
        samples.returns[places], samples.discounts[places] = new.returns, new.discounts
        samples.last_rows[places] = new.last_rows
        return samples, NewGoals(places, self.goals.desired, new.goals)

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
    replay: Replay, rows: np.ndarray, n_step: int, gamma: float, view: RewardView = AS_PAID
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Discounted reward sums, the discounts of what follows, and the last row of each sum.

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

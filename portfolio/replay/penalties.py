"""Rewards less a penalty for each step's costs, with which learners maximise a Lagrangian."""

import math
from typing import Any

import numpy as np

from portfolio.options import ReplaySettings
from portfolio.replay.rewards import RewardStatistics, RewardView
from portfolio.replay.store import POPULATION, Replay, Trajectory


class PenalisedRewards(RewardStatistics):
    """Each learner has its own multipliers, since learners respond differently to the same ones.

    Replay keeps rewards and costs apart, so today's multipliers apply to every stored step. `weights` is
    `[learners, constraints]`, and has no unit: at 1, a constraint's penalties vary as much as the rewards do.
    """

    def __init__(self, replay: Replay, learners: int, constraints: int, goal_reward: float = 0.0) -> None:
        super().__init__(goal_reward)
        self.weights = np.zeros((learners, constraints))
        # For each constraint, the sums of the costs and of their squares.
        self.cost_sums = np.zeros((2, constraints))
        self._replay = replay
        # For each learner, what its column of penalised rewards was computed from.
        self._sources: dict[int, tuple[Any, ...]] = {}
        replay.keep_costs(constraints)

    def take(self, episode: Trajectory) -> Trajectory:
        """Count the episode's costs, after `add`. Returns it as the learner that played it is to see it."""
        assert episode.costs is not None
        costs = episode.costs.astype(np.float64)
        self.cost_sums = self.cost_sums + np.array([costs, np.square(costs)]).sum(axis=1)
        if episode.producer == POPULATION:
            return episode
        rewards = episode.rewards - costs @ self.multipliers(episode.producer)
        return episode._replace(rewards=rewards / self._growth(episode.producer))

    def _size(self, mean: float, variance: float) -> float:
        """Where episodes end by themselves, a constant reward or cost matters too."""
        return math.sqrt(max(variance, 0) + self.has_ended * mean * mean) or abs(mean)

    def _reward_size(self) -> float:
        return self._size(self.mean, self.squares / max(self.count, 1)) or 1.0

    def _cost_sizes(self) -> np.ndarray:
        means, squares = self.cost_sums / max(self.count, 1)
        return np.array([*map(self._size, means, squares - means * means)])

    def multipliers(self, learner: int) -> np.ndarray:
        """In reward per unit of cost. A cost that has always been 0 has none."""
        sizes, penalties = self._cost_sizes(), self.weights[learner] * self._reward_size()
        return np.asarray(np.divide(penalties, sizes, out=np.zeros_like(sizes), where=sizes > 0))

    def _growth(self, learner: int) -> float:
        """How much larger the penalised rewards are than the plain ones."""
        return math.hypot(1, *self.weights[learner] * (self._cost_sizes() > 0))

    def view(self, settings: ReplaySettings, learner: int = 0) -> RewardView:
        """Rewards keep their usual size however large the penalty is, so no learning rate has to change."""
        plain, multipliers, replay = super().view(settings, learner), self.multipliers(learner), self._replay
        column, source = f"penalised_rewards_{learner}", (plain.column, replay.written, *multipliers)
        if learner not in self._sources:
            setattr(replay, column, np.zeros(replay.capacity, np.float32))
        if self._sources.get(learner) != source:
            assert replay.costs is not None
            rewards = getattr(replay, column)[: len(replay)]
            rewards[:] = getattr(replay, plain.column)[: len(replay)]
            for costs, multiplier in zip(replay.costs[: len(replay)].T, multipliers.tolist(), strict=True):
                rewards -= multiplier * costs
            self._sources[learner] = source
        # Without terminal states, the mean penalty changes no policy. Left in, it would move every value.
        mean = 0.0 if self.has_ended else float(multipliers @ self.cost_sums[0]) / max(self.count, 1)
        unit = (plain.unit or self._reward_size()) * self._growth(learner)
        terminal_value = plain.terminal_value + (mean / (1 - settings.gamma) if settings.gamma < 1 else 0.0)
        return RewardView(column, plain.shift - mean * (settings.gamma < 1), unit, terminal_value)

    def state(self) -> dict[str, Any]:
        """Whoever sets the weights stores them."""
        return {name: value for name, value in vars(self).items() if name[0] != "_" and name != "weights"}

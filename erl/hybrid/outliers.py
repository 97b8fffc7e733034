"""Keeping a lone, huge reward from outweighing all the others in training."""

import logging
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erl.rollout.jobs import Episode, Job, by_agent

# An ordinary reward is at most this many times the largest before it, or else at most a whole episode's.
# One that ends an episode is the outcome of the task, and may be this many times a whole episode's.
_FACTOR = 30
# Rewards of a size that has come in this many episodes are part of the task.
_RECURRENCES = 8
_NOTICE = (
    "A reward of %g, at step %d of %s with seed %d, is far larger than all others so far. Training takes it "
    "as %g. Such rewards count in full once %d episodes have had one, and always in evaluations."
)
_log = logging.getLogger("erl")


class RewardOutliers:
    """Clips a reward to what a whole episode pays, if it is far larger than all before it.

    One glitch would otherwise set the unit of the learners' rewards, their targets and priorities, and the
    records by which compute is shared. A clipped goal or crash still outweighs the rest of its episode.
    """

    def __init__(self) -> None:
        # Of ordinary rewards: the largest size, and the largest sum of sizes in an episode.
        self._largest = self._largest_sum = 0.0
        # The size of the largest reward in each episode that was clipped.
        self._clipped_sizes: list[float] = []

    def clipped(
        self, jobs: Sequence[Job], results: Sequence[tuple[Episode, bool]]
    ) -> list[tuple[Episode, bool]]:
        """The results of these jobs, as training is to see them."""
        episodes = [episode for episode, _ in results]
        if self._are_all_ordinary([each.steps.rewards for each in by_agent(episodes) if each.steps]):
            return list(results)
        peaks = {place: _peak(each) for place, each in enumerate(episodes) if each.steps or each.agents}
        # Smallest first, so that a run's first outlier has others to be compared with.
        for place in sorted(peaks, key=peaks.__getitem__):
            episodes[place] = self._clipped(jobs[place], episodes[place])
        return [(episode, whole) for episode, (_, whole) in zip(episodes, results, strict=True)]

    def _are_all_ordinary(self, rewards: list[np.ndarray]) -> bool:
        """The usual case, checked for a whole batch at once."""
        sizes = np.abs(np.concatenate([*rewards, [0.0]]))
        if (peak := float(sizes.max())) > _FACTOR * self._largest:
            return False
        sums = np.add.reduceat(sizes, np.cumsum([0, *map(len, rewards)]))
        self._largest, self._largest_sum = max(self._largest, peak), max(self._largest_sum, float(sums.max()))
        return True

    def _clipped(self, job: Job, episode: Episode) -> Episode:
        if episode.agents:
            agents = list(episode.agents)
            for place in sorted(range(len(agents)), key=lambda place: _peak(agents[place])):
                agents[place] = self._clipped(job, agents[place])
            if all(map(operator.is_, agents, episode.agents)):
                return episode
            # The team may also have been paid for agents that were not acting.
            others = episode.total - math.fsum(each.total for each in episode.agents)
            total = math.fsum([others, *(each.total for each in agents)])
            return replace(episode, total=total, agents=tuple(agents))
        if not episode.steps:
            return episode
        paid, sizes = episode.steps.rewards, np.abs(episode.steps.rewards)
        outlying, bound = self._outlying(sizes, episode.terminated)
        if outlying.any():
            self._clipped_sizes.append(float(sizes.max()))
            if len(self._clipped_sizes) == _RECURRENCES:
                self._largest = max(self._largest, min(self._clipped_sizes))
                self._clipped_sizes = [size for size in self._clipped_sizes if size > _FACTOR * self._largest]
                outlying, bound = self._outlying(sizes, episode.terminated)
        ordinary = sizes[~outlying]
        self._largest = max(self._largest, float(ordinary.max(initial=0)))
        self._largest_sum = max(self._largest_sum, float(ordinary.sum()))
        if not outlying.any():
            return episode
        rewards = np.where(outlying, np.copysign(bound, paid), paid)
        if len(self._clipped_sizes) == 1:
            step = int(np.argmax(sizes * outlying))
            _log.warning(_NOTICE, paid[step], step + 1, job.policy, job.seed, rewards[step], _RECURRENCES)
        return replace(episode, total=math.fsum(rewards), steps=replace(episode.steps, rewards=rewards))

    def _outlying(self, sizes: np.ndarray, terminated: bool) -> tuple[np.ndarray, float]:
        """Which rewards are outliers, and the size that they are to have."""
        if sizes.max() <= _FACTOR * self._largest:
            return np.zeros(len(sizes), bool), 0.0
        # A policy that is paid more at most of its steps is no glitch.
        usual = float(np.sort(sizes)[(len(sizes) - 1) // 2]) if len(sizes) > 1 else 0.0
        whole = max(self._largest_sum, usual * len(sizes))
        bound = max(_FACTOR * max(self._largest, usual), whole)
        limits = np.full(len(sizes), bound)
        if terminated:
            limits[-1] = max(bound, _FACTOR * whole)
        # While all rewards have been 0, the first that is not sets the scale.
        return (sizes > limits) & (bound > 0), bound

    def state(self) -> dict[str, Any]:
        return {"largest": self._largest, "largest_sum": self._largest_sum, "clipped": self._clipped_sizes}

    def restore(self, state: dict[str, Any]) -> None:
        self._largest, self._largest_sum = state["largest"], state["largest_sum"]
        self._clipped_sizes = list(state["clipped"])


def _peak(episode: Episode) -> float:
    return max((np.abs(each.steps.rewards).max() for each in by_agent([episode]) if each.steps), default=0.0)

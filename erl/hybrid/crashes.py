"""What learners are told of an episode in which the simulator gave NaN or infinity."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from erl.rollout.jobs import Episode, was_avoidable

# A crash costs this many times the range of all returns, so the best return is not worth one in so many.
_COST = 10


class Crashes:
    """A crash that the policy caused is a terminal state, and worse than any other outcome.

    Members play from the same starts, so they show whether faults depend on the policy. Until they do, faulty
    episodes stay out of replay, where they would only be noise. With no members to compare, all faults count.
    """

    def __init__(self, can_compare_members: bool) -> None:
        self._are_avoidable = not can_compare_members
        self._returns: list[float] = []  # the lowest and the highest

    def note_returns(self, episodes: Sequence[Episode]) -> None:
        if returns := self._returns + [each.total for each in episodes if not each.fault]:
            self._returns = [min(returns), max(returns)]

    def compare(self, by_member: Sequence[Sequence[Episode]]) -> None:
        """Each member's episodes so far in a lineage's generation, in the order of their starts."""
        if not self._are_avoidable:
            self._are_avoidable = any(
                was_avoidable(episode, other)
                for same_start in zip(*by_member, strict=False)
                for episode in same_start
                if episode.crash
                for other in same_start
            )

    def as_experience(self, episode: Episode) -> Episode:
        if not (episode.crash and self._are_avoidable and self._returns):
            return episode
        lowest, highest = self._returns
        rewards = episode.crash.rewards.copy()
        rewards[-1] = min(lowest, 0) - _COST * (highest - lowest or abs(highest) or 1)
        steps = replace(episode.crash, rewards=rewards)
        return replace(episode, total=min(math.fsum(rewards), lowest), terminated=True, steps=steps)

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

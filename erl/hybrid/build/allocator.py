"""Makes the allocator: a built-in one, or a user's class that is given the built-in statistics."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from erl.errors import InputError
from erl.evolution.plugin import Choice, Plugin, look_up
from erl.hybrid.build.checks import build
from portfolio.allocator import ALLOCATORS, Ucb


@dataclass(frozen=True)
class Standing:
    """An entry per learner: its running mean return (NaN if untried), its decayed count of rollouts, its
    upper confidence bound, the updates that it has been given, and the returns of the round just played.
    """

    values: np.ndarray
    visits: np.ndarray
    bounds: np.ndarray
    updates: np.ndarray
    returns: list[list[float]]


def make_allocator(choice: Choice, learners: int, resolved: dict[str, Any]) -> Ucb:
    spec, maker = look_up("allocator", choice, ALLOCATORS)
    if isinstance(choice, str) and spec.name in ALLOCATORS:
        return build("allocator", choice, ALLOCATORS, resolved, learners)
    if not (inspect.isclass(maker) and hasattr(maker, "shares")):
        raise InputError(
            f"The allocator {spec.name} must be a class with shares(standing). "
            "See docs/reference/operators.md."
        )
    return _OwnAllocator(Plugin("allocator", choice, {}, 0, learners), learners)


class _OwnAllocator(Ucb):
    """Asks the user's class for the shares after each round. Before the first round they are equal."""

    def __init__(self, plugin: Plugin, learners: int) -> None:
        super().__init__(learners)
        self._plugin, self._updates = plugin, np.zeros(learners)
        self._shares = np.full((2, learners), 1 / learners)

    def record(self, results: Sequence[tuple[int, float]]) -> None:
        super().record(results)
        plugin, count = self._plugin, len(self.values)
        returns = [[value for each, value in results if each == learner] for learner in range(count)]
        standing = Standing(
            self.values.copy(), self._visits.copy(), self.scores(), self._updates.copy(), returns
        )
        found = plugin.call_stateful(plugin.target.shares, standing)
        plugin.check_state()
        weights = plugin.call(np.array, found, float)
        is_valid = weights.shape in ((count,), (2, count)) and ((weights >= 0) & (weights < np.inf)).all()
        if not (is_valid and weights.any(axis=-1).all()):
            raise plugin.error(
                f"returned {found!r:.60}; it must return {count} finite weights of 0 or more, not all 0, "
                "or a pair of such lists. An untried learner's value is NaN"
            )
        self._shares = np.broadcast_to(weights / weights.sum(axis=-1, keepdims=True), (2, count)).copy()

    def record_updates(self, updates: np.ndarray) -> None:
        self._updates = self._updates + updates

    def _rollout_shares(self) -> np.ndarray:
        return np.array(self._shares[0])

    def update_shares(self) -> np.ndarray:
        return np.array(self._shares[1])

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "shares": self._shares,
            "updates": self._updates,
            "own": self._plugin.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._shares, self._updates = state["shares"], state["updates"]
        self._plugin.restore(state["own"])

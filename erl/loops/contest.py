"""Sharing compute among the learners and the native islands, by what each may yet add to the best return.

Costs are estimates in milliseconds. No rule here depends on the unit of the returns, or on their offset.
"""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

# Learners' curves bend upward where evolution's level off, so their gains count for more.
LEARNERS_WEIGHT = 3.0
# What a side that shows nothing is still worth, as a share of the range of the levels.
CURIOSITY, LEARNERS_CURIOSITY = 0.1, 1.0
# An island's curiosity halves by this cost, and falls by e for each such share of the range that it trails.
TRIAL_COST, TRAILING = 20_000.0, 0.3
# An island is not judged before this many generations.
FIRST_GENERATIONS = 2
LEARNERS_FLOOR, ISLAND_FLOOR = 0.05, 0.005
_HISTORY_STEP = 1.05


def island_level(fitness: np.ndarray) -> float:
    """The mean of the best quarter, which is less lucky than the best and less harmed than the mean."""
    sound = np.sort(fitness[np.isfinite(fitness)])
    return float(sound[-math.ceil(len(fitness) / 4) :].mean()) if len(sound) else math.nan


@dataclass
class Side:
    """`history` has (cost, record) pairs. The first level is where it started, and so is never a gain."""

    cost: float = 0.0
    credit: float = 0.0
    turns: int = 0
    level: float | None = None
    record: float = -math.inf
    history: list[list[float]] = field(default_factory=list)

    def note(self, level: float, smoothing: float) -> None:
        if not math.isfinite(level):
            return
        self.level = level if self.level is None else level + smoothing * (self.level - level)
        self.record = max(self.record, self.level)
        if not self.history or self.cost > _HISTORY_STEP * self.history[-1][0]:
            self.history.append([self.cost, self.record])

    def prospect(self, more_cost: float) -> float:
        """Its gain from that much more, if each doubling of its cost pays what the last one did."""
        if not self.history:
            return 0.0
        costs, records = zip(*self.history, strict=True)
        earlier = np.interp(self.cost / 2, costs, records)
        return (self.record - float(earlier)) * math.log2(1 + more_cost / self.cost)


class Contest:
    """Side 0 is the learners, and the others are the islands."""

    def __init__(self, islands: int) -> None:
        self.sides = [Side() for _ in range(1 + islands)]

    def shares(self) -> np.ndarray:
        learners, *islands = self.sides
        best, span, total = self._best(), self._span(), sum(side.cost for side in self.sides)
        weights = [LEARNERS_WEIGHT * learners.prospect(total) / span + CURIOSITY * LEARNERS_CURIOSITY]
        for island in islands:
            is_judged = island.turns >= FIRST_GENERATIONS and island.history
            lead = (island.record + island.prospect(total) - best) / span if is_judged else 0.0
            curiosity = CURIOSITY * TRIAL_COST / (TRIAL_COST + island.cost)
            weights.append(max(lead, 0) + curiosity * math.exp(min(lead, 0) / TRAILING))
        floors = np.array([LEARNERS_FLOOR, *[ISLAND_FLOOR] * len(islands)])
        return floors + (1 - floors.sum()) * np.array(weights) / sum(weights)

    def _best(self) -> float:
        return max(side.record for side in self.sides)

    def _span(self) -> float:
        starts = [side.history[0][1] for side in self.sides if side.history]
        return (self._best() - min(starts) if starts else 0.0) or 1.0

    def next_side(self, prices: list[float]) -> int:
        """An island plays once it has saved up its price, so a short run is left to the learners."""
        islands = range(1, len(self.sides))
        spare, richest = max(((self.sides[i].credit - prices[i - 1], i) for i in islands), default=(-1, 0))
        return richest if spare >= 0 else 0

    def charge(self, index: int, cost: float, level: float) -> None:
        """A side has had a turn. The learners' level is a running mean already."""
        for side, share in zip(self.sides, self.shares(), strict=True):
            side.credit += float(share) * cost
        side = self.sides[index]
        side.cost, side.credit, side.turns = side.cost + cost, side.credit - cost, side.turns + 1
        side.note(level, smoothing=0.5 if index else 0.0)

    def is_near_the_best(self, index: int) -> bool:
        return self.sides[index].record >= self._best() - TRAILING * self._span()

    def state(self) -> list[dict[str, Any]]:
        return [asdict(side) for side in self.sides]

    def restore(self, state: list[dict[str, Any]]) -> None:
        self.sides = [Side(**each) for each in state]

"""Sharing compute among the learners and the native islands, by what each may yet add to the best return.

Costs are estimates in milliseconds. No rule here depends on the unit of the returns, or on their offset.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

# The learners weigh 1, gain or not, since they leave a plateau only after many updates that show nothing.
# An island weighs this much for each range of the levels by which it may yet pass the best.
LEAD_WEIGHT = 6.5
# Its weight when level with the best. That halves by a cost, and falls by e for a share that it trails by.
CURIOSITY, TRIAL_COST, TRAILING = 0.4, 3000.0, 0.15
# Curiosity never runs out for generations that cost this or less.
CHEAP_PRICE = 160.0
# Within this share of the range from the best, its policy is worth a place in the race for champion.
_NEAR = 0.3
# An island is not judged before this many generations.
FIRST_GENERATIONS = 2
# One that follows a slope starts slowly and speeds up. So its prospect counts this many times, and for its
# first generations, a gap is small unless it is large beside this many deviations of the founders' returns.
SLOPE_HOPE, SLOPE_GENERATIONS, CHANCE_DEVIATIONS = 2.0, 5, 8.0
# The learners alone have this much at the start, which is all that an easy task takes.
HEAD_START = 1500.0
LEARNERS_FLOOR, ISLAND_FLOOR = 0.05, 0.005
_HISTORY_STEP = 1.05


def _best_quarter(fitness: np.ndarray) -> np.ndarray:
    sound = np.flatnonzero(np.isfinite(fitness))
    return sound[np.argsort(fitness[sound], kind="stable")][-math.ceil(len(fitness) / 4) :]


def island_level(fitness: np.ndarray) -> float:
    """The mean of the best quarter, which is less lucky than the best and less harmed than the mean."""
    return float(fitness[best].mean()) if len(best := _best_quarter(fitness)) else math.nan


def island_length(fitness: np.ndarray, lengths: np.ndarray) -> float:
    """The mean length of the episodes behind that level."""
    return float(lengths[best].mean()) if len(best := _best_quarter(fitness)) else 1.0


@dataclass
class Side:
    """`history` has rows of its cost, its record, and the return per step behind that record."""

    follows_slope: bool = False
    cost: float = 0.0
    price: float = 0.0
    credit: float = 0.0
    turns: int = 0
    level: float | None = None
    length: float = 1.0
    record: float = -math.inf
    record_length: float = 1.0
    history: list[list[float]] = field(default_factory=list)

    def note(self, level: float, length: float, smoothing: float) -> None:
        if not math.isfinite(level):
            return
        if self.level is not None:
            level += smoothing * (self.level - level)
            length += smoothing * (self.length - length)
        self.level, self.length = level, length
        if level > self.record:
            self.record, self.record_length = level, length
        if not self.history or self.cost > _HISTORY_STEP * self.history[-1][0]:
            self.history.append([self.cost, self.record, self.record / self.record_length])

    def prospect(self, more_cost: float) -> float:
        """Its gain from that much more, if each doubling of its cost pays what the last one did.

        What came only from lasting longer does not count: it ends at the time limit, standing still.
        """
        if not self.history:
            return 0.0
        costs, records, rates = zip(*self.history, strict=True)
        earlier = max(
            np.interp(self.cost / 2, costs, records),
            np.interp(self.cost / 2, costs, rates) * self.record_length,
        )
        return max(self.record - float(earlier), 0) * math.log2(1 + more_cost / self.cost)

    def curiosity(self) -> float:
        return CURIOSITY * max(
            TRIAL_COST / (TRIAL_COST + self.cost), CHEAP_PRICE / max(self.price, CHEAP_PRICE)
        )


class Contest:
    """Side 0 is the learners, and the others are the islands, of which some follow a slope."""

    def __init__(self, slopes: Sequence[bool]) -> None:
        self.sides = [Side(each) for each in (False, *slopes)]
        self._chance = 0.0

    def note_founders(self, fitness: np.ndarray) -> None:
        """Untrained policies show how far apart returns lie by chance."""
        if len(sound := fitness[np.isfinite(fitness)]):
            self._chance = CHANCE_DEVIATIONS * float(sound.std())

    def shares(self) -> np.ndarray:
        (learners, *islands), weights = self.sides, [1.0]
        best, span, total = self._best(), self._span(), sum(side.cost for side in self.sides)
        # Curiosity can wait while the learners are gaining fast.
        rise = max(learners.record + learners.prospect(total) - best, 0) if learners.history else 0.0
        for island in islands:
            is_judged = island.turns >= FIRST_GENERATIONS and island.history
            hope = SLOPE_HOPE if island.follows_slope else 1.0
            lead = island.record + hope * island.prospect(total) - best if is_judged else 0.0
            is_young = island.follows_slope and island.turns < SLOPE_GENERATIONS
            trailing = (min(lead, 0) - rise) / (max(span, self._chance) if is_young else span)
            weights.append(
                LEAD_WEIGHT * max(lead, 0) / span + island.curiosity() * math.exp(trailing / TRAILING)
            )
        floors = np.array([LEARNERS_FLOOR, *[ISLAND_FLOOR] * len(islands)])
        return floors + (1 - floors.sum()) * np.array(weights) / sum(weights)

    def _best(self) -> float:
        return max(side.record for side in self.sides)

    def _span(self) -> float:
        starts = [side.history[0][1] for side in self.sides if side.history]
        return (self._best() - min(starts) if starts else 0.0) or 1.0

    def next_side(self, prices: list[float]) -> int:
        """An island plays once it has saved up its price."""
        islands = range(1, len(self.sides))
        spare, richest = max(((self.sides[i].credit - prices[i - 1], i) for i in islands), default=(-1, 0))
        return richest if spare >= 0 else 0

    def charge(self, index: int, cost: float, level: float, length: float = 1.0) -> None:
        """A side has had a turn. The learners' level is a running mean already."""
        earning = min(cost, max(0.0, sum(side.cost for side in self.sides) + cost - HEAD_START))
        for side, share in zip(self.sides, self.shares(), strict=True):
            side.credit += float(share) * earning
        side = self.sides[index]
        side.cost, side.credit, side.turns = side.cost + cost, side.credit - cost, side.turns + 1
        side.price = cost
        side.note(level, length, smoothing=0.5 if index else 0.0)

    def is_near_the_best(self, index: int) -> bool:
        return self.sides[index].record >= self._best() - _NEAR * self._span()

    def state(self) -> dict[str, Any]:
        return {"sides": [asdict(side) for side in self.sides], "chance": self._chance}

    def restore(self, state: dict[str, Any]) -> None:
        self.sides, self._chance = [Side(**each) for each in state["sides"]], state["chance"]

"""Sharing compute among the learners and the islands, by what each may yet add to the best return.

Costs are estimates in milliseconds. No rule here depends on the unit of the returns, or on their offset.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

# The learners always weigh 1, since they leave a plateau only after many updates that show nothing.
# An island gets this weight if it is expected to pass the best score by the whole range of the scores.
LEAD_WEIGHT = 6.5
# The exploration bonus is an island's weight when it ties with the best. It halves after HALVING_COST, and
# falls by a factor of e when the island trails by the share TRAILING of the range.
EXPLORATION_BONUS, HALVING_COST, TRAILING = 0.4, 3000.0, 0.15
# An island whose generations cost this or less keeps its whole bonus.
CHEAP_GENERATION = 160.0
# An island within this share of the range from the best score puts up a candidate for champion.
_NEAR = 0.3
# An island is not judged before this many generations.
FIRST_GENERATIONS = 2
# An island that follows a gradient, as an evolution strategy does, starts slowly and speeds up. So its
# expected gain is multiplied. In its first generations, its gap to the best is measured against so many
# standard deviations of the initial members' returns, if that is more than the range.
GRADIENT_OPTIMISM, GRADIENT_GENERATIONS, CHANCE_DEVIATIONS = 2.0, 5, 8.0
# The learners alone have this much at the start, which is all that an easy task takes.
HEAD_START = 1500.0
LEARNERS_FLOOR, ISLAND_FLOOR = 0.05, 0.005
_HISTORY_STEP = 1.05


def _best_quarter(fitness: np.ndarray) -> np.ndarray:
    sound = np.flatnonzero(np.isfinite(fitness))
    return sound[np.argsort(fitness[sound], kind="stable")][-math.ceil(len(fitness) / 4) :]


def island_score(fitness: np.ndarray) -> float:
    """The mean of the best quarter. Luck sways it less than the best, and bad children less than the mean."""
    return float(fitness[best].mean()) if len(best := _best_quarter(fitness)) else math.nan


def island_length(fitness: np.ndarray, lengths: np.ndarray) -> float:
    """The mean length of the episodes behind that score."""
    return float(lengths[best].mean()) if len(best := _best_quarter(fitness)) else 1.0


@dataclass
class Arm:
    """The learners, or one island. `history` has rows of its cost, its record and that record per step."""

    follows_gradient: bool = False
    cost: float = 0.0
    last_cost: float = 0.0
    credit: float = 0.0
    turns: int = 0
    score: float | None = None
    length: float = 1.0
    record: float = -math.inf
    record_length: float = 1.0
    history: list[list[float]] = field(default_factory=list)

    def note(self, score: float, length: float, smoothing: float) -> None:
        if not math.isfinite(score):
            return
        if self.score is not None:
            score += smoothing * (self.score - score)
            length += smoothing * (self.length - length)
        self.score, self.length = score, length
        if score > self.record:
            self.record, self.record_length = score, length
        if not self.history or self.cost > _HISTORY_STEP * self.history[-1][0]:
            self.history.append([self.cost, self.record, self.record / self.record_length])

    def expected_gain(self, more_cost: float) -> float:
        """Its gain from that much more work, if each doubling of its cost pays what the last one did.

        What came only from longer episodes does not count, since that gain ends at the time limit.
        """
        if not self.history:
            return 0.0
        costs, records, rates = zip(*self.history, strict=True)
        earlier = max(
            np.interp(self.cost / 2, costs, records),
            np.interp(self.cost / 2, costs, rates) * self.record_length,
        )
        return max(self.record - float(earlier), 0) * math.log2(1 + more_cost / self.cost)

    def exploration_bonus(self) -> float:
        return EXPLORATION_BONUS * max(
            HALVING_COST / (HALVING_COST + self.cost),
            CHEAP_GENERATION / max(self.last_cost, CHEAP_GENERATION),
        )


class IslandScheduler:
    """Arm 0 is the learners, and the others are the islands."""

    def __init__(self, follows_gradient: Sequence[bool]) -> None:
        self.arms = [Arm(each) for each in (False, *follows_gradient)]
        self._chance = 0.0

    def note_initial_members(self, fitness: np.ndarray) -> None:
        """Untrained policies show how far apart returns lie by chance."""
        if len(sound := fitness[np.isfinite(fitness)]):
            self._chance = CHANCE_DEVIATIONS * float(sound.std())

    def shares(self) -> np.ndarray:
        (learners, *islands), weights = self.arms, [1.0]
        best, span, total = self._best(), self._span(), sum(arm.cost for arm in self.arms)
        # Exploration can wait while the learners are gaining fast.
        rise = max(learners.record + learners.expected_gain(total) - best, 0) if learners.history else 0.0
        for island in islands:
            is_judged = island.turns >= FIRST_GENERATIONS and island.history
            optimism = GRADIENT_OPTIMISM if island.follows_gradient else 1.0
            lead = island.record + optimism * island.expected_gain(total) - best if is_judged else 0.0
            is_young = island.follows_gradient and island.turns < GRADIENT_GENERATIONS
            trailing = (min(lead, 0) - rise) / (max(span, self._chance) if is_young else span)
            bonus = island.exploration_bonus() * math.exp(trailing / TRAILING)
            weights.append(LEAD_WEIGHT * max(lead, 0) / span + bonus)
        floors = np.array([LEARNERS_FLOOR, *[ISLAND_FLOOR] * len(islands)])
        return floors + (1 - floors.sum()) * np.array(weights) / sum(weights)

    def _best(self) -> float:
        return max(arm.record for arm in self.arms)

    def _span(self) -> float:
        starts = [arm.history[0][1] for arm in self.arms if arm.history]
        return (self._best() - min(starts) if starts else 0.0) or 1.0

    def next_arm(self, costs: list[float]) -> int:
        """An island plays once its credit covers the cost of its next generation."""
        islands = range(1, len(self.arms))
        spare, richest = max(((self.arms[i].credit - costs[i - 1], i) for i in islands), default=(-1, 0))
        return richest if spare >= 0 else 0

    def charge(self, index: int, cost: float, score: float, length: float = 1.0) -> None:
        """An arm has had a turn. The learners' score is a running mean already."""
        earning = min(cost, max(0.0, sum(arm.cost for arm in self.arms) + cost - HEAD_START))
        for arm, share in zip(self.arms, self.shares(), strict=True):
            arm.credit += float(share) * earning
        arm = self.arms[index]
        arm.cost, arm.credit, arm.turns = arm.cost + cost, arm.credit - cost, arm.turns + 1
        arm.last_cost = cost
        arm.note(score, length, smoothing=0.5 if index else 0.0)

    def is_near_the_best(self, index: int) -> bool:
        return self.arms[index].record >= self._best() - _NEAR * self._span()

    def state(self) -> dict[str, Any]:
        return {"arms": [asdict(arm) for arm in self.arms], "chance": self._chance}

    def restore(self, state: dict[str, Any]) -> None:
        self.arms, self._chance = [Arm(**each) for each in state["arms"]], state["chance"]

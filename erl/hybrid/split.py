"""Sharing compute between evolution and gradients.

Costs are estimates in milliseconds, made from counts, so the same run always gets the same split.
"""

import math
from dataclasses import dataclass
from typing import Any

_MOST_ROUNDS = 16
# Evolution's gains come early and soon level off, while learners' come late, so theirs count for more.
_GRADIENT_WEIGHT = 3
_SHARE_STEP = 0.3
# Learners leave a plateau only after many updates that show nothing, so their gain per cost is never
# taken to be less than this share of its mean over the run.
_LASTING_CREDIT = 0.5


@dataclass(frozen=True)
class Plan:
    """A generation: `rounds` of `rollouts` learner episodes, with `intensity` times the full update rate."""

    rounds: int
    rollouts: int
    intensity: float = 1.0


@dataclass(frozen=True)
class Outcome:
    """What a generation showed.

    `evolution_score` is the new fitness of the last generation's winner, which selection has not
    biased. If that winner was a migrant, its lead is not evolution's work.
    """

    evolution_score: float
    winner_was_migrant: bool
    gradient_score: float
    member_frames: int
    rollout_length: float
    evolution_cost: float
    gradient_cost: float


class FixedSplit:
    """One round per generation at the full update rate, as in the papers."""

    def plan(self, rollouts: int, frame_cost: float, update_cost_per_frame: float) -> Plan:
        return Plan(1, rollouts)

    def record(self, outcome: Outcome) -> None:
        """A fixed split learns nothing."""

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """It has no state."""


class AdaptiveSplit(FixedSplit):
    """Gives gradients a share of the compute, from `low` to `high`, by each side's gain per cost.

    A side gains when its smoothed score passes its own record. Gains and costs fade by `memory`
    each generation.
    """

    def __init__(
        self, *, start: float = 0.85, low: float = 0.5, high: float = 0.93, memory: float = 0.75
    ) -> None:
        if not (0 < low <= start <= high < 1 and 0 <= memory < 1):
            raise ValueError(
                "it needs 0 < low <= start <= high < 1 and 0 <= memory < 1, and has "
                f"low={low}, start={start}, high={high} and memory={memory}"
            )
        self._low, self._high, self._memory = low, high, memory
        self.share = start
        self.member_frames, self.rollout_length = 0, 1.0
        # Evolution first, gradients second.
        self.scores: list[float] = []
        self.records: list[float] = []
        self.gradient_gain = self.gradient_cost = 0.0
        self.gains, self.costs = [0.0, 0.0], [0.0, 0.0]

    def plan(self, rollouts: int, frame_cost: float, update_cost_per_frame: float) -> Plan:
        if not self.member_frames:
            return Plan(1, rollouts)
        budget = self.member_frames * frame_cost * self.share / (1 - self.share)
        # The budget pays for rollouts together with their updates, since a learner needs data of its own.
        affordable = budget / (frame_cost + update_cost_per_frame)
        episodes = min(max(round(affordable / self.rollout_length), 1), _MOST_ROUNDS * rollouts)
        rounds, each = max(1, round(episodes / rollouts)), min(rollouts, episodes)
        frames = rounds * each * self.rollout_length + self.member_frames
        return Plan(rounds, each, min(affordable / frames, 1.0))

    def record(self, outcome: Outcome) -> None:
        first = not self.member_frames
        self.member_frames = outcome.member_frames
        if outcome.rollout_length > 0:
            self.rollout_length = outcome.rollout_length
        scores = [outcome.evolution_score, outcome.gradient_score]
        # The first generation has no earlier winner.
        if first or not all(map(math.isfinite, scores)):
            return
        if not self.scores:
            self.scores, self.records = scores, list(scores)
            return
        # The gradient score is a running mean already.
        self.scores = [
            scores[0] if outcome.winner_was_migrant else (self.scores[0] + scores[0]) / 2,
            scores[1],
        ]
        self.gradient_gain += max(0.0, self.scores[1] - self.records[1])
        self.gradient_cost += outcome.gradient_cost
        for side, cost in enumerate((outcome.evolution_cost, outcome.gradient_cost)):
            gain = (
                0.0
                if side == 0 and outcome.winner_was_migrant
                else max(0.0, self.scores[side] - self.records[side])
            )
            self.records[side] = max(self.records[side], self.scores[side])
            self.gains[side] = self._memory * self.gains[side] + gain
            self.costs[side] = self._memory * self.costs[side] + cost
        rates = [gain / max(cost, 1e-9) for gain, cost in zip(self.gains, self.costs, strict=True)]
        lasting = _LASTING_CREDIT * self.gradient_gain / max(self.gradient_cost, 1e-9)
        rates[1] = _GRADIENT_WEIGHT * max(rates[1], lasting)
        if sum(rates) > 0:
            wanted = min(max(rates[1] / sum(rates), self._low), self._high)
            self.share += _SHARE_STEP * (wanted - self.share)

    def state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def restore(self, state: dict[str, Any]) -> None:
        for name in self.state():
            setattr(self, name, state[name])


SPLITS: dict[str, type[FixedSplit]] = {"adaptive": AdaptiveSplit, "fixed": FixedSplit}

"""Deciding who plays next. Costs are estimates in milliseconds, made from counts and never from a clock."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from erl.hybrid.islands import Islands
from erl.hybrid.learners import Learners
from erl.hybrid.members import Members
from erl.hybrid.record import GenerationRecord
from erl.hybrid.sampler import Sampler
from erl.hybrid.split import FixedSplit, Outcome, Plan
from erl.hybrid.step import Step
from erl.settings.config import Config


@dataclass
class Scheduler:
    """The split shares compute between the population and the learners. Islands take turns beside them."""

    config: Config
    sampler: Sampler
    split: FixedSplit
    islands: Islands | None
    members: Members
    learners: Learners

    def cost(self) -> float:
        """Of all training so far."""
        return self.sampler.budget.frames * self.config.frame_cost + self.learners.spent()

    def plan(self, record: GenerationRecord) -> Iterator[Step]:
        """The steps of a generation. Each must be played before the next is asked for.

        The members are spread over the rounds. An island's turn takes the place of rounds of equal cost.
        """
        budget, size, plan = self.sampler.budget, len(record.members), self._rounds()
        record.planned_rounds, record.earlier_update_cost = plan.rounds, self.learners.spent()
        index, position, played = 0, 0.0, 0
        while budget.left and (position < plan.rounds or played < size):
            due = sum(member * plan.rounds // size <= position for member in range(size))
            before = self.cost() + self.learners.owed() if self.islands else 0.0
            yield Step(
                record, index, range(played, due), self.learners.allocate(plan.rollouts), plan.intensity
            )
            index, position, played = index + 1, position + 1, due
            if self.islands:
                cost, frames = self.cost() + self.learners.owed() - before, budget.frames
                yield from self._island_turns(self.islands, record, index, cost)
                position += (budget.frames - frames) * self.config.frame_cost / max(cost, 1e-9)

    def _rounds(self) -> Plan:
        if (per_frame := self.learners.cost_per_frame()) is None:
            return Plan(1, 0)
        return self.split.plan(self.config.rollouts, self.config.frame_cost, per_frame)

    def _island_turns(
        self, islands: Islands, record: GenerationRecord, index: int, round_cost: float
    ) -> Iterator[Step]:
        islands.scheduler.charge(0, round_cost, self.learners.score())
        length = float(np.mean([episode.length for episode in record.episodes]))
        while self.sampler.budget.left and (island := islands.due(length)):
            yield Step(record, index, island=island)

    def record(self, record: GenerationRecord) -> None:
        record.update_cost = self.learners.spent() - record.earlier_update_cost
        if self.islands and record.generation == 1:
            self.islands.scheduler.note_initial_members(record.fitness)
        if not self.learners.portfolio or (evolution_score := self.members.fresh_score(record)) is None:
            return
        lengths = [episode.length for episodes in record.rollouts.values() for episode in episodes]
        self.split.record(
            Outcome(
                evolution_score=evolution_score,
                winner_was_migrant=self.sampler.counters.winner_was_migrant,
                gradient_score=self.learners.score(),
                member_frames=record.member_frames,
                rollout_length=float(np.mean(lengths)) if lengths else 0.0,
                evolution_cost=record.member_frames * self.config.frame_cost,
                gradient_cost=record.gradient_cost(self.config.frame_cost),
            )
        )

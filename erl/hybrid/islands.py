"""Native islands: populations that take no migrants, so that they cannot follow the learners into a trap."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from erl.champion.racing import Candidate
from erl.hybrid.contest import Contest, island_length, island_level
from erl.hybrid.record import GenerationRecord
from erl.rollout.jobs import Episode, Job
from erl.seeds import Seeds
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from populations.population import Population, Surroundings, rank

# More would flood replay with near copies of one policy.
_MOST_LESSONS = 2


@dataclass(eq=False)
class Island:
    """Its population has a normaliser of its own. `frames` is what its last generation took."""

    name: str
    population: Population
    seeds: Seeds
    generation: int = 0
    frames: int = 0

    @property
    def scaling(self) -> Scaling:
        assert self.population.normaliser
        return self.population.normaliser.scaling

    def jobs(self, episodes_each: int, step_cap: int) -> list[Job]:
        """Members share their start seeds, and each has its own noise."""
        members = zip(self.population.members, self.population.actors(self.scaling), strict=True)
        return [
            Job(
                f"member {member.number} of the {self.name}",
                actor,
                self.seeds.episode("fitness", self.generation, episode),
                step_cap,
                noise_seed=self.seeds.key("fitness", self.generation, episode, index),
                record=True,
            )
            for index, (member, actor) in enumerate(members)
            for episode in range(episodes_each)
        ]

    def best(self) -> Actor:
        """Without a favourite, the first member is the last winner."""
        return self.population.favourite_actor(self.scaling) or self.population.actors(self.scaling)[0]

    def advance(self, record: GenerationRecord, frames: int) -> None:
        played = self.scaling
        self.population.observe([each.steps.observations for each in record.episodes if each.steps])
        self.generation, self.frames = record.generation, record.member_frames
        rng = self.seeds.rng("breeding", record.generation)
        self.population.advance(
            record.scores(frames, None), rng, Surroundings(played=played, coming=self.scaling)
        )


class Islands:
    """The islands, and their contest with the learners. Costs are estimated milliseconds."""

    def __init__(self, islands: Sequence[Island], frame_cost: float, fitness_episodes: int) -> None:
        self.all, self.contest = (
            islands,
            Contest([not each.population.breeder.keeps_winner for each in islands]),
        )
        self._frame_cost, self._fitness_episodes = frame_cost, fitness_episodes

    def due(self, episode_length: float) -> Island | None:
        """`episode_length` prices an island that has not played yet."""
        frames = [
            each.frames or episode_length * len(each.population.members) * self._fitness_episodes
            for each in self.all
        ]
        side = self.contest.next_side([each * self._frame_cost for each in frames])
        return self.all[side - 1] if side else None

    def settle(self, island: Island, results: Sequence[tuple[Episode, bool]], frames: int) -> None:
        """Take in an island's generation. One that the frame limit cut short changes nothing in it."""
        record = GenerationRecord(island.generation + 1, island.population.members)
        record.add(results, np.arange(len(record.members)).repeat(self._fitness_episodes).tolist(), [])
        fitness = record.settle_fitness(self._fitness_episodes)
        side, cost = 1 + self.all.index(island), record.member_frames * self._frame_cost
        if not record.all_scored:
            self.contest.charge(side, cost, math.nan)
            return
        lengths = np.array([[each.length for each in record.scored[index]] for index in range(len(fitness))])
        self.contest.charge(side, cost, island_level(fitness), island_length(fitness, lengths))
        island.advance(record, frames)

    def lessons(self, episodes: Sequence[Episode]) -> list[Episode]:
        """The best of an island's episodes, if they beat all that the learners have reached."""
        best = [
            episodes[index] for index in rank(np.array([each.total for each in episodes]))[:_MOST_LESSONS]
        ]
        return [each for each in best if each.total > self.contest.sides[0].record]

    def candidates(self) -> Iterator[Candidate]:
        for side, island in enumerate(self.all, 1):
            if island.generation and self.contest.is_near_the_best(side):
                actor, level = island.best(), self.contest.sides[side].level
                yield Candidate(
                    island.name, island.name, actor.greedy(), actor, -np.inf if level is None else level
                )

    def state(self) -> dict[str, Any]:
        islands = [
            {"population": each.population.state(), "generation": each.generation, "frames": each.frames}
            for each in self.all
        ]
        return {"islands": islands, "contest": self.contest.state()}

    def restore(self, state: dict[str, Any]) -> None:
        for island, saved in zip(self.all, state["islands"], strict=True):
            island.population.restore(saved["population"])
            island.generation, island.frames = saved["generation"], saved["frames"]
        self.contest.restore(state["contest"])

"""Islands: populations that take no migrants, so they cannot follow the learners into a local optimum."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from erl.champion.racing import Candidate
from erl.hybrid.island_scheduler import IslandScheduler, island_length, island_score
from erl.hybrid.record import GenerationRecord, Result
from erl.rollout.jobs import Episode, Job
from erl.seeds import Seeds
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from populations.population import BreedingInputs, Population, rank

# More would flood replay with near copies of one policy.
_MOST_SHARED_EPISODES = 2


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
            record.scores(frames, None), rng, BreedingInputs(old_scaling=played, new_scaling=self.scaling)
        )


class Islands:
    """The islands, and the scheduler that gives them their turns. Costs are estimated milliseconds."""

    def __init__(self, islands: Sequence[Island], frame_cost: float, fitness_episodes: int) -> None:
        self.all = islands
        self.scheduler = IslandScheduler([not each.population.breeder.keeps_winner for each in islands])
        self._frame_cost, self._fitness_episodes = frame_cost, fitness_episodes

    def due(self, episode_length: float) -> Island | None:
        """`episode_length` gives the cost of an island that has not played yet."""
        frames = [
            each.frames or episode_length * len(each.population.members) * self._fitness_episodes
            for each in self.all
        ]
        arm = self.scheduler.next_arm([each * self._frame_cost for each in frames])
        return self.all[arm - 1] if arm else None

    def record(self, island: Island, results: Sequence[Result], frames: int) -> None:
        """Take in an island's generation. One that the frame limit cut short changes nothing in it."""
        record = GenerationRecord(island.generation + 1, island.population.members)
        record.add_members(range(len(record.members)), self._fitness_episodes, results)
        fitness = record.compute_fitness(self._fitness_episodes)
        arm, cost = 1 + self.all.index(island), record.member_frames * self._frame_cost
        if not record.all_scored:
            self.scheduler.charge(arm, cost, math.nan)
            return
        lengths = np.array([[each.length for each in record.scored[index]] for index in range(len(fitness))])
        self.scheduler.charge(arm, cost, island_score(fitness), island_length(fitness, lengths))
        island.advance(record, frames)

    def shared_episodes(self, episodes: Sequence[Episode]) -> list[Episode]:
        """The best of an island's episodes, if they beat all that the learners have reached."""
        ranking = rank(np.array([each.total for each in episodes]))
        best = [episodes[index] for index in ranking[:_MOST_SHARED_EPISODES]]
        return [each for each in best if each.total > self.scheduler.arms[0].record]

    def candidates(self) -> Iterator[Candidate]:
        for arm, island in enumerate(self.all, 1):
            if island.generation and self.scheduler.is_near_the_best(arm):
                actor, score = island.best(), self.scheduler.arms[arm].score
                yield Candidate(
                    island.name, island.name, actor.greedy(), actor, -np.inf if score is None else score
                )

    def state(self) -> dict[str, Any]:
        islands = [
            {"population": each.population.state(), "generation": each.generation, "frames": each.frames}
            for each in self.all
        ]
        return {"islands": islands, "scheduler": self.scheduler.state()}

    def restore(self, state: dict[str, Any]) -> None:
        for island, saved in zip(self.all, state["islands"], strict=True):
            island.population.restore(saved["population"])
            island.generation, island.frames = saved["generation"], saved["frames"]
        self.scheduler.restore(state["scheduler"])

"""Evolution's role in a generation: the members play for their fitness, and are then replaced."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from erl.champion.racing import Candidate
from erl.hybrid.behaviour import Behaviour
from erl.hybrid.islands import Islands
from erl.hybrid.record import GenerationRecord, Result
from erl.hybrid.sampler import Sampler
from erl.hybrid.step import Step
from erl.rollout.jobs import Episode, Job
from erl.settings.config import Config
from populations.context import Critic
from populations.networks.normaliser import Normaliser, Scaling
from populations.population import BreedingInputs, Population, rank
from populations.species import NETWORK

_CONTEXT_STATES = 256


@dataclass
class Members:
    """The members of the population and of the islands. A run may have neither."""

    config: Config
    sampler: Sampler
    normaliser: Normaliser
    population: Population | None
    islands: Islands | None
    behaviour: Behaviour | None
    operators_want_context: bool

    def new_record(self, generation: int) -> GenerationRecord:
        if (population := self.population) is None:
            return GenerationRecord(generation)
        return GenerationRecord(
            generation,
            population.members,
            population.actors(self.normaliser.scaling),
            diversity=population.diversity(),
            favourite=population.favourite_actor(self.normaliser.scaling),
            takeover=population.takeover(),
            boltzmann_share=population.boltzmann_share(),
        )

    def jobs(self, step: Step) -> list[Job]:
        if step.island:
            return step.island.jobs(self.config.fitness_episodes, self.sampler.cap.steps)
        record = step.record
        return [
            self.sampler.job(
                f"member {record.members[member].number}",
                record.actors[member],
                ("fitness", record.generation, episode),
                member,
            )
            for member in step.members
            for episode in range(self.config.fitness_episodes)
        ]

    def record(self, step: Step, results: list[Result]) -> list[Episode]:
        """Returns the episodes that are shared with the learners."""
        episodes = [each.episode for each in results]
        if step.island and self.islands:
            shared, frames = self.islands.shared_episodes(episodes), step.record.island_frames
            self.islands.record(step.island, results, self.sampler.budget.frames)
            frames[step.island.name] = frames.get(step.island.name, 0) + sum(each.length for each in episodes)
            return shared
        step.record.add_members(step.members, self.config.fitness_episodes, results)
        return episodes

    def fresh_score(self, record: GenerationRecord) -> float | None:
        """The new fitness of the last generation's winner, if this generation was scored whole."""
        return (
            self.population.current_score(record.fitness) if self.population and record.all_scored else None
        )

    def candidates(self, record: GenerationRecord, wants_portable: bool) -> Iterator[Candidate]:
        if record.favourite:
            best = max(record.fitness[np.isfinite(record.fitness)], default=np.nan)
            yield Candidate("the strategy's favourite", "favourite", record.favourite, record.favourite, best)
        ranking = rank(record.fitness).tolist()
        chosen = ranking[:1]
        if not record.all_scored:
            chosen.append(0)  # the last winner stands in for the members that the limit cut off
        if wants_portable:
            chosen += [index for index in ranking if record.members[index].species == NETWORK][:1]
        yield from map(record.candidate, dict.fromkeys(chosen))
        if self.islands:
            yield from self.islands.candidates()

    def evolve(
        self, record: GenerationRecord, migrants: Mapping[str, np.ndarray], critic: Critic | None
    ) -> None:
        """Breed the next generation. One that the frame limit cut short is only shown to the breeder."""
        if self.population is None or not record.scored:
            return
        population, played = self.population, record.actors[0].scaling
        scores = record.scores(self.sampler.budget.frames, self.behaviour)
        if not record.all_scored:
            population.conclude(scores, BreedingInputs(old_scaling=played))
            return
        if population.normaliser:
            episodes = [episode for own in record.scored.values() for episode in own]
            population.observe([episode.steps.observations for episode in episodes if episode.steps])
        coming, wants_context = population.scaling(self.normaliser.scaling), self.operators_want_context
        inputs = BreedingInputs(
            migrants if population.breeder.takes_migrants else {},
            self._recent_states(record, coming) if wants_context else np.zeros(0),
            # A critic reads states in the learners' scaling, so it cannot serve another.
            critic if wants_context and not population.normaliser else None,
            played,
            coming,
        )
        rng = self.sampler.seeds.rng("breeding", record.generation)
        record.turnover = population.advance(scores, rng, inputs)
        self._count_migrants(record, record.turnover.fates)

    def _count_migrants(self, record: GenerationRecord, fates: list[str]) -> None:
        counters = self.sampler.counters
        counters.winner_was_migrant = record.members[rank(record.fitness)[0]].origin == "migrant"
        for member, fate in zip(record.members, fates, strict=True):
            if member.origin == "migrant":
                counters.migrant_fates[fate] += 1

    def _recent_states(self, record: GenerationRecord, scaling: Scaling) -> np.ndarray:
        seen = [episode.steps.observations for episode in record.episodes if episode.steps]
        states = np.concatenate(seen or [scaling.shift[None]])
        rng = self.sampler.seeds.rng("context", record.generation)
        return scaling(states[rng.integers(len(states), size=_CONTEXT_STATES)])

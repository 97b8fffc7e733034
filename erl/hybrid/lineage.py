"""A lineage: members that are bred among themselves. Their generation may be played in several steps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from erl.champion.racing import Candidate
from erl.hybrid.behaviour import Behaviour
from erl.hybrid.novelty import Novelty
from erl.hybrid.record import ScoredGeneration
from erl.hybrid.scoring import Scoring
from erl.rollout.jobs import Episode, Job, by_agent, episode_from_tree, episode_tree
from erl.seeds import Seeds
from populations.context import Critic
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from populations.population import BreedingInputs, Population
from populations.species import NETWORK

# The lineage that takes migrants, and the part of the population that is protected from them.
OPEN, PROTECTED = "population", "protected"
_CONTEXT_STATES = 256


@dataclass(eq=False)
class Lineage:
    """All but the open one have a normaliser of their own, so the learners cannot change what they do."""

    name: str
    population: Population
    seeds: Seeds
    episodes_each: int
    behaviour: Behaviour | None = None
    needs_states: bool = False
    scoring: Scoring = field(default_factory=Scoring)
    generation: int = 0
    """How many of its generations are finished."""
    summary: dict[str, float | None] = field(default_factory=dict)
    """The figures of the last of those."""
    episodes: list[Episode] = field(default_factory=list)
    """Those of the generation under way, in the order of the members."""
    allowance: float = 0.0
    """How many more of its frames may enter replay, if the learners get only a selection."""
    novelty: Novelty | None = None
    _actors: list[Actor] = field(default_factory=list)

    @property
    def is_island(self) -> bool:
        return self.name not in (OPEN, PROTECTED)

    @property
    def waiting(self) -> int:
        """The members that have yet to play in this generation."""
        return len(self.population.members) - len(self.episodes) // self.episodes_each

    @property
    def score(self) -> float:
        return math.nan if (score := self.summary.get("score")) is None else score

    def jobs(self, count: int, shared: Scaling, step_cap: int) -> list[Job]:
        """For the next `count` members. They share start seeds and scaling, and each has its own noise."""
        if not count:
            return []
        self._actors = self._actors or self.population.actors(shared)
        members, first = self.population.members, len(self.episodes) // self.episodes_each
        starts = [("fitness", self.generation + 1, episode) for episode in range(self.episodes_each)]
        seeds = [(self.seeds.episode(*start), self.seeds.key(*start, 0)) for start in starts]
        return [
            Job(
                self._label(members[index].number),
                self._actors[index],
                seed,
                step_cap,
                noise_seed=noise + index,
                record=True,
            )
            for index in range(first, first + count)
            for seed, noise in seeds
        ]

    def _label(self, number: int) -> str:
        return f"member {number}" if self.name == OPEN else f"member {number} of the lineage {self.name}"

    def record(self, episodes: Sequence[Episode]) -> None:
        self.episodes += episodes
        if self.novelty:
            self.novelty.record(episodes)
        self.population.observe([each.steps.observations for each in by_agent(episodes) if each.steps])

    def by_member(self) -> list[list[Episode]]:
        """The episodes of each member that has played all of its own."""
        size = self.episodes_each
        return [self.episodes[end - size : end] for end in range(size, len(self.episodes) + 1, size)]

    def _scored(self) -> ScoredGeneration:
        population = self.population
        scored = ScoredGeneration(
            self.name, self.generation + 1, population.members, self._actors, self.by_member(), self.scoring
        )
        self.summary = scored.summary()
        if not self.is_island:
            self.summary |= {
                "diversity": population.diversity(),
                "takeover": population.takeover(),
                "boltzmann_share": population.boltzmann_share(),
            }
        return scored

    def evolve(
        self,
        frames: int,
        shared: Scaling,
        migrants: Mapping[str, np.ndarray],
        critic: Critic | None,
        recent: Sequence[Episode],
    ) -> ScoredGeneration:
        """Replace the members, all of which have played. Operators see states from the `recent` episodes."""
        scored, scaling = self._scored(), self.population.scaling(shared)
        inputs = BreedingInputs(migrants, old_scaling=self._actors[0].scaling, new_scaling=scaling)
        if self.needs_states:
            states = self._sample_states(recent, scaling)
            inputs = replace(inputs, states=states, critic=critic and _in_scaling(critic, scaling, shared))
        rng = self.seeds.rng("breeding", scored.number)
        scores = scored.scores(frames, self.behaviour)
        if self.novelty:
            scores = self.novelty.with_tie_broken(scores)
        scored.outcome = self.population.advance(scores, rng, inputs)
        self.summary["selection_intensity"] = scored.outcome.intensity
        self.generation, self.episodes, self._actors = scored.number, [], []
        return scored

    def conclude(self, frames: int) -> ScoredGeneration:
        """A generation that the frame limit cut short is only shown to the breeder."""
        scored = self._scored()
        if scored.episodes:
            inputs = BreedingInputs(old_scaling=self._actors[0].scaling)
            self.population.conclude(scored.scores(frames, self.behaviour), inputs)
        return scored

    @property
    def has_begun(self) -> bool:
        return bool(self._actors)

    def _sample_states(self, episodes: Sequence[Episode], scaling: Scaling) -> np.ndarray:
        seen = [episode.steps.observations for episode in by_agent(episodes) if episode.steps]
        states = np.concatenate(seen or [scaling.shift[None]])
        rng = self.seeds.rng("context", self.generation + 1)
        return scaling(states[rng.integers(len(states), size=_CONTEXT_STATES)])

    def candidates(
        self, scored: ScoredGeneration | None, shared: Scaling, wants_portable: bool
    ) -> Iterator[Candidate]:
        """`scored` is its latest generation, if that ended since the last row of the logs."""
        has_scores = self.generation or scored  # a breeder need not have a favourite before that
        if has_scores and (favourite := self.population.favourite_actor(shared)):
            origin = self.name if self.is_island else "favourite"
            yield Candidate(
                f"the favourite of the lineage {self.name}", origin, favourite, favourite, self.score
            )
            if self.is_island:
                return
        scored = scored or self.unscored(shared)
        ranking = scored.ranking()
        # The first member is the last whole generation's winner. It stands in for those that have not played.
        chosen = ranking[:1] if scored.outcome else [ranking[0], 0]
        if wants_portable:
            chosen += [index for index in ranking if scored.members[index].species == NETWORK][:1]
        yield from (self.candidate(scored, index) for index in dict.fromkeys(chosen))

    def unscored(self, shared: Scaling) -> ScoredGeneration:
        """The present members. The first is the last generation's winner, and has that one's score."""
        actors = self._actors or self.population.actors(shared)
        scored = ScoredGeneration(self.name, self.generation + 1, self.population.members, actors, [])
        scored.fitness[0] = self.score
        return scored

    def candidate(self, scored: ScoredGeneration, index: int) -> Candidate:
        member, actor = scored.members[index], scored.actors[index]
        origin = f"{member.species} from {member.ancestor}" if member.ancestor else member.species
        origin = self.name if self.is_island else origin
        return Candidate(self._label(member.number), origin, actor.greedy(), actor, scored.fitness[index])

    def state(self) -> dict[str, Any]:
        # Only a measure of behaviour reads an episode's steps again.
        episodes = self.episodes if self.behaviour else [replace(each, steps=None) for each in self.episodes]
        return {
            "population": self.population.state(),
            "generation": self.generation,
            "summary": self.summary,
            "allowance": self.allowance,
            "novelty": self.novelty and self.novelty.state(),
            "episodes": [episode_tree(each) for each in episodes],
            "scaling": vars(self._actors[0].scaling) if self._actors else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.population.restore(state["population"])
        self.generation, self.summary, self.allowance = (
            state["generation"],
            state["summary"],
            state["allowance"],
        )
        self.episodes, self._actors = [episode_from_tree(each) for each in state["episodes"]], []
        if self.novelty and state["novelty"]:
            self.novelty.restore(state["novelty"])
        if state["scaling"]:
            scaling = Scaling(**state["scaling"])
            self._actors = [replace(each, scaling=scaling) for each in self.population.actors(scaling)]


def _in_scaling(critic: Critic, own: Scaling, learners: Scaling) -> Critic:
    """A critic reads states in the learners' scaling, and operators have them in the lineage's own."""
    if own is learners:
        return critic
    unit = np.divide(1, own.scale, out=np.zeros_like(own.scale), where=own.scale != 0)
    return lambda states, actions: critic(learners(states * unit + own.shift), actions)

"""What happened in one generation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from erl.champion.racing import Candidate
from erl.hybrid.behaviour import Behaviour
from erl.hybrid.evaluator import Evaluation
from erl.rollout.jobs import Episode, Job
from populations.context import Scores
from populations.networks.acting import Actor
from populations.population import Member, SelectionOutcome


class Result(NamedTuple):
    """`is_whole` is false if the frame limit cut the episode short."""

    job: Job
    episode: Episode
    is_whole: bool


@dataclass
class Counters:
    """What a run counts over all its generations."""

    generation: int = 0
    faults: int = 0
    faulty_generations: int = 0
    winner_was_migrant: bool = False
    migrant_fates: dict[str, int] = field(default_factory=lambda: {"elite": 0, "selected": 0, "discarded": 0})


@dataclass
class GenerationRecord:
    """`episodes` has all that were played; `scored` and `rollouts` only those that the limit left whole.

    An island's episodes are in none of them.
    """

    generation: int
    members: Sequence[Member] = ()
    actors: Sequence[Actor] = ()
    diversity: float | None = None
    takeover: float | None = None
    favourite: Actor | None = None
    boltzmann_share: float | None = None
    episodes: list[Episode] = field(default_factory=list)
    scored: dict[int, list[Episode]] = field(default_factory=dict)
    rollouts: dict[int, list[Episode]] = field(default_factory=dict)
    capped_job: Job | None = None
    """A job whose episode reached the step cap."""
    member_frames: int = 0
    island_frames: dict[str, int] = field(default_factory=dict)
    fitness: np.ndarray = field(default_factory=lambda: np.zeros(0))
    all_scored: bool = False
    measurements: dict[int, dict[str, float]] = field(default_factory=dict)
    diverged: list[int] = field(default_factory=list)
    planned_rounds: int = 1
    earlier_update_cost: float = 0.0
    update_cost: float = 0.0
    evaluation: Evaluation | None = None
    turnover: SelectionOutcome | None = None

    def add_members(self, members: range, episodes_each: int, results: Sequence[Result]) -> None:
        self._add(self.scored, [member for member in members for _ in range(episodes_each)], results)
        self.member_frames += sum(each.episode.length for each in results)

    def add_rollouts(self, learners: Sequence[int], results: Sequence[Result]) -> None:
        self._add(self.rollouts, learners, results)

    def _add(
        self, whole: dict[int, list[Episode]], players: Sequence[int], results: Sequence[Result]
    ) -> None:
        for player, (job, episode, is_whole) in zip(players, results, strict=False):
            self.episodes.append(episode)
            if is_whole:
                whole.setdefault(player, []).append(episode)
                self.capped_job = job if episode.capped else self.capped_job

    def compute_fitness(self, episodes_each: int) -> np.ndarray:
        """Mean returns. A member with a faulty or an unplayed episode gets NaN, which ranks last."""
        self.scored = {index: played for index, played in self.scored.items() if len(played) == episodes_each}
        self.all_scored = len(self.scored) == len(self.members)
        self.fitness = np.full(len(self.members), np.nan)
        for index, played in self.scored.items():
            self.fitness[index] = sum(episode.total for episode in played) / episodes_each
        return self.fitness

    def scores(self, frames: int, behaviour: Behaviour | None) -> Scores:
        """A member that the limit cut off counts as faulty."""
        unplayed = [Episode(np.nan, 0, fault="unplayed")] * max(map(len, self.scored.values()))
        played = [self.scored.get(index, unplayed) for index in range(len(self.members))]
        names = dict.fromkeys(name for episodes in played for each in episodes for name in each.info)
        return Scores(
            self.fitness,
            self.generation,
            frames,
            returns=np.array([[each.total for each in episodes] for episodes in played]),
            lengths=np.array([[each.length for each in episodes] for episodes in played]),
            behaviour=behaviour.of(played) if behaviour else None,
            behaviour_range=behaviour.known_range if behaviour else None,
            info={
                name: np.mean([[each.info.get(name, np.nan) for each in episodes] for episodes in played], 1)
                for name in names
            },
        )

    def candidate(self, index: int) -> Candidate:
        member, actor = self.members[index], self.actors[index]
        origin = f"{member.species} from {member.ancestor}" if member.ancestor else member.species
        return Candidate(f"member {member.number}", origin, actor.greedy(), actor, self.fitness[index])

    def gradient_cost(self, frame_cost: float) -> float:
        learner_frames = sum(episode.length for episode in self.episodes) - self.member_frames
        return learner_frames * frame_cost + self.update_cost

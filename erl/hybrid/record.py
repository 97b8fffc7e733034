"""What happened in one generation of the run, which is one row of its logs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from erl.hybrid.behaviour import Behaviour
from erl.hybrid.evaluation.evaluator import Evaluation
from erl.hybrid.scoring import Scoring
from erl.rollout.jobs import Episode, Job
from populations.constraints import penalised
from populations.context import Scores
from populations.networks.acting import Actor
from populations.population import Member, SelectionOutcome, rank


class Result(NamedTuple):
    """`is_whole` is false if the frame limit cut the episode short, or if it was a short rollout."""

    job: Job
    episode: Episode
    is_whole: bool


@dataclass
class Counters:
    """What a run counts over all its generations."""

    generation: int = 0
    steps: int = 0
    faults: int = 0
    faulty_generations: int = 0
    operator_frames: int = 0
    """Played by children of the selection, crossover and mutation operators."""
    migrant_fates: dict[str, int] = field(default_factory=lambda: {"elite": 0, "selected": 0, "discarded": 0})


@dataclass
class ScoredGeneration:
    """One lineage's generation. `episodes` has those of each member that the frame limit let play."""

    lineage: str
    number: int
    members: Sequence[Member]
    actors: Sequence[Actor]
    episodes: list[list[Episode]]
    scoring: Scoring = field(default_factory=Scoring)
    outcome: SelectionOutcome | None = None

    def __post_init__(self) -> None:
        # A member with a faulty or an unplayed episode gets NaN, which ranks last.
        self.fitness = np.full(len(self.members), np.nan)
        self.lengths = np.array([[each.length for each in played] for played in self.episodes], int)
        self.returns = np.array([[each.total for each in played] for played in self.episodes], float)
        if self.episodes:
            self.fitness[: len(self.episodes)] = self.returns.mean(axis=1)
        self.violation = self.scoring.violations(self.fitness, self.episodes)

    def ranking(self) -> list[int]:
        return list(rank(penalised(self.fitness, self.violation)).tolist())

    def summary(self) -> dict[str, float | None]:
        """The score is the mean of the best quarter, which luck sways less than the best."""
        if not (is_sound := np.isfinite(self.fitness)).any():
            return {}
        best = self.ranking()[: min(math.ceil(len(self.fitness) / 4), is_sound.sum())]
        score = self.scoring.score_of_members(self.fitness[best].mean(), [self.episodes[i] for i in best])
        return {
            "fitness_best": float(self.fitness[best[0]]),
            "fitness_mean": float(self.fitness[is_sound].mean()),
            "score": float(score),
            "score_length": float(self.lengths[best].mean()),
        }

    def scores(self, frames: int, behaviour: Behaviour | None) -> Scores:
        """A member that the limit cut off counts as faulty."""
        missing, each_has = len(self.members) - len(self.episodes), len(self.episodes[0])
        played = self.episodes + [[Episode(np.nan, 0, fault="unplayed")] * each_has] * missing
        names = dict.fromkeys(name for episodes in played for each in episodes for name in each.info)
        return Scores(
            self.fitness,
            self.number,
            frames,
            returns=np.vstack([self.returns, np.full((missing, each_has), np.nan)]),
            lengths=np.vstack([self.lengths, np.zeros((missing, each_has), int)]),
            behaviour=behaviour.of(played) if behaviour else None,
            behaviour_range=behaviour.known_range if behaviour else None,
            info={
                name: np.mean([[each.info.get(name, np.nan) for each in episodes] for episodes in played], 1)
                for name in names
            },
            violation=self.violation,
        )


@dataclass
class GenerationRecord:
    """`episodes` has all that were played, and `rollouts` each learner's whole ones."""

    generation: int
    episodes: list[Episode] = field(default_factory=list)
    rollouts: dict[int, list[Episode]] = field(default_factory=dict)
    scored: list[ScoredGeneration] = field(default_factory=list)
    """The lineages' own generations that ended in this one."""
    measurements: dict[int, dict[str, float]] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)
    """Estimated milliseconds, for the learners and for each lineage."""
    evaluation: Evaluation | None = None

    def latest(self, lineage: str) -> ScoredGeneration | None:
        return next((each for each in reversed(self.scored) if each.lineage == lineage), None)

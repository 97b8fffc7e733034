"""Evolving plain vectors on a function. A frame is one row that the function scores for selection."""

import math
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from erl.errors import NothingFeasible, RunError
from erl.functions.best import Best, Candidate
from erl.functions.champion import Champion
from erl.functions.objective import Objective
from erl.functions.scorer import Scorer
from erl.loop import Loop, OnSteps, Row, Stopping, cell
from erl.policies.archive import ArchiveWriter
from erl.seeds import Seeds
from erl.settings.config import Config
from populations.breeding import Member
from populations.context import Scores
from populations.population import Population
from trackers.columns import Columns

_MEMBER_COLUMNS = "generation frames member origin parents fitness fate"
_PROGRESS_COLUMNS = (
    "generation frames seconds frames_per_second fitness_best fitness_mean diversity takeover "
    "selection_intensity faults evaluation_frames test_return test_std champion_origin"
)
# A strategy with few children has so many generations that its logs hold only the first so many, every so
# many after that, and those with an evaluation.
_LOG_PERIOD, _FEW_CHILDREN = 100, 10
_SECONDS_BEFORE_STOP = 2.0
_SECONDS_BETWEEN_SAVES, _TRAINING_PER_SAVE = 1.0, 50


class FunctionLoop(Loop):
    def __init__(
        self, config: Config, objective: Objective, population: Population, scorer: Scorer, champion: Champion
    ) -> None:
        self.config, self.spaces = config, {}
        self._name, self._population, self._scorer, self._champion = (
            objective.name,
            population,
            scorer,
            champion,
        )
        has_constraints = "violation" in objective.widths
        self.columns = {
            "population": [*_MEMBER_COLUMNS.split(), *["violation"] * has_constraints],
            "improvements": ["generation", "frames", "fitness"],
            "progress": [
                *_PROGRESS_COLUMNS.split(),
                *["violation", "feasible_share"] * has_constraints,
                *(scorer.pareto.columns if scorer.pareto else ()),
                *population.breeder.columns,
            ],
        }
        self._seeds, self._archive = Seeds(config.seed), ArchiveWriter(population.breeder)
        self._streams = self._new_streams()
        children = population.breeder.offspring_count or _FEW_CHILDREN
        self._logs_all = children >= _FEW_CHILDREN
        self._stopping: Stopping | None = None
        self._row: Row = {}
        self._saved: Best | None = None
        self._next_save = 0.0

    @property
    def frames(self) -> int:
        return self._scorer.counters.frames

    @property
    def generations(self) -> int:
        return self._scorer.counters.generation

    @property
    def is_in_outage(self) -> bool:
        return self._scorer.counters.faulty_generations > 0

    def opened(
        self, folder: Path, stopping: Stopping, on_steps: OnSteps | None
    ) -> AbstractContextManager[None]:
        self._stopping = stopping
        return nullcontext()

    def generation(self) -> dict[str, Any] | None:
        """Any generations that are not logged, and then one that is."""
        population, scorer, start = self._population, self._scorer, time.monotonic()
        noise, rng = self._streams
        while True:
            members, genomes = population.members, population.genomes
            scores, scored = scorer.score(genomes, members, noise)
            self._champion.consider(scores.feasible_fitness, genomes, members)
            if self._is_logged():
                break
            scorer.keep(scores, population.advance(scores, rng, is_logged=False).survivors)
            if self._stopping and self._stopping.due and time.monotonic() - start > _SECONDS_BEFORE_STOP:
                return None

        self._row = {"diversity": population.diversity(), "takeover": population.takeover()} | _summary(
            scores, scored
        )
        is_complete, is_last = scored == len(members), self.frames == self.config.frames
        # What a strategy learns from part of a generation may mislead it.
        earlier = [] if is_complete else [*self._favourite(), Candidate(genomes[0], members[0].origin)]
        outcome = population.advance(scores, rng)
        scorer.keep(scores, outcome.survivors)
        self._row |= {
            "selection_intensity": outcome.intensity if is_complete else None,
            **population.breeder.log(),
        }
        if is_last or self._champion.is_due():
            self._evaluate(earlier, is_last)
        improvements, scorer.improvements = scorer.improvements, []
        return {
            "population": self._member_rows(
                members, scores, outcome.fates if is_complete else [None] * len(members)
            ),
            "improvements": improvements,
            "progress": [self._progress_row()],
        }

    def _is_logged(self) -> bool:
        if self._logs_all or self.generations < _LOG_PERIOD or self.generations % _LOG_PERIOD == 0:
            return True
        return self.frames == self.config.frames or self._champion.is_due()

    def _new_streams(self, spawned: Sequence[int] = (0, 0)) -> list[np.random.Generator]:
        """For the function's noise, and for breeding. Making them for each generation would be slow."""
        keys = (self._seeds.key(purpose) for purpose in ("fitness", "breeding"))
        seeds = (
            np.random.SeedSequence(key, n_children_spawned=n) for key, n in zip(keys, spawned, strict=True)
        )
        return [np.random.default_rng(each) for each in seeds]

    def _favourite(self) -> list[Candidate]:
        vector = self._population.favourite() if self._scorer.is_noisy else None
        return [] if vector is None else [Candidate(vector, "favourite")]

    def _evaluate(self, others: list[Candidate], is_last: bool) -> None:
        self._champion.update([*others, *self._favourite()], is_last)
        if best := self._champion.best:
            self._row |= {name: best.info[name] for name in ("test_return", "test_std")}
            self._row["champion_origin"] = best.info["origin"]
            if self._scorer.pareto:
                self._row |= (front := self._scorer.pareto.row())
                best.info.update(front)
        elif is_last:
            raise self._without_a_score()

    def _without_a_score(self) -> RunError:
        if violation := self._scorer.counters.least_violation:
            return NothingFeasible(
                f"The objective {self._name} had no feasible vector in {self.frames:,} evaluations; the "
                f"least violation was {violation:.3g}. Resume with more --frames, or loosen its constraints.",
                violation,
            )
        return RunError(
            f"The run has no score after {self.frames:,} evaluations, because the objective {self._name} "
            "gave NaN or infinity. If that is a fault, fix it and resume. If it marks what is infeasible, "
            "resume with more --frames, or return the violation too, which steers the search."
        )

    def score(self) -> Row | None:
        if "test_return" in self._row:
            return None
        self._evaluate([], is_last=True)
        return self._progress_row()

    def _progress_row(self) -> Row:
        counters = self._scorer.counters
        row = self._row | vars(counters) | {"violation": counters.least_violation}
        return {name: cell(row.get(name)) for name in self.columns["progress"]}

    def _member_rows(self, members: list[Member], scores: Scores, fates: list[Any]) -> Columns:
        columns: dict[str, list[Any]] = {
            "member": [each.number for each in members],
            "origin": [each.origin for each in members],
            "parents": [_joined(each.parents) for each in members],
            "fitness": _cells(scores.fitness),
            "fate": fates,
        }
        if scores.violation is not None:
            columns["violation"] = _cells(scores.violation)
        return Columns({"generation": self.generations, "frames": self.frames}, columns)

    def save(self, folder: Path, is_last: bool) -> None:
        """Writing each champion would take longer than a short run, and resuming writes it again."""
        self._archive.save(folder, is_last)
        best, pareto, start = self._champion.best, self._scorer.pareto, time.monotonic()
        if best and (is_last or (start >= self._next_save and (pareto or best is not self._saved))):
            if pareto:
                pareto.save(folder, synced=is_last)
            best.save(folder, synced=is_last)
            now = time.monotonic()
            self._saved, self._next_save = (
                best,
                now + max(_SECONDS_BETWEEN_SAVES, _TRAINING_PER_SAVE * (now - start)),
            )

    def state(self) -> dict[str, Any]:
        parts = self._scorer.state() | self._champion.state()
        generators: list[Any] = [each.bit_generator for each in self._streams]
        streams = [{"state": each.state, "spawned": each.seed_seq.n_children_spawned} for each in generators]
        return {"frames": self.frames, "population": self._population.state(), "streams": streams, **parts}

    def restore(self, state: dict[str, Any]) -> None:
        self._population.restore(state["population"])
        self._scorer.restore(state)
        self._champion.restore(state)
        self._streams = self._new_streams([each["spawned"] for each in state["streams"]])
        for stream, saved in zip(self._streams, state["streams"], strict=True):
            stream.bit_generator.state = saved["state"]


def _cells(values: np.ndarray) -> list[float | None]:
    return [each if math.isfinite(each) else None for each in values.tolist()]


def _joined(parents: tuple[int, ...]) -> str:
    return f"{parents[0]} {parents[1]}" if len(parents) == 2 else " ".join(map(str, parents))


def _summary(scores: Scores, scored: int) -> Row:
    """Of the feasible members."""
    fitness = scores.feasible_fitness
    finite = fitness[np.isfinite(fitness)]
    row = {"fitness_best": finite.max(), "fitness_mean": finite.sum() / len(finite)} if len(finite) else {}
    return row | {"feasible_share": len(finite) / scored if scored else None}

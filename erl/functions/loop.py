"""Evolving plain vectors on a function. A frame is one row that the function scores for selection."""

import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from erl.champion.schedule import EvaluationSchedule
from erl.errors import RunError
from erl.functions.best import Best, race, test_score, without_faults
from erl.functions.objective import Objective
from erl.loop import Loop, Row, cell
from erl.policies.archive import ArchiveWriter
from erl.seeds import Seeds
from erl.settings.config import Config
from populations.breeding import Member, best_of
from populations.context import Scores
from populations.population import Population

FAULTY_GENERATIONS = 3
_FINALISTS = 3  # of each generation, this many of the best are candidates for champion
_MEMBER_COLUMNS = "generation frames member origin parents fitness fate"
_PROGRESS_COLUMNS = (
    "generation frames seconds frames_per_second fitness_best fitness_mean diversity takeover "
    "selection_intensity faults evaluation_frames test_return test_std champion_origin"
)
_log = logging.getLogger("erl")


@dataclass
class Counters:
    frames: int = 0
    generation: int = 0
    evaluation_frames: int = 0
    faults: int = 0
    faulty_generations: int = 0


@dataclass(frozen=True, eq=False)
class Candidate:
    vector: np.ndarray
    origin: str
    fitness: float = -math.inf


class FunctionLoop(Loop):
    """`info` describes the objective in the best vector's file. `spent` counts its evaluations so far."""

    def __init__(
        self, config: Config, objective: Objective, population: Population, info: dict[str, Any], spent: int
    ) -> None:
        self.config, self.spaces = config, {}
        self.columns = {
            "population": _MEMBER_COLUMNS.split(),
            "progress": [*_PROGRESS_COLUMNS.split(), *population.breeder.columns],
        }
        self._objective, self._population, self._info = objective, population, info
        self._seeds, self._schedule = Seeds(config.seed), EvaluationSchedule(config.eval_every, 1.0)
        self._counters = Counters(evaluation_frames=spent)
        self._champion: Best | None = None
        self._saved: Best | None = None
        # A strategy without elites may have lost this member again.
        self._best_since_evaluation: Candidate | None = None
        self._finalists: list[Candidate] = []
        # Of the last generation: the indices with a finite fitness, all the genomes, and all the members.
        self._scored: tuple[np.ndarray, np.ndarray, list[Member]] = (np.zeros(0), np.zeros(0), [])
        self._row: Row = {}
        self._archive = ArchiveWriter(population.breeder)

    @property
    def frames(self) -> int:
        return self._counters.frames

    @property
    def generations(self) -> int:
        return self._counters.generation

    @property
    def is_in_outage(self) -> bool:
        return self._counters.faulty_generations > 0

    def generation(self) -> dict[str, list[Row]]:
        population, counters = self._population, self._counters
        counters.generation += 1
        members, genomes = population.members, population.genomes
        row: Row = {"diversity": population.diversity(), "takeover": population.takeover()}
        scores, scored = self._scores(genomes)
        self._check_faults(scores.fitness[:scored])
        best = best_of(scores.fitness, _FINALISTS)
        self._scored = np.flatnonzero(np.isfinite(scores.fitness)), genomes, members
        self._finalists = [Candidate(genomes[i], members[i].origin, scores.fitness[i]) for i in best]
        if len(best) and (
            self._best_since_evaluation is None
            or self._finalists[0].fitness > self._best_since_evaluation.fitness
        ):
            self._best_since_evaluation = self._finalists[0]
        is_complete = scored == len(members)
        if not is_complete:  # what a strategy learns from part of a generation may mislead it
            self._finalists += [*self._favourite(), Candidate(genomes[0], members[0].origin)]
        outcome = population.advance(scores, self._seeds.rng("breeding", counters.generation))

        if len(finite := scores.fitness[np.isfinite(scores.fitness)]):
            row |= {"fitness_best": finite.max(), "fitness_mean": finite.mean()}
        row["selection_intensity"] = outcome.intensity if is_complete else None
        self._row = row | dict(population.breeder.log())
        is_last = self.frames == self.config.frames
        if is_last or self._schedule.due(self.frames, self.frames):
            self._evaluate(is_last)
        fates = outcome.fates if is_complete else [None] * len(members)
        return {
            "population": self._member_rows(members, scores.fitness, fates),
            "progress": [self._progress_row()],
        }

    def _scores(self, genomes: np.ndarray) -> tuple[Scores, int]:
        """The scores, and how many members were scored. Those that the frame limit cuts off get NaN."""
        counters, repeats = self._counters, self.config.fitness_episodes
        rows = genomes.repeat(repeats, axis=0)[: self.config.frames - self.frames]
        evaluation = self._objective(rows, self._seeds.rng("fitness", counters.generation))
        counters.frames += len(rows)
        scored = len(rows) // repeats

        def by_member(values: np.ndarray) -> np.ndarray:
            table = np.full((len(genomes) * repeats, *values.shape[1:]), np.nan)
            table[: scored * repeats] = values[: scored * repeats]
            return table.reshape(len(genomes), repeats, *values.shape[1:])

        returns = by_member(evaluation.fitness)
        scores = Scores(
            returns.mean(axis=1),
            counters.generation,
            counters.frames,
            returns=returns if evaluation.cases is None else by_member(evaluation.cases).mean(axis=1),
            behaviour=None if evaluation.behaviour is None else by_member(evaluation.behaviour).mean(axis=1),
            behaviour_range=evaluation.behaviour_range,
        )
        return scores, scored

    def _check_faults(self, fitness: np.ndarray) -> None:
        counters, faults, name = self._counters, int(np.isnan(fitness).sum()), self._objective.name
        if faults and not counters.faults:
            _log.warning(
                "%s gave NaN or infinity. Such members rank last; the column faults counts them.", name
            )
        counters.faults += faults
        counters.faulty_generations = counters.faulty_generations + 1 if 0 < faults == len(fitness) else 0
        if counters.faulty_generations >= FAULTY_GENERATIONS:
            raise RunError(
                f"The objective {name} gave NaN or infinity for every member of {FAULTY_GENERATIONS} "
                "generations in a row. Fix it, then resume."
            )

    def _favourite(self) -> list[Candidate]:
        vector = self._population.favourite()
        return [] if vector is None else [Candidate(vector, "favourite")]

    def _evaluate(self, is_last: bool) -> None:
        """Choose the champion on fresh evaluations and test it on others, so that its score is unbiased."""
        config, counters, before = self.config, self._counters, self._counters.evaluation_frames
        current_champion = [Candidate(self._champion.vector, "")] if self._champion else []
        distinct: dict[bytes, Candidate] = {}
        for each in filter(
            None, [*current_champion, self._best_since_evaluation, *self._finalists, *self._favourite()]
        ):
            distinct.setdefault(each.vector.tobytes(), each)
        candidates, self._best_since_evaluation = list(distinct.values()), None
        if candidates and candidates != current_champion:
            winner, spent = race(
                self._objective,
                [each.vector for each in candidates],
                self._seeds.rng("validation", counters.generation),
                config.validation_episodes,
                self._schedule.allowance(self.frames, is_last),
            )
            counters.evaluation_frames += spent
            chosen = None if winner is None else candidates[winner]
            if chosen and chosen not in current_champion:
                chosen = self._safest(chosen, candidates)
            if chosen and chosen not in current_champion:
                self._make_champion(chosen)
        self._schedule.note(self.frames, self.frames, counters.evaluation_frames - before)
        if self._champion:
            info = self._champion.info
            self._row |= {name: info[name] for name in ("test_return", "test_std")}
            self._row["champion_origin"] = info["origin"]
        elif is_last:
            raise RunError(
                f"The run has no test score, because the objective {self._objective.name} gave NaN or "
                "infinity. Fix it, then resume."
            )

    def _safest(self, winner: Candidate, candidates: list[Candidate]) -> Candidate:
        """A vector for which the function sometimes fails does not beat one for which it never does."""
        counters, (finite, genomes, members) = self._counters, self._scored
        if not counters.faults:
            return winner
        rivals = [*candidates, *(Candidate(genomes[index], members[index].origin) for index in finite)]
        safer, spent = without_faults(
            self._objective,
            winner.vector,
            [each.vector for each in rivals],
            self._seeds.rng("fault check", counters.generation),
            self.config.validation_episodes,
        )
        counters.evaluation_frames += spent
        return winner if safer is None else rivals[safer]

    def _make_champion(self, winner: Candidate) -> None:
        """If most of its test evaluations fail, it has no score, and the champion stays as it was."""
        seed, count = self._seeds.episode("test"), self.config.test_episodes
        score = test_score(self._objective, winner.vector, seed, count)
        self._counters.evaluation_frames += count
        if math.isfinite(score["mean"]):
            info = {"origin": winner.origin, "frames": self.frames, "test_seed": seed, "test_episodes": count}
            info |= {"test_return": score["mean"], "test_std": score["std"]}
            self._champion = Best(winner.vector.copy(), self._info | info)

    def score(self) -> Row | None:
        if "test_return" in self._row:
            return None
        self._evaluate(is_last=True)
        return self._progress_row()

    def _progress_row(self) -> Row:
        row = self._row | vars(self._counters)
        return {name: cell(row.get(name)) for name in self.columns["progress"]}

    def _member_rows(self, members: list[Member], fitness: np.ndarray, fates: list[Any]) -> list[Row]:
        generation, frames = self.generations, self.frames
        return [
            {
                "generation": generation,
                "frames": frames,
                "member": member.number,
                "origin": member.origin,
                "parents": " ".join(map(str, member.parents)),
                "fitness": None if math.isnan(score) else score,
                "fate": fate,
            }
            for member, score, fate in zip(members, fitness.tolist(), fates, strict=True)
        ]

    def save(self, folder: Path, is_last: bool) -> None:
        self._archive.save(folder, is_last)
        if self._champion and (is_last or self._champion is not self._saved):
            # Syncing each champion would take longer than a short run, and resuming writes it again.
            self._champion.save(folder, synced=is_last)
            self._saved = self._champion

    def state(self) -> dict[str, Any]:
        return {
            "frames": self.frames,
            "counters": asdict(self._counters),
            "population": self._population.state(),
            "schedule": self._schedule.state(),
            "champion": self._champion and vars(self._champion),
            "record": self._best_since_evaluation and vars(self._best_since_evaluation),
            "objective": self._objective.variables.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._counters = Counters(**state["counters"])
        self._population.restore(state["population"])
        self._schedule.restore(state["schedule"])
        self._objective.variables.restore(state["objective"])
        self._best_since_evaluation = state["record"] and Candidate(**state["record"])
        if champion := state["champion"]:
            # The objective's file may have moved, so its description is replaced.
            self._champion = Best(champion["vector"], champion["info"] | self._info)

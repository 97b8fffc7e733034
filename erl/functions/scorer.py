"""Spending a run's frames on its function, and keeping track of the best that each one has found."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from erl.errors import RunError
from erl.functions.best import Candidate
from erl.functions.objective import Objective
from erl.functions.pareto import ParetoRecord
from erl.settings.config import Config
from populations.breeding import Member
from populations.context import Scores, replaced

# After this many generations and evaluations of only NaN, the next shows whether the function still works.
_FAULTY_GENERATIONS, _FAULTY_EVALUATIONS = 2, 16
# The best vector is evaluated again each time that the frames have grown by this factor.
_REPEAT_GROWTH = 4
# Sums are rounded differently in batches of different sizes: by these shares of a score, and of the first.
_ROUNDING, _ROUNDING_OF_FIRST = 1e-9, 1e-15
_log = logging.getLogger("erl")


@dataclass
class Counters:
    """`faulty_generations` and `faulty_evaluations` count those since the last one that was not."""

    frames: int = 0
    generation: int = 0
    evaluation_frames: int = 0
    faults: int = 0
    faulty_generations: int = 0
    faulty_evaluations: int = 0
    next_repeat: int = 0
    first_score: float | None = None
    has_varied: bool = False
    least_violation: float | None = None
    improvements_from: int = 0


class Scorer:
    """`best` has the highest feasible score so far, and `improvements` the unlogged rows of its rises.

    A function counts as noise-free until it draws from its generator, or gives the best vector another score.
    To see that, a few of the frames of a user's function are spent on that vector.
    """

    def __init__(
        self,
        objective: Objective,
        config: Config,
        trials: list[tuple[np.ndarray, Scores]],
        pareto: ParetoRecord | None,
    ) -> None:
        """`trials` are the genomes and the scores of the calls that were made to set the run up."""
        self._objective, self._limit, self._repeats = objective, config.frames, config.fitness_episodes
        self._trials, self.pareto, self.counters = trials, pareto, Counters()
        self._may_hide_noise = not objective.built_in and objective.noisy is None
        self.best: Candidate | None = None
        self.improvements: list[dict[str, Any]] = []
        # The scores of the next generation's first members, where those need no evaluation.
        self._known: Scores | None = None

    @property
    def is_noisy(self) -> bool:
        declared = self._objective.noisy
        return self.counters.has_varied if declared is None else declared

    def score(
        self, genomes: np.ndarray, members: Sequence[Member], rng: np.random.Generator
    ) -> tuple[Scores, int]:
        """The next generation's scores, and how many members have one. Past the frame limit, NaN."""
        counters, repeats = self.counters, self._repeats
        counters.generation += 1
        if counters.generation == 1:
            self._count_trials(genomes)
        known, left = self._known, self._limit - counters.frames
        first = 0 if known is None else len(known.fitness)
        rows = genomes[first:] if repeats == 1 else genomes[first:].repeat(repeats, axis=0)
        owners = (
            list(members[first:])
            if repeats == 1
            else [each for each in members[first:] for _ in range(repeats)]
        )
        if left and (best := self.best) and self._is_repeat_due(is_last=len(rows) + 1 >= left):
            scores = self._evaluate(np.vstack([best.vector, rows])[:left], [best, *owners], rng)
            self._compare_repeat(best, scores)
            scores = scores.of(slice(1, None))
        elif left and len(rows):
            scores = self._evaluate(rows[:left], owners, rng)
        else:  # the trials have scored every member, or have taken all the frames
            scores = self._trials[0][1].of(slice(0))
        scores = self._by_member(scores) if known is None else self._by_member(scores).after(known)
        if missing := len(genomes) - len(scores.fitness):
            scores = scores.mapped(
                lambda table: np.concatenate([table, np.full((missing, *table.shape[1:]), np.nan)])
            )
        scores = replaced(scores, generation=counters.generation, frames=counters.frames)
        return scores, len(genomes) - missing

    def keep(self, scores: Scores, survivors: Sequence[int]) -> None:
        """Without noise, the survivors keep their scores."""
        self._known = scores.of(np.array(survivors)) if len(survivors) and not self.is_noisy else None

    def _count_trials(self, genomes: np.ndarray) -> None:
        """They are frames if there is no noise, and then the first members may have their scores already."""
        self.counters.has_varied = self._objective.has_drawn_noise
        for rows, scores in self._trials:
            if self.is_noisy:
                self.counters.evaluation_frames += len(rows)
            elif len(rows):
                self._record(rows, scores, [Candidate(each, "initial") for each in rows])
        rows, scores = self._trials[0]
        shared = min(len(rows), len(genomes))
        if (
            shared
            and not self.is_noisy
            and self._repeats == 1
            and np.array_equal(rows[:shared], genomes[:shared])
        ):
            self._known = self._by_member(scores.of(slice(shared)))

    def _by_member(self, scores: Scores) -> Scores:
        repeats, count = self._repeats, len(scores.fitness) // self._repeats
        if repeats == 1:
            return scores
        means = scores.mapped(
            lambda table: table[: count * repeats].reshape(count, repeats, *table.shape[1:]).mean(axis=1)
        )
        if scores.returns is not None:
            return means
        return replaced(means, returns=scores.fitness[: count * repeats].reshape(count, repeats))

    def _evaluate(
        self, rows: np.ndarray, owners: Sequence[Member | Candidate], rng: np.random.Generator
    ) -> Scores:
        scores, counters = self._objective(rows, rng), self.counters
        counters.has_varied |= self._objective.has_drawn_noise
        is_all_faulty = self._record(rows, scores, owners) == len(rows)
        if is_all_faulty and self.best and self._may_be_broken():
            raise RunError(
                f"The objective {self._objective.name} gave NaN or infinity for every member of "
                f"{counters.faulty_generations + 1} generations in a row, and for a vector that it had "
                "scored before. Fix it, then resume."
            )
        counters.faulty_generations = counters.faulty_generations + 1 if is_all_faulty else 0
        counters.faulty_evaluations = counters.faulty_evaluations + len(rows) if is_all_faulty else 0
        return scores

    def _record(self, rows: np.ndarray, scores: Scores, owners: Sequence[Member | Candidate]) -> int:
        """Count the rows as frames, and return how many of them are faulty."""
        counters, values = self.counters, scores.feasible_fitness
        record = self.best.fitness if self.best else -math.inf
        if np.fmax.reduce(values) > record:
            for row, value in enumerate(values.tolist()):
                if value > record:
                    record, winner, frames = value, row, counters.frames + row + 1
                    self.improvements.append(
                        {"generation": counters.generation, "frames": frames, "fitness": value}
                    )
            self.best = Candidate(rows[winner].copy(), owners[winner].origin, record)
        counters.frames += len(rows)
        if self.pareto:
            self.pareto.add(rows, scores)
        if scores.violation is not None and (least := float(np.fmin.reduce(scores.violation))) >= 0:
            counters.least_violation = (
                least if counters.least_violation is None else min(least, counters.least_violation)
            )
        faults = int(np.count_nonzero(np.isnan(values if scores.violation is None else scores.violation)))
        if faults and not counters.faults:
            _log.warning(
                "%s gave NaN or infinity. Such members rank last; the column faults counts them. If they are "
                "infeasible, return their violation too, which steers the search.",
                self._objective.name,
            )
        counters.faults += faults
        return faults

    def _may_be_broken(self) -> bool:
        counters = self.counters
        return (
            counters.faulty_generations >= _FAULTY_GENERATIONS
            and counters.faulty_evaluations >= _FAULTY_EVALUATIONS
        )

    def _is_repeat_due(self, is_last: bool) -> bool:
        looks_for_noise = self._may_hide_noise and not self.is_noisy
        return self._may_be_broken() or (
            looks_for_noise and (is_last or self.counters.frames >= self.counters.next_repeat)
        )

    def _compare_repeat(self, best: Candidate, scores: Scores) -> None:
        counters = self.counters
        counters.next_repeat = _REPEAT_GROWTH * counters.frames
        counters.first_score = best.fitness if counters.first_score is None else counters.first_score
        rounding = _ROUNDING * abs(best.fitness) + _ROUNDING_OF_FIRST * abs(counters.first_score)
        if not abs(scores.feasible_fitness[0] - best.fitness) <= rounding:
            counters.has_varied = True

    def state(self) -> dict[str, Any]:
        return {
            "counters": asdict(self.counters),
            "best": self.best and vars(self.best),
            "known": self._known and self._known.tables(),
            "front": self.pareto and self.pareto.recorder.state(),
            "objective": self._objective.variables.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.counters = Counters(**state["counters"])
        self.counters.has_varied |= self._objective.has_drawn_noise
        self.best = state["best"] and Candidate(**state["best"])
        self._known = state["known"] and Scores(**state["known"])
        self._objective.variables.restore(state["objective"])
        if self.pareto:
            self.pareto.recorder.restore(state["front"])

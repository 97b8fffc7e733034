"""The vector that a run on a function saves."""

import math
from typing import Any

import numpy as np

from erl.champion.schedule import EvaluationSchedule
from erl.functions.best import Best, Candidate, race, test_score, without_faults
from erl.functions.objective import Objective
from erl.functions.scorer import Scorer
from erl.seeds import Seeds
from erl.settings.config import Config
from populations.breeding import Member, best_of

_FINALISTS = 3  # of each generation, this many of the best are candidates


class Champion:
    """Without noise, `best` is the best that was seen, and costs no evaluation.

    With noise, that one is mostly luck. So candidates race on fresh evaluations, and the winner is tested on
    yet others, which makes its score unbiased. `info` describes the objective in the best vector's file.
    """

    def __init__(self, config: Config, objective: Objective, scorer: Scorer, info: dict[str, Any]) -> None:
        self._config, self._objective, self._scorer, self._info = config, objective, scorer, info
        self._seeds, self._schedule = Seeds(config.seed), EvaluationSchedule(config.eval_every, 1.0)
        self.best: Best | None = None
        # A strategy without elites may have lost this member again.
        self._best_since_evaluation: Candidate | None = None
        self._finalists: list[Candidate] = []
        # Of the last generation: the fitness, the genomes and the members.
        self._scored: tuple[np.ndarray, np.ndarray, list[Member]] = (np.zeros(0), np.zeros(0), [])

    def consider(self, fitness: np.ndarray, genomes: np.ndarray, members: list[Member]) -> None:
        """Take note of a generation. `fitness` is NaN for a member that is infeasible."""
        if not self._scorer.is_noisy:
            return
        self._scored, record = (fitness, genomes, members), self._best_since_evaluation
        self._finalists = [
            Candidate(genomes[i], members[i].origin, fitness[i]) for i in best_of(fitness, _FINALISTS)
        ]
        if self._finalists and (record is None or self._finalists[0].fitness > record.fitness):
            self._best_since_evaluation = self._finalists[0]

    def is_due(self) -> bool:
        return self._schedule.due(self._scorer.counters.frames, self._scorer.counters.frames)

    def update(self, others: list[Candidate], is_last: bool) -> None:
        """`others` are candidates besides the last generation's best members."""
        counters, found = self._scorer.counters, self._scorer.best
        before = counters.evaluation_frames
        if self._scorer.is_noisy:
            self._race(others, is_last)
        elif found and (self.best is None or found.fitness > self.best.info["test_return"]):
            self._make_champion(found, found.fitness, 0.0)
        self._schedule.note(counters.frames, counters.frames, counters.evaluation_frames - before)

    def _race(self, others: list[Candidate], is_last: bool) -> None:
        counters = self._scorer.counters
        if (
            self.best and not self.best.info["noisy"]
        ):  # it was chosen before the noise showed, and never tested
            self.best = None
        current = [Candidate(self.best.vector, "")] if self.best else []
        distinct: dict[bytes, Candidate] = {}
        entrants = [*current, self._best_since_evaluation, *self._finalists, *others]
        for each in filter(None, entrants if current else [*entrants, self._scorer.best]):
            distinct.setdefault(each.vector.tobytes(), each)
        candidates, self._best_since_evaluation = list(distinct.values()), None
        if candidates == current:
            return
        winner, spent = race(
            self._objective,
            [each.vector for each in candidates],
            self._seeds.rng("validation", counters.generation),
            self._config.validation_episodes,
            self._schedule.allowance(counters.frames, is_last),
        )
        counters.evaluation_frames += spent
        if winner is None or (chosen := candidates[winner]) in current:
            return
        score = self._test(chosen)
        if score["faults"] or counters.faults or counters.least_violation is not None:
            if (safest := self._safest(chosen, candidates)) in current:
                return
            chosen, score = safest, score if safest is chosen else self._test(safest)
        if math.isfinite(score["mean"]):  # it is not if most of the test's evaluations failed
            self._make_champion(chosen, score["mean"], score["std"])

    def _safest(self, winner: Candidate, candidates: list[Candidate]) -> Candidate:
        """A vector that sometimes fails, or is sometimes infeasible, does not beat one that never is."""
        counters, (fitness, genomes, members) = self._scorer.counters, self._scored
        finite = np.flatnonzero(np.isfinite(fitness))
        rivals = [*candidates, *(Candidate(genomes[index], members[index].origin) for index in finite)]
        safer, spent = without_faults(
            self._objective,
            winner.vector,
            [each.vector for each in rivals],
            self._seeds.rng("fault check", counters.generation),
            self._config.validation_episodes,
        )
        counters.evaluation_frames += spent
        return winner if safer is None else rivals[safer]

    def _test(self, candidate: Candidate) -> dict[str, Any]:
        count = self._config.test_episodes
        self._scorer.counters.evaluation_frames += count
        return test_score(self._objective, candidate.vector, self._seeds.episode("test"), count)

    def _make_champion(self, winner: Candidate, mean: float, std: float) -> None:
        counters = self._scorer.counters
        info = {
            "origin": winner.origin,
            "frames": counters.frames,
            "test_seed": self._seeds.episode("test"),
            "test_episodes": self._config.test_episodes,
            "test_return": mean,
            "test_std": std,
            "noisy": self._scorer.is_noisy,
            "improvements_from": counters.improvements_from,
        }
        self.best = Best(winner.vector.copy(), self._info | info)

    def state(self) -> dict[str, Any]:
        return {
            "schedule": self._schedule.state(),
            "champion": self.best and vars(self.best),
            "record": self._best_since_evaluation and vars(self._best_since_evaluation),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._schedule.restore(state["schedule"])
        self._best_since_evaluation = state["record"] and Candidate(**state["record"])
        if champion := state["champion"]:
            # The objective's file may have moved, so its description is replaced.
            self.best = Best(champion["vector"], champion["info"] | self._info)

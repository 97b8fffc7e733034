"""The champion's role in a generation: starting each evaluation, with its candidates and its budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from erl.champion.racing import Candidate
from erl.champion.schedule import EvaluationSchedule
from erl.hybrid.best_action import BestAction
from erl.hybrid.evaluator import Evaluator
from erl.hybrid.record import GenerationRecord
from erl.hybrid.sampler import Sampler
from erl.rollout.jobs import Episode, Runner
from populations.networks.acting import Actor
from populations.networks.normaliser import Normaliser
from populations.population import rank

# A greedy policy may last this long, however short the episodes of the noisy ones have been.
_LEAST_EXPECTED_LENGTH = 500
_MOST_FALLBACKS = 10


@dataclass
class ChampionKeeper:
    """`cost` is always that of all training so far, in estimated milliseconds."""

    sampler: Sampler
    normaliser: Normaliser
    evaluator: Evaluator
    schedule: EvaluationSchedule
    best_action: BestAction
    candidates: Callable[[], list[Candidate]]

    def update(self, runner: Runner, record: GenerationRecord, cost: float) -> None:
        budget, cap = self.sampler.budget, self.sampler.cap
        self.evaluator.frames += cap.review(runner, record.episodes, record.capped_job, budget.frames)
        self.best_action.consider(record.episodes)
        if not budget.left or self.schedule.due(budget.frames, cost):
            self.evaluate(runner, record, cost, last=not budget.left)

    def evaluate(self, runner: Runner, record: GenerationRecord, cost: float, last: bool) -> None:
        evaluator, frames, step_cap = self.evaluator, self.sampler.budget.frames, self.sampler.cap
        longest = max(each.length for each in record.episodes)
        cap = _fixed_length(record.episodes) or step_cap.steps
        length = min(cap, max(_LEAST_EXPECTED_LENGTH, 2 * longest))
        test_frames = evaluator.test_episodes() * min(cap, 2 * length)  # no test is cut short
        budget = self.schedule.budget(frames, evaluator.frames, test_frames, length, last)
        if budget is None:
            return
        candidates = [*self.candidates(), *self.best_action.take(self.normaliser.scaling)]
        evaluator.is_wary, evaluator.step_cap = bool(self.sampler.counters.faults), step_cap.steps
        evaluator.longest = step_cap.longest_test(last)
        others = rank(record.fitness)[1:].tolist()
        evaluator.fallbacks = [*map(record.candidate, others[:: len(others) // _MOST_FALLBACKS + 1])]
        before = evaluator.frames
        record.evaluation = evaluator.evaluate(
            runner,
            candidates,
            frames,
            self.schedule.allowance(cost, last),
            (budget, length) if math.isfinite(budget) else None,
            self.schedule.most_test_episodes(longest, last),
        )
        self.schedule.note(frames, cost, evaluator.frames - before + evaluator.idle_steps)
        if last:
            evaluator.require_score()

    def best_in_training(self) -> Actor:
        """The greedy form of whatever has lately earned most."""
        return max(self.candidates(), key=lambda each: np.nan_to_num(each.training_return, nan=-np.inf)).actor


def _fixed_length(episodes: list[Episode]) -> int:
    """The length at which the environment truncates, if it truncated them all; else 0."""
    lengths = [each.length for each in episodes if not each.capped]
    is_fixed = len(lengths) > 2 and len(set(lengths)) == 1 and not any(each.terminated for each in episodes)
    return lengths[0] if is_fixed else 0

"""The champion's role in a generation: starting each evaluation, with its candidates and its budget."""

import math
from dataclasses import dataclass

import numpy as np

from erl.champion.racing import Candidate
from erl.champion.schedule import EvaluationSchedule
from erl.hybrid.best_action import BestAction
from erl.hybrid.evaluation.evaluator import Evaluator
from erl.hybrid.evaluation.plan import Family, Plan
from erl.hybrid.learners import Learners
from erl.hybrid.lineage import OPEN
from erl.hybrid.members import Members
from erl.hybrid.peaks import Peaks
from erl.hybrid.record import GenerationRecord
from erl.hybrid.scheduler import Scheduler
from erl.loop import reaches
from erl.rollout.jobs import Episode, Runner
from populations.networks.acting import Actor
from populations.population import rank

# A greedy policy may last this long, however short the episodes of the noisy ones have been.
_LEAST_EXPECTED_LENGTH = 500
# An arm within this share of the scores' range from the best puts up candidates.
_NEAR = 0.3


@dataclass
class ChampionKeeper:
    scheduler: Scheduler
    members: Members
    learners: Learners
    evaluator: Evaluator
    schedule: EvaluationSchedule
    best_action: BestAction
    peaks: Peaks

    def update(self, runner: Runner, record: GenerationRecord) -> None:
        sampler, budget = self.members.sampler, self.members.sampler.budget
        self.evaluator.episodes.frames += sampler.checking_steps
        sampler.checking_steps = 0
        self.best_action.consider(sampler.scoring.feasible(record.episodes))
        self.peaks.update()
        if not budget.left or self.schedule.due(budget.frames, self.scheduler.cost()):
            self.evaluate(runner, record, last=not budget.left)
        if budget.left and record.evaluation and record.evaluation.is_provisional:
            info = record.evaluation.champion.info
            if reaches(self.learners.config, info["test_return"], info["violation"]):
                self.evaluate(runner, record, last=True)  # the run is about to stop, so check thoroughly

    def candidates(self, record: GenerationRecord, last: bool) -> list[Candidate]:
        """An arm that is far behind in training is not worth the validation episodes.

        Exploration noise can hide how good a learner is, so the best always races, and at the end all do.
        """
        count, scores = self.learners.count, np.array(self.learners.scores())
        is_near = [self.scheduler.is_fixed or each for each in self.scheduler.contenders(_NEAR)]
        chosen = [i for i in range(count) if last or is_near[i] or i == rank(scores)[0]]
        found = [self.learners.candidate(index) for index in chosen]
        found += [each for index in chosen if is_near[index] for each in self.peaks.candidates(index, last)]
        for lineage, near in zip(self.members.lineages, is_near[count:], strict=True):
            if (near and lineage.generation) or (
                lineage.name == OPEN and (near or last or not lineage.generation)
            ):
                found += self.members.candidates(lineage, record, self.evaluator.wants_portable)
        return found

    def evaluate(self, runner: Runner, record: GenerationRecord, last: bool) -> None:
        if (plan := self._plan(record, last)) is None:
            return
        played = self.evaluator.episodes
        before = played.frames + played.idle_steps
        record.evaluation = self.evaluator.evaluate(runner, plan)
        self.peaks.note_race()
        self.schedule.note(plan.frames, self.scheduler.cost(), played.frames + played.idle_steps - before)
        if last:
            self.evaluator.require_score()

    def _plan(self, record: GenerationRecord, last: bool) -> Plan | None:
        """None if the evaluation must wait until it can be afforded."""
        sampler, evaluator = self.members.sampler, self.evaluator
        frames, longest = sampler.budget.frames, sampler.cap.longest_of(record.episodes)
        cap = _fixed_length(record.episodes) or sampler.cap.steps
        length = min(cap, max(_LEAST_EXPECTED_LENGTH, 2 * longest))
        test_frames = evaluator.test_episodes() * min(cap, 2 * length)  # no test is cut short
        budget = self.schedule.budget(frames, evaluator.episodes.frames, test_frames, length, last)
        if budget is None:
            return None
        candidates = self.candidates(record, last) + self.best_action.take(self.members.normaliser.scaling)
        fallbacks, demonstrated = self.members.fallbacks(record), self.members.demonstrations.candidates()
        if evaluator.champions:
            fallbacks += demonstrated  # they may be all that keeps a limit, or causes no fault
        else:
            candidates = demonstrated + candidates
        return Plan(
            candidates,
            frames,
            sampler.cap.steps,
            time_limit=sampler.cap.time_limit,
            allowance=self.schedule.allowance(self.scheduler.cost(), last),
            budget=(budget, length) if math.isfinite(budget) else None,
            most_tests=self.schedule.most_test_episodes(longest, last),
            longest_test=sampler.cap.longest_test(last),
            is_last=last,
            training_had_faults=bool(sampler.counters.faults),
            fallbacks=fallbacks,
            families=self._families(record) if last else (),
        )

    def _families(self, record: GenerationRecord) -> list[Family]:
        rng = self.members.sampler.seeds.rng("variants", record.generation)
        is_near = self.scheduler.contenders(_NEAR)
        return self.learners.rules.families(is_near, self.members.normaliser.scaling, rng)

    def best_in_training(self, record: GenerationRecord) -> Actor:
        """The greedy form of whatever has lately earned most."""
        return max(
            self.candidates(record, False), key=lambda each: np.nan_to_num(each.training_return, nan=-np.inf)
        ).actor


def _fixed_length(episodes: list[Episode]) -> int:
    """The length at which the environment truncates, if it truncated them all; else 0."""
    lengths = [each.length for each in episodes if not each.capped]
    is_fixed = len(lengths) > 2 and len(set(lengths)) == 1 and not any(each.terminated for each in episodes)
    return lengths[0] if is_fixed else 0

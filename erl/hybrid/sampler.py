"""Playing the training episodes: within the frame limit, with outlying rewards clipped and faults counted."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from erl.errors import RunError
from erl.hybrid.outliers import RewardOutliers
from erl.hybrid.record import Counters, GenerationRecord, Result
from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import Job, Runner
from erl.rollout.step_caps import StepCap
from erl.seeds import Seeds
from populations.networks.acting import Actor

FAULTY_GENERATIONS = 3
_OTHER_STARTS = 10
_log = logging.getLogger("erl")

# Waits for a step's episodes, and returns the members' results and the learners'.
Pending = Callable[[], tuple[list[Result], list[Result]]]


@dataclass
class Sampler:
    seeds: Seeds
    budget: FrameBudget
    cap: StepCap
    outliers: RewardOutliers
    counters: Counters
    _last_job: Job = field(init=False)

    def job(self, policy: str, actor: Actor, start: tuple[Any, ...], member: int = 0) -> Job:
        """Jobs with the same `start` begin in the same state. Each member has its own noise."""
        seed, noise_seed = self.seeds.episode(*start), self.seeds.key(*start, member)
        return Job(policy, actor, seed, self.cap.steps, noise_seed=noise_seed, record=True)

    def start(self, runner: Runner, member_jobs: list[Job], learner_jobs: list[Job]) -> Pending:
        """Jobs that the frame limit does not let begin get no result."""
        jobs = member_jobs + learner_jobs
        if jobs:
            self._last_job = jobs[0]
        collect = self.budget.start(runner, jobs)

        def wait() -> tuple[list[Result], list[Result]]:
            played = self.outliers.clipped(jobs, collect())
            results = [Result(job, *each) for job, each in zip(jobs, played, strict=False)]
            self._count_faults(results)
            return results[: len(member_jobs)], results[len(member_jobs) :]

        return wait

    def _count_faults(self, results: list[Result]) -> None:
        faults = [each.episode.fault for each in results if each.episode.fault]
        if faults and not self.counters.faults:
            _log.warning("An episode was faulty: %s. The column faults counts such episodes.", faults[0])
        self.counters.faults += len(faults)

    def check_faults(self, runner: Runner, record: GenerationRecord) -> int:
        """Stop the run if the environment gives nothing but faults. Returns the steps taken to make sure."""
        is_all_faults = all(episode.fault for episode in record.episodes)
        self.counters.faulty_generations = self.counters.faulty_generations + 1 if is_all_faults else 0
        if self.counters.faulty_generations < FAULTY_GENERATIONS:
            return 0
        # Members share their starts, so a few unlucky starts can make all episodes of risky policies faulty.
        seeds = [self.seeds.episode("outage", record.generation, index) for index in range(_OTHER_STARTS)]
        jobs = [replace(self._last_job, seed=seed, record=False, stream="validation") for seed in seeds]
        episodes = runner.start(jobs)()
        if all(episode.fault for episode in episodes):
            raise RunError(
                f"Every episode of {FAULTY_GENERATIONS} generations in a row was faulty: "
                f"{record.episodes[0].fault}. Fix the environment, then resume."
            )
        self.counters.faulty_generations = 0
        return sum(episode.length for episode in episodes)

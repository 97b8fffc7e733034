"""Playing the training episodes: within the frame limit, with outlying rewards clipped and faults counted."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from erl.errors import RunError
from erl.hybrid.crashes import Crashes
from erl.hybrid.outliers import RewardOutliers
from erl.hybrid.record import Counters, GenerationRecord, Result
from erl.hybrid.scoring import Scoring
from erl.hybrid.step import Step
from erl.rollout.budget import FrameBudget
from erl.rollout.controller import CONTROLLER
from erl.rollout.jobs import Job, Runner
from erl.rollout.step_caps import StepCap
from erl.seeds import Seeds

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
    crashes: Crashes
    scoring: Scoring
    checking_steps: int = 0
    """Taken to check the step cap or a run of faults, and not yet counted as evaluation steps."""
    _last_job: Job = field(init=False)

    def start(self, runner: Runner, step: Step, member_jobs: list[Job], learner_jobs: list[Job]) -> Pending:
        """Jobs that the frame limit does not let begin get no result."""
        jobs = member_jobs + learner_jobs
        self._last_job, collect = jobs[0], self.budget.start(runner, jobs)

        def wait() -> tuple[list[Result], list[Result]]:
            # A good controller's rewards are mostly tiny, so its ordinary ones would pass for outliers.
            played = collect() if jobs[0].actor is CONTROLLER else self.outliers.clipped(jobs, collect())
            results = [
                Result(job, episode, is_whole and job.step_cap >= self.cap.steps)
                for job, (episode, is_whole) in zip(jobs, played, strict=False)
            ]
            episodes = [episode for episode, _ in played]
            step.record.episodes += episodes
            self._count_faults(results)
            self.crashes.note_returns(episodes)
            self.scoring.note(episodes)
            capped = next((job for job, episode, is_whole in results if is_whole and episode.capped), None)
            self.checking_steps += self.cap.review(runner, episodes, capped, self.budget.frames)
            return results[: len(member_jobs)], results[len(member_jobs) :]

        return wait

    def _count_faults(self, results: list[Result]) -> None:
        faults = [each.episode.fault for each in results if each.episode.fault]
        if faults and not self.counters.faults:
            _log.warning("An episode was faulty: %s. The column faults counts such episodes.", faults[0])
        self.counters.faults += len(faults)

    def check_faults(self, runner: Runner, record: GenerationRecord) -> None:
        """Stop the run if the environment gives nothing but faults."""
        is_all_faults = all(episode.fault for episode in record.episodes)
        self.counters.faulty_generations = self.counters.faulty_generations + 1 if is_all_faults else 0
        if self.counters.faulty_generations < FAULTY_GENERATIONS:
            return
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
        self.checking_steps += sum(episode.length for episode in episodes)

"""The frame limit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from erl.rollout.jobs import Episode, Job, Runner


class FrameBudget:
    """Stops training at exactly `limit` frames, with the same result as if jobs were played one by one.

    Jobs run in parallel only when the sum of their step caps fits in the remaining frames. So the result does
    not depend on the runner.
    """

    def __init__(self, limit: int) -> None:
        self.limit, self.frames = limit, 0

    @property
    def left(self) -> int:
        return self.limit - self.frames

    def start(self, runner: Runner, jobs: Sequence[Job]) -> Callable[[], list[tuple[Episode, bool]]]:
        """Returns a function that waits for the episodes of the jobs that began before the limit.

        Each comes with whether it is complete, which it is unless the frame limit cut it short.
        """
        first = self._batch_that_fits(jobs)
        waiting = runner.start(first)

        def collect() -> list[tuple[Episode, bool]]:
            results: list[tuple[Episode, bool]] = []
            batch, episodes = first, waiting()
            while batch:
                for played, episode in zip(batch, episodes, strict=True):
                    cut = episode.capped and played.step_cap < jobs[len(results)].step_cap
                    results.append((episode, not cut))
                    self.frames += episode.length
                if batch := self._batch_that_fits(jobs[len(results) :]):
                    episodes = runner.start(batch)()
            return results

        return collect

    def _batch_that_fits(self, jobs: Sequence[Job]) -> list[Job]:
        batch: list[Job] = []
        left = self.left
        for job in jobs:
            if job.step_cap > left:
                return batch or ([replace(job, step_cap=left)] if left else [])
            batch.append(job)
            left -= job.step_cap
        return batch

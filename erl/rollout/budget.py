"""The frame limit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from erl.rollout.jobs import Episode, Job, Runner


class FrameBudget:
    """Stops training at exactly `limit` frames, with the same result as if jobs were played one by one.

    Jobs run in parallel only when the sum of their step caps fits in the remaining frames, so the simulator
    takes no step past the limit. Near the limit that leaves a wide batch with one job at a time. So where
    steps are cheap and leave no history, `plays_ahead` plays all the jobs and discards what passes the limit.
    """

    def __init__(self, limit: int, plays_ahead: bool = False) -> None:
        self.limit, self.frames, self._plays_ahead = limit, 0, plays_ahead

    @property
    def left(self) -> int:
        return self.limit - self.frames

    def start(self, runner: Runner, jobs: Sequence[Job]) -> Callable[[], list[tuple[Episode, bool]]]:
        """Returns a function that waits for the episodes of the jobs that began before the limit.

        Each comes with whether it is complete, which it is unless the frame limit cut it short.
        """
        first = self._next_batch(jobs)
        waiting = runner.start(first)

        def collect() -> list[tuple[Episode, bool]]:
            results: list[tuple[Episode, bool]] = []
            batch, episodes = first, waiting()
            while batch:
                for played, episode in zip(batch, episodes, strict=True):
                    if not (left := self.left):
                        return results
                    if left < played.step_cap and left <= episode.length:
                        played = replace(played, step_cap=left)
                        (episode,) = runner.start([played])()
                    cut = episode.capped and played.step_cap < jobs[len(results)].step_cap
                    results.append((episode, not cut))
                    self.frames += episode.length
                if batch := self._next_batch(jobs[len(results) :]):
                    episodes = runner.start(batch)()
            return results

        return collect

    def _next_batch(self, jobs: Sequence[Job]) -> list[Job]:
        left = self.left
        if self._plays_ahead:
            return [job if job.step_cap <= left else replace(job, step_cap=left) for job in jobs[:left]]
        batch: list[Job] = []
        for job in jobs:
            if job.step_cap > left:
                return batch or ([replace(job, step_cap=left)] if left else [])
            batch.append(job)
            left -= job.step_cap
        return batch

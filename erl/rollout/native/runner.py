"""The runner for tasks in C. It passes the jobs that C cannot play on to another runner."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from erl.envs.task import Task
from erl.rollout.jobs import Episode, Job, Monitor, Runner
from erl.rollout.native.batches import Batch
from erl.rollout.native.library import NativeTask
from erl.rollout.native.processes import Processes
from erl.rollout.native.threads import Threads
from populations.networks.mlp import Mlp


class Workers(Protocol):
    """Threads or processes, which play one batch at a time."""

    def reserve(self, size: int) -> np.ndarray:
        """At least that many bytes for the next batch, which start on a cache line."""

    def start(self, batch: Batch) -> None: ...

    def finish(self, batch: Batch, monitor: Monitor | None) -> None: ...

    def abandon(self) -> None:
        """Stop playing the batch that was started, if it is not finished."""

    def close(self) -> None: ...


class EpisodesInC:
    """Plays the jobs of plain networks without a search, on those of `tasks` that are native."""

    def __init__(self, tasks: Mapping[str, Task], workers: Workers | None = None) -> None:
        self._tasks = {name: NativeTask(task) for name, task in tasks.items() if task.plays_in_c}
        self._workers = workers or Threads(1)
        self._finish_pending: Callable[[], None] | None = None

    def start(self, jobs: Sequence[Job], monitor: Monitor | None) -> Callable[[], dict[int, Episode]]:
        """The result waits for the episodes that C can play, by the index of their job."""
        if self._finish_pending:
            self._finish_pending()
        indices: dict[str, list[int]] = {}
        for index, job in enumerate(jobs):
            if self.can_play(job):
                indices.setdefault(job.task, []).append(index)
        episodes: dict[int, Episode] = {}

        def start_next() -> Batch | None:
            for name, left in indices.items():
                if left:
                    batch = Batch(self._tasks[name], [jobs[index] for index in left], self._workers.reserve)
                    self._workers.start(batch)
                    return batch
            return None

        first = start_next()

        def finish() -> None:
            batch, self._finish_pending = first, None
            try:
                while batch:
                    self._workers.finish(batch, monitor)
                    batch.report(monitor)
                    left = indices[batch.jobs[0].task]
                    episodes.update(zip(left, batch.episodes(), strict=False))
                    del left[: len(batch.jobs)]
                    batch = start_next()
            except BaseException:
                self._workers.abandon()
                raise

        def collect() -> dict[int, Episode]:
            if self._finish_pending is finish:
                finish()
            return episodes

        self._finish_pending = finish
        return collect

    def can_play(self, job: Job) -> bool:
        return type(job.actor.network) is Mlp and job.task in self._tasks and not job.actor.planner

    def close(self) -> None:
        self._workers.close()


class NativeRunner:
    """`open_other` is called only when a job needs it, as one with a torch network or a search does."""

    def __init__(self, tasks: Mapping[str, Task], workers: Workers, open_other: Callable[[], Runner]) -> None:
        self._in_c, self._open_other = EpisodesInC(tasks, workers), open_other
        self._other: Runner | None = None
        self.monitor: Monitor | None = None

    def start(self, jobs: Sequence[Job]) -> Callable[[], list[Episode]]:
        others = [job for job in jobs if not self._in_c.can_play(job)]
        if others:
            self._other = self._other or self._open_other()
            self._other.monitor = self.monitor
        wait_for_others = self._other.start(others) if self._other and others else list[Episode]
        wait_for_c = self._in_c.start(jobs, self.monitor)

        def collect() -> list[Episode]:
            from_c, from_others = wait_for_c(), iter(wait_for_others())
            return [from_c.get(index) or next(from_others) for index in range(len(jobs))]

        return collect

    def close(self) -> None:
        self._in_c.close()
        if self._other:
            self._other.close()


def open_native_runner(
    tasks: Mapping[str, Task], workers: int, timeout: float, open_other: Callable[[], Runner]
) -> NativeRunner:
    """The built-in tasks play on threads. A user's C plays in processes, where a crash does no harm."""
    native = {name: task for name, task in tasks.items() if task.plays_in_c}
    if all(task.is_standard for task in native.values()):
        return NativeRunner(native, Threads(workers), open_other)
    return NativeRunner(native, Processes(native, workers, timeout), open_other)

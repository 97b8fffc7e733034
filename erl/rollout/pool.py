"""Sharing jobs among worker processes, and replacing those that die or hang."""

import contextlib
import logging
import math
import pickle
import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from erl.envs.task import Task
from erl.errors import RunError
from erl.rollout.child import SECONDS_TO_STOP, ChildProcess
from erl.rollout.jobs import ATTEMPTS, Episode, Job, Monitor, repeated_failure
from erl.rollout.kernel_stepping import acts_in_kernel
from erl.rollout.local import LocalRunner
from erl.rollout.task_messages import serialise_tasks

# Importing a simulator on a busy machine takes a while. That does not count against --episode-timeout.
_START_SECONDS = 60
# Smaller batches balance the load better, but need more forward passes. That pays only for steps this slow.
_SLOW_STEP_SECONDS = 1e-3
_FIRST_BATCHES_SHARE = 0.75
_POLL_SECONDS = 0.2
# Episodes that act in the kernel go to whichever worker is free, in batches that take about this long.
# That is long enough for the time of the messages not to matter.
_KERNEL_BATCH_SECONDS = 4e-3
_log = logging.getLogger("erl")


class _WorkerLost(Exception):
    """A worker died or ran out of time."""


class _Worker(ChildProcess):
    def __init__(self, tasks: bytes) -> None:
        super().__init__("erl.rollout.worker")
        self._unsent_tasks: bytes | None = tasks
        self._timed_out = False
        self.seconds, self.steps = 0.0, 0

    def send_tasks(self) -> None:
        if tasks := self._unsent_tasks:
            self._unsent_tasks = None
            self.send(tasks)
            self.play([], _START_SECONDS)  # its answer shows that the worker has started

    def play(self, jobs: Sequence[Job], timeout: float, monitor: Monitor | None = None) -> list[Episode]:
        self.send_tasks()
        start = time.perf_counter()
        reply = self.ask(jobs, timeout, len(jobs), partial(monitor.count, jobs[0]) if monitor else None)
        if reply:
            self.seconds += time.perf_counter() - start
            self.steps += sum(episode.length for episode in reply)
        return list(reply)

    def ask(
        self, work: object, timeout: float, episodes: int, count: Callable[[int], None] | None = None
    ) -> Any:
        """Its reply. `timeout` is for each of the `episodes`, and `count` hears of their steps."""
        watchdog = threading.Timer(min(timeout * max(episodes, 1), threading.TIMEOUT_MAX), self._time_out)
        watchdog.daemon = True
        watchdog.start()
        try:
            self.send(pickle.dumps(work, pickle.HIGHEST_PROTOCOL))
            while isinstance(reply := self.receive(), int):
                if count:
                    count(reply)
        except EOFError:
            late = f"it took longer than --episode-timeout, {timeout:g} s"
            ending = self.end(patience=1)
            raise _WorkerLost(late if self._timed_out else f"its worker {ending}") from None
        finally:
            watchdog.cancel()
        if isinstance(reply, RunError):
            raise reply
        return reply

    def _time_out(self) -> None:
        self._timed_out = True
        self.kill()


def split_into_batches(count: int, workers: int, fine: bool) -> list[range]:
    """Batches of job indices. Jobs are assigned round-robin, because the elites come first and play longest.

    With `fine`, some jobs are left for smaller, later batches, which go to whichever worker is free first.
    """
    batches, start = [], 0
    while start < count:
        stop = min(
            count,
            start + workers * math.ceil((count - start) * (_FIRST_BATCHES_SHARE if fine else 1) / workers),
        )
        batches += [range(first, stop, workers) for first in range(start, min(stop, start + workers))]
        start = stop
    return batches


class ProcessRunner:
    """A thread waits on each worker, so the caller is free until it asks for the episodes.

    With `caller_plays`, the caller then plays the batches that no worker has begun. That is only safe for
    environments that neither hang nor crash.
    """

    def __init__(
        self, tasks: Mapping[str, Task], workers: int, timeout: float, caller_plays: bool = False
    ) -> None:
        self._message = serialise_tasks(tasks)
        self.monitor: Monitor | None = None
        self._tasks, self._timeout = tasks, timeout
        self._workers = [_Worker(self._message) for _ in range(workers)]
        self._local = LocalRunner(tasks) if caller_plays else None
        self._free: queue.SimpleQueue[int] = queue.SimpleQueue()
        for place in range(workers):
            self._free.put(place)
        self._threads = ThreadPoolExecutor(workers)
        self._episode_seconds = _KERNEL_BATCH_SECONDS
        self._lock, self._closed = threading.Lock(), False
        for _ in range(workers * caller_plays):
            self._threads.submit(self._wait_for_start)

    def _wait_for_start(self) -> None:
        """Keeps a thread busy until its worker has started, so that the caller can play in the meantime."""
        place = self._free.get()
        try:
            self._workers[place].send_tasks()  # any failure is reported with its first episode
        finally:
            self._free.put(place)

    def allocate(self, count: int, act_in_kernel: bool = False) -> list[range]:
        """Split the jobs into batches. Timings may decide this, because no episode depends on its batch."""
        if any(task.slow for task in self._tasks.values()):
            return [range(index, index + 1) for index in range(count)]
        processes = len(self._workers) + bool(self._local)
        size = math.ceil(_KERNEL_BATCH_SECONDS / self._episode_seconds)
        if act_in_kernel and processes > 1 and (size * processes < count or (self._local and size >= count)):
            return [range(first, min(first + size, count)) for first in range(0, count, size)]
        slow = all(worker.seconds > _SLOW_STEP_SECONDS * worker.steps for worker in self._workers)
        return split_into_batches(count, processes, fine=slow and processes > 1)

    def start(self, jobs: Sequence[Job]) -> Callable[[], list[Episode]]:
        batches = self.allocate(
            len(jobs), all(acts_in_kernel(self._tasks[job.task], job) for job in jobs[:1])
        )
        parts = [[jobs[index] for index in batch] for batch in batches]
        # If the caller plays too, the first batch is reserved for it.
        kept: list[Future[list[Episode]]] = [Future()] if self._local and parts else []
        futures = kept + [self._threads.submit(self._play, part) for part in parts[len(kept) :]]

        def collect() -> list[Episode]:
            here = {
                place: self._play_here(self._local, part)
                for place, part in enumerate(parts)
                if self._local and futures[place].cancel()
            }
            elsewhere = [future for place, future in enumerate(futures) if place not in here]
            while self.monitor and wait(elsewhere, _POLL_SECONDS, FIRST_EXCEPTION).not_done:
                self.monitor.check()
                if any(future.done() and future.exception() for future in elsewhere):
                    break
            played: dict[int, Episode] = {}
            for place, batch in enumerate(batches):
                played.update(zip(batch, here.get(place) or futures[place].result(), strict=True))
            return [played[index] for index in range(len(jobs))]

        return collect

    def call(self, function: Callable[[Mapping[str, Task]], Any], episodes: int) -> Any:
        """Its result in a worker, in the time allowed for so many `episodes`. None if the worker is lost."""
        place = self._free.get()
        try:
            self._workers[place].send_tasks()
            return self._workers[place].ask(function, self._timeout, episodes)
        except _WorkerLost:
            self._workers[place] = _Worker(self._message)
            return None
        finally:
            self._free.put(place)

    def _play_here(self, local: LocalRunner, jobs: list[Job]) -> list[Episode]:
        start, local.monitor = time.perf_counter(), self.monitor
        episodes = local.play(jobs)
        self._record_episode_time((time.perf_counter() - start) / len(jobs))
        return episodes

    def _record_episode_time(self, episode_seconds: float) -> None:
        self._episode_seconds += 0.2 * (episode_seconds - self._episode_seconds)

    def _play(self, jobs: list[Job]) -> list[Episode]:
        place = self._free.get()
        try:
            if len(jobs) > 1:
                with contextlib.suppress(_WorkerLost):
                    return self._attempt(place, jobs)
            episodes = [self._play_with_retries(place, job) for job in jobs]
            if self.monitor:
                self.monitor.finish(jobs[0], episodes[0])
            return episodes
        finally:
            self._free.put(place)

    def _play_with_retries(self, place: int, job: Job) -> Episode:
        """Jobs are retried one at a time, so that a repeated failure can name its episode."""
        for _ in range(ATTEMPTS):
            try:
                return self._attempt(place, [job])[0]
            except _WorkerLost as lost:
                reason = str(lost)
        raise repeated_failure(job, self._tasks[job.task].source.name, reason)

    def _attempt(self, place: int, jobs: list[Job]) -> list[Episode]:
        try:
            worker = self._workers[place]
            before, episodes = worker.seconds, worker.play(jobs, self._timeout, self.monitor)
            self._record_episode_time((worker.seconds - before) / len(jobs))
            return episodes
        except _WorkerLost as lost:
            with self._lock:
                if self._closed:
                    raise RunError("The runner was closed.") from None
                _log.warning("An episode was lost: %s. The worker is replaced.", lost)
                self._workers[place] = _Worker(self._message)
            raise

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self._free.qsize() < len(self._workers):
            for worker in self._workers:
                worker.kill()
            self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.end(SECONDS_TO_STOP)  # lets the environments close
        # This comes last, because Linux kills a replaced worker as soon as the thread that started it ends.
        self._threads.shutdown(cancel_futures=True)
        if self._local:
            self._local.close()

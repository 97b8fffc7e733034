"""Sharing jobs among worker processes, and replacing those that die or hang."""

import contextlib
import logging
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle

from erl.envs.task import Task
from erl.errors import InputError, RunError
from erl.rollout.jobs import Episode, Job
from erl.rollout.worker import receive, send
from erl.user_code import SOURCES

ATTEMPTS = 3
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Importing a simulator on a busy machine takes a while, and is not the episode's fault.
_START_SECONDS = 60
# Each extra batch makes network calls of its own. Only beside steps this slow do they cost less than waiting.
_SLOW_STEP_SECONDS = 1e-3
_FIRST_DEAL = 0.75
_log = logging.getLogger("erl")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Lost(Exception):
    """A worker died or ran out of time."""


class _Worker:
    def __init__(self, tasks: bytes) -> None:
        path = os.pathsep.join(
            [str(Path(__file__).parents[2]), *(entry or os.getcwd() for entry in sys.path)]
        )
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "erl.rollout.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD | {"PYTHONPATH": path},
            process_group=None if sys.platform == "win32" else 0,  # out of Ctrl-C's reach
        )
        self._greeting: bytes | None = tasks
        self._timed_out = False
        self.seconds, self.steps = 0.0, 0

    def play(self, jobs: Sequence[Job], timeout: float) -> list[Episode]:
        assert self.process.stdin and self.process.stdout
        watchdog = threading.Timer(min(timeout * max(len(jobs), 1), threading.TIMEOUT_MAX), self._time_out)
        watchdog.daemon = True
        try:
            if self._greeting is not None:
                self._greet(self._greeting)
            watchdog.start()
            start = time.perf_counter()
            send(self.process.stdin, pickle.dumps(jobs, pickle.HIGHEST_PROTOCOL))
            reply = pickle.loads(receive(self.process.stdout))
        except (EOFError, OSError, ValueError):
            if self._timed_out:
                raise _Lost(f"it took longer than --episode-timeout, {timeout:g} s") from None
            self.kill()
            code = self.process.wait()
            cause = (
                f"from signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with exit code {code}"
            )
            raise _Lost(f"its worker died {cause}") from None
        finally:
            watchdog.cancel()
        if isinstance(reply, RunError):
            raise reply
        if reply:
            self.seconds += time.perf_counter() - start
            self.steps += sum(episode.length for episode in reply)
        return list(reply)

    def _greet(self, tasks: bytes) -> None:
        """Send the tasks, and an empty batch whose answer shows that the worker has started."""
        assert self.process.stdin
        self._greeting = None
        send(self.process.stdin, tasks)
        self.play([], _START_SECONDS)

    def _time_out(self) -> None:
        self._timed_out = True
        self.kill()

    def kill(self) -> None:
        """End the worker, and any process that its environment started."""
        if sys.platform != "win32" and self.process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()

    def stop(self, politely: bool = False) -> None:
        assert self.process.stdin and self.process.stdout
        if politely and self._greeting is None:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                send(self.process.stdin, b"stop")  # lets the environments close
                self.process.wait(5)
        self.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        self.process.stdout.close()


def shares(count: int, workers: int, fine: bool) -> list[range]:
    """Batches of job indices, dealt like cards, since the elites come first and play longest.

    Fine ones hold a few jobs back, for whichever worker is free first.
    """
    batches, start = [], 0
    while start < count:
        stop = min(
            count, start + workers * math.ceil((count - start) * (_FIRST_DEAL if fine else 1) / workers)
        )
        batches += [range(first, stop, workers) for first in range(start, min(stop, start + workers))]
        start = stop
    return batches


class ProcessRunner:
    """A thread waits on each worker, so the caller is free until it asks for the episodes."""

    def __init__(self, tasks: Mapping[str, Task], workers: int, timeout: float) -> None:
        try:
            code = [SOURCES[task.source.module] for task in tasks.values() if task.source.module in SOURCES]
            self._message = pickle.dumps((code, cloudpickle.dumps(tasks)))
        except Exception as error:
            raise InputError(
                f"The environment cannot be sent to a worker ({error}). Use --workers 0."
            ) from error
        self._tasks, self._timeout = tasks, timeout
        self._workers = [_Worker(self._message) for _ in range(workers)]
        self._free: queue.SimpleQueue[int] = queue.SimpleQueue()
        for place in range(workers):
            self._free.put(place)
        self._threads = ThreadPoolExecutor(workers)
        self._lock, self._closed = threading.Lock(), False

    def deal(self, count: int) -> list[range]:
        """The clock may decide this, since no episode depends on its batch."""
        slow = all(worker.seconds > _SLOW_STEP_SECONDS * worker.steps for worker in self._workers)
        return shares(count, len(self._workers), fine=slow and len(self._workers) > 1)

    def start(self, jobs: Sequence[Job]) -> Callable[[], list[Episode]]:
        batches = self.deal(len(jobs))
        futures = [self._threads.submit(self._play, [jobs[index] for index in batch]) for batch in batches]

        def collect() -> list[Episode]:
            played: dict[int, Episode] = {}
            for batch, future in zip(batches, futures, strict=True):
                played.update(zip(batch, future.result(), strict=True))
            return [played[index] for index in range(len(jobs))]

        return collect

    def _play(self, jobs: list[Job]) -> list[Episode]:
        place = self._free.get()
        try:
            if len(jobs) > 1:
                with contextlib.suppress(_Lost):
                    return self._attempt(place, jobs)
            return [self._play_alone(place, job) for job in jobs]
        finally:
            self._free.put(place)

    def _play_alone(self, place: int, job: Job) -> Episode:
        """One job at a time, so that a lasting failure names its episode."""
        for _ in range(ATTEMPTS):
            try:
                return self._attempt(place, [job])[0]
            except _Lost as lost:
                reason = str(lost)
        raise RunError(
            f"The environment {self._tasks[job.task].source.name} failed {ATTEMPTS} times, playing "
            f"{job.policy} with seed {job.seed}: {reason}. To debug it, play in this process with "
            "--workers 0."
        )

    def _attempt(self, place: int, jobs: list[Job]) -> list[Episode]:
        try:
            return self._workers[place].play(jobs, self._timeout)
        except _Lost as lost:
            with self._lock:
                if self._closed:
                    raise RunError("The runner was closed.") from None
                _log.warning("An episode was lost: %s. The worker is replaced.", lost)
                self._workers[place].stop()
                self._workers[place] = _Worker(self._message)
            raise

    def close(self) -> None:
        with self._lock:
            self._closed = True
        idle = self._free.qsize() == len(self._workers)
        if not idle:
            for worker in self._workers:
                worker.kill()
            self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.stop(politely=idle)
        self._threads.shutdown()

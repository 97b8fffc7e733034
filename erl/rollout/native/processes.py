"""Playing batches in worker processes, through memory that they share with this one.

A user's C code plays here. It then cannot crash the run or write over its memory, an endless loop in it can
be ended, and its global variables and `rand()` are never used by two threads at once.
"""

import logging
import pickle
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from erl.envs.task import Task
from erl.errors import RunError
from erl.rollout.child import ChildProcess
from erl.rollout.jobs import ATTEMPTS, Monitor, repeated_failure
from erl.rollout.native.batches import Batch
from erl.rollout.native.library import NativeTask
from erl.rollout.native.shared_memory import SharedMemory, open_shared
from erl.rollout.native.structures import DONE, NEXT_JOB, WAITING, WIDEST_LAYER
from erl.rollout.native.threads import POLL_SECONDS, STEPS_PER_WORKER
from erl.rollout.task_messages import deserialise_tasks, serialise_tasks

_log = logging.getLogger("erl")


class _Worker(ChildProcess):
    def __init__(self, number: int, tasks: bytes) -> None:
        super().__init__(__name__)
        self.number, self._tasks, self.timed_out = number, tasks, False

    def play(self, request: bytes) -> RunError | bool:
        """Whether it is still alive afterwards, or else the error that it met."""
        if self._tasks:
            self.send(self._tasks)
            self._tasks = b""
        self.send(request)
        try:
            return self.receive() or True
        except EOFError:
            return False


class Processes:
    """A thread waits for each worker. One that dies or takes over `timeout` seconds a job is replaced."""

    def __init__(self, tasks: Mapping[str, Task], count: int, timeout: float) -> None:
        self._message, self._timeout = serialise_tasks(tasks), timeout
        self._workers = [_Worker(number, self._message) for number in range(1, count + 1)]
        self._pool = ThreadPoolExecutor(count)
        self._playing: dict[Future[RunError | bool], _Worker] = {}
        self._memory, self._mean_length = SharedMemory(1 << 20), float(STEPS_PER_WORKER)

    def reserve(self, size: int) -> np.ndarray:
        if size > len(self._memory.bytes):
            self._memory.close()
            self._memory = SharedMemory(1 << size.bit_length())
        return self._memory.bytes

    def start(self, batch: Batch) -> None:
        count = min(len(batch.jobs), int(len(batch.jobs) * self._mean_length / STEPS_PER_WORKER))
        self._playing = {}
        for worker in self._workers[: max(count, 1)]:
            request = pickle.dumps(
                (batch.jobs[0].task, self._memory.name, len(self._memory.bytes), worker.number)
            )
            self._playing[self._pool.submit(worker.play, request)] = worker

    def finish(self, batch: Batch, monitor: Monitor | None) -> None:
        failures = Counter[int]()
        while True:
            self._wait(batch, monitor)
            for future, worker in self._playing.items():
                if isinstance(answer := future.result(), RunError):
                    raise answer
                if not answer:
                    self._replace(worker, batch, failures)
            self._playing = {}
            unfinished = batch.results["status"] != DONE
            if not unfinished.any():
                break
            batch.results["status"][unfinished], batch.header[NEXT_JOB] = WAITING, 0
            self.start(batch)
        self._mean_length = batch.steps_done() / len(batch.jobs)

    def _wait(self, batch: Batch, monitor: Monitor | None) -> None:
        first_seen: dict[int, float] = {}
        while wait(self._playing, POLL_SECONDS).not_done:
            batch.report(monitor)
            now, statuses = time.monotonic(), batch.results["status"].copy()
            for index in np.flatnonzero(statuses > 0).tolist():
                if now - first_seen.setdefault(index, now) > self._timeout:
                    for future, worker in self._playing.items():
                        if worker.number == statuses[index] and not future.done():
                            worker.timed_out = True
                            worker.kill()

    def _replace(self, worker: _Worker, batch: Batch, failures: Counter[int]) -> None:
        reason = f"its worker {worker.end(patience=1)}"
        if worker.timed_out:
            reason = f"it took longer than --episode-timeout, {self._timeout:g} s"
        statuses = batch.results["status"]
        # A worker that died between episodes counts against the first that is left.
        index = int(np.argmax(statuses == worker.number if worker.number in statuses else statuses != DONE))
        failures[index] += 1
        if failures[index] >= ATTEMPTS:
            raise repeated_failure(batch.jobs[index], batch.task.task.source.name, reason)
        _log.warning("An episode was lost: %s. The worker is replaced.", reason)
        self._workers[worker.number - 1] = _Worker(worker.number, self._message)

    def _end(self, workers: list[_Worker]) -> None:
        for worker in workers:
            worker.kill()
        wait(self._playing)
        self._playing = {}
        for worker in workers:
            worker.end()

    def abandon(self) -> None:
        self._end(busy := list(self._playing.values()))
        for worker in busy:
            self._workers[worker.number - 1] = _Worker(worker.number, self._message)

    def close(self) -> None:
        self._end(self._workers)
        self._pool.shutdown()
        self._memory.close()


def serve(requests: Iterator[bytes], reply: Callable[[object], None]) -> None:
    """A worker gets the tasks, and then requests to play from the shared batch. It answers None when done."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent decides when to stop
    greeting, tasks, memory = next(requests, b""), dict[str, NativeTask](), np.zeros(0, np.uint8)
    for name, memory_name, size, number in map(pickle.loads, requests):
        try:
            tasks = tasks or {name: NativeTask(task) for name, task in deserialise_tasks(greeting).items()}
            if size != len(memory):
                memory = open_shared(memory_name, size)
            tasks[name].play(memory.ctypes.data, int(memory.view(np.int64)[WIDEST_LAYER]), number)
        except Exception as error:
            reply(
                RunError(
                    f"A worker failed with {type(error).__name__}: {error}. --workers 0 plays without one."
                )
            )
        else:
            reply(None)

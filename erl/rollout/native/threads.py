"""Playing batches on threads of this process."""

from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from erl.envs.native.simulator import aligned_bytes
from erl.rollout.jobs import Monitor
from erl.rollout.native.batches import Batch
from erl.rollout.native.structures import STOP

POLL_SECONDS = 0.2
# The calling thread returns to Python after this many steps, so that it can be interrupted. It does not play
# at all in a batch with episodes longer than the second number.
_STEPS_BETWEEN_CHECKS, _LONGEST_OWN_EPISODE = 200_000, 2_000_000
# Waking a thread or a process takes about as long as playing this many steps.
STEPS_PER_WORKER = 500


class Threads:
    """The calling thread is one of the `count`, and plays once it asks for the episodes."""

    def __init__(self, count: int) -> None:
        self._count, self._pool = count, ThreadPoolExecutor(count)
        self._memory, self._mean_length = aligned_bytes(0), float(STEPS_PER_WORKER)
        self._helpers: list[Future[int]] = []
        self._batch: Batch | None = None
        self._plays_here = True

    def reserve(self, size: int) -> np.ndarray:
        if size > len(self._memory):
            self._memory = aligned_bytes(size + size // 2)
        return self._memory

    def start(self, batch: Batch) -> None:
        count = min(self._count, len(batch.jobs), int(len(batch.jobs) * self._mean_length / STEPS_PER_WORKER))
        self._batch, self._plays_here = batch, batch.longest_cap <= _LONGEST_OWN_EPISODE
        self._helpers = [
            self._pool.submit(batch.task.play, batch.address, batch.widest_layer, worker)
            for worker in range(1 + self._plays_here, max(count, 1) + 1)
        ]

    def finish(self, batch: Batch, monitor: Monitor | None) -> None:
        while self._plays_here and (
            batch.task.play(batch.address, batch.widest_layer, 1, _STEPS_BETWEEN_CHECKS)
            >= _STEPS_BETWEEN_CHECKS
        ):
            batch.report(monitor)
        # A helper that has not woken yet would find no job.
        playing = [helper for helper in self._helpers if not (self._plays_here and helper.cancel())]
        while playing and wait(playing, POLL_SECONDS).not_done:
            batch.report(monitor)
        for helper in playing:
            helper.result()
        self._batch, self._mean_length = None, batch.steps_done() / len(batch.jobs)

    def abandon(self) -> None:
        if self._batch:
            self._batch.header[STOP] = 1
            wait([helper for helper in self._helpers if not helper.cancelled()])
            self._batch = None

    def close(self) -> None:
        self.abandon()
        self._pool.shutdown()

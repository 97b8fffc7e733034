"""Playing episodes on a Ray cluster.

Each large array is put in Ray's object store once, by its contents, and jobs only refer to it. So a
policy's weights leave this process once, however many episodes and slots play them.
"""

import contextlib
import hashlib
import io
import pickle
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from erl.envs.task import Task
from erl.errors import RunError
from erl.rollout.cluster.code_bundle import pack
from erl.rollout.cluster.connection import connected_ray
from erl.rollout.cluster.slots import ATTEMPTS, SlotLost, SlotResources, SlotTimedOut, open_slots
from erl.rollout.jobs import Episode, Job, Monitor, repeated_failure
from erl.rollout.local import LocalRunner
from erl.rollout.pool import split_into_batches

# A smaller array costs less to repeat than to fetch.
_SHARED_BYTES = 1024
_STORE_BYTES = 64 << 20


class RayRunner:
    """Without a count of `slots`, it takes the cluster's free CPUs, up to `most_useful`.

    `bytes_sent` and `bytes_received` count jobs, weights and episodes, without Ray's own framing.
    """

    def __init__(
        self,
        tasks: Mapping[str, Task],
        address: str,
        *,
        slots: int | None,
        most_useful: int,
        episode_timeout: float,
        patience: float,
    ) -> None:
        self._tasks, self._timeout = tasks, episode_timeout
        self.monitor: Monitor | None = None
        self._stored: OrderedDict[bytes, tuple[Any, int]] = OrderedDict()
        self._stored_bytes = self.bytes_sent = self.bytes_received = 0
        bundle, self._exit_stack = pack(partial(_EpisodeService, tasks)), contextlib.ExitStack()
        self._slots = self._exit_stack.enter_context(
            open_slots(
                address, bundle, SlotResources(), count=slots, most_useful=most_useful, patience=patience
            )
        )

    @property
    def ready_slots(self) -> int:
        return self._slots.ready

    def start(self, jobs: Sequence[Job]) -> Callable[[], list[Episode]]:
        # For each batch under way: its jobs' indices, and how often its one job has been lost alone.
        pending: dict[Future[bytes], tuple[Sequence[int], int]] = {}

        def submit(batch: Sequence[int], losses: int, is_retry: bool) -> None:
            message, timeout = self._message([jobs[index] for index in batch]), self._timeout * len(batch)
            future = self._slots.submit(lambda slot: slot.call("play", *message, timeout=timeout), is_retry)
            pending[future] = batch, losses

        def collect() -> list[Episode]:
            episodes: dict[int, Episode] = {}
            while pending:
                if self.monitor:
                    self.monitor.check()
                for future in self._slots.finished(pending):
                    batch, losses = pending.pop(future)
                    try:
                        reply = future.result()
                    except SlotLost as lost:
                        losses += len(batch) == 1
                        if losses == ATTEMPTS:
                            raise self._repeated_failure(jobs[batch[0]], lost) from None
                        # Jobs are retried one at a time, so that a repeated failure can name its episode.
                        for index in batch:
                            submit([index], losses, is_retry=True)
                    else:
                        self.bytes_received += len(reply)
                        episodes.update(zip(batch, pickle.loads(reply), strict=True))
                        for index in batch if self.monitor else ():
                            self._report(jobs[index], episodes[index])
            return [episodes[index] for index in range(len(jobs))]

        ready = max(self.ready_slots, 1)
        for batch in split_into_batches(len(jobs), ready, fine=ready > 1):
            submit(batch, 0, is_retry=False)
        return collect

    def _report(self, job: Job, episode: Episode) -> None:
        assert self.monitor is not None
        self.monitor.count(job, episode.length)
        self.monitor.finish(job, episode)

    def _message(self, jobs: list[Job]) -> list[Any]:
        """The pickled jobs, then a reference to each array that the pickle leaves out."""
        stream = io.BytesIO()
        pickler = _PicklerWithoutArrays(stream)
        pickler.dump(jobs)
        self.bytes_sent += stream.tell()
        return [stream.getvalue(), *map(self._reference, pickler.arrays)]

    def _reference(self, array: np.ndarray) -> Any:
        data = pickle.dumps(array, pickle.HIGHEST_PROTOCOL)
        key = hashlib.sha256(data).digest()
        if key not in self._stored:
            self._stored[key] = connected_ray().put(data), len(data)
            self._stored_bytes += len(data)
            self.bytes_sent += len(data)
        self._stored.move_to_end(key)
        while self._stored_bytes > _STORE_BYTES and len(self._stored) > 1:
            self._stored_bytes -= self._stored.popitem(last=False)[1][1]
        return self._stored[key][0]

    def _repeated_failure(self, job: Job, lost: SlotLost) -> RunError:
        late = f"it took longer than --episode-timeout, {self._timeout:g} s"
        reason = late if isinstance(lost, SlotTimedOut) else lost
        return repeated_failure(job, self._tasks[job.task].source.name, reason, " and without --ray")

    def close(self) -> None:
        self._stored.clear()
        self._exit_stack.close()


class _PicklerWithoutArrays(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.arrays: list[np.ndarray] = []
        self._places: dict[int, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, np.ndarray) or value.nbytes < _SHARED_BYTES:
            return None
        if id(value) not in self._places:
            self._places[id(value)] = len(self.arrays)
            self.arrays.append(value)
        return self._places[id(value)]


class _UnpicklerWithArrays(pickle.Unpickler):
    def __init__(self, message: bytes, arrays: Sequence[bytes]) -> None:
        super().__init__(io.BytesIO(message))
        self._arrays = [pickle.loads(data) for data in arrays]

    def persistent_load(self, place: int) -> Any:
        return self._arrays[place]


class _EpisodeService:
    """The service that plays jobs in each slot."""

    def __init__(self, tasks: Mapping[str, Task], _scratch: Path) -> None:
        for task in tasks.values():
            task.source.make().close()  # so that a missing package is reported now, not in an episode
        self._runner = LocalRunner(tasks)

    def play(self, message: bytes, *arrays: bytes) -> bytes:
        episodes = self._runner.play(_UnpicklerWithArrays(message, arrays).load())
        return pickle.dumps(episodes, pickle.HIGHEST_PROTOCOL)

    def close(self) -> None:
        self._runner.close()

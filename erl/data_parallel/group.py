"""The first process of data-parallel training, which starts the others, hands them work and watches them.

It alone holds the run's state. The others are sent all that they need, so a run can resume with any number.
"""

import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch

from erl.data_parallel import worker
from erl.data_parallel.connection import Connection
from erl.errors import RunError
from erl.plugins.user_code import SOURCES
from erl.rollout.child import SECONDS_TO_STOP, ChildProcess
from portfolio.modules.splitting import split_among
from portfolio.processes import Processes, ProcessLost

T = TypeVar("T")


class ProcessGroup(Processes):
    def __init__(self, count: int, device: str) -> None:
        self.count, self._device = count, device
        self._connection: Connection | None = None
        self._children: list[ChildProcess] = []
        self._shared: Any = None
        # How each of the other processes ended, in the order in which they did.
        self._endings: list[str] = []
        self._has_ending = threading.Event()

    @contextmanager
    def opened(self) -> Iterator[None]:
        watchers: list[threading.Thread] = []
        self._children, self._endings, self._has_ending = [], [], threading.Event()
        with tempfile.TemporaryDirectory(prefix="erl-") as folder:
            try:
                meeting = str(Path(folder) / "meeting")
                self._start_children(meeting)
                for rank, child in enumerate(self._children, 1):
                    watchers.append(threading.Thread(target=self._watch, args=(rank, child), daemon=True))
                    watchers[-1].start()
                self._connect(meeting)
                yield
            except ProcessLost as error:
                self._has_ending.wait(SECONDS_TO_STOP)
                cause = self._endings[0] if self._endings else error
                raise RunError(
                    f"{cause}\nThe run can resume from its last checkpoint, also with another "
                    "--data-parallel. If memory ran out, lower that number or --batch-size."
                ) from None
            finally:
                for child in self._children:
                    child.kill()
                for watcher in watchers:
                    watcher.join()
                for child in self._children:
                    child.end()
                self._connection = self._shared = None

    def _start_children(self, meeting: str) -> None:
        """Returns when all have loaded torch and the user's code, which is what may take long or fail."""
        for rank in range(1, self.count):
            gpu = None
            if self._device == "cuda":
                gpu = (torch.cuda.current_device() + rank) % torch.cuda.device_count()
            self._children.append(child := ChildProcess(worker.__name__))
            child.send(pickle.dumps(([*SOURCES.values()], gpu, meeting, rank, self.count, self._device)))
        for rank, child in enumerate(self._children, 1):
            if self._await_reply(rank, child):
                raise ProcessLost

    def _connect(self, meeting: str) -> None:
        try:
            self._connection = Connection(meeting, 0, self.count, self._device)
        except RuntimeError as error:
            raise ProcessLost(f"The processes could not connect: {str(error).splitlines()[0]}") from error

    def _await_reply(self, rank: int, child: ChildProcess) -> bool:
        """Whether the reply, or the lack of one, says that the process has ended."""
        try:
            traceback = child.receive()
            ending = traceback and f"failed:\n{traceback}"
        except EOFError:
            ending = f"{child.end(SECONDS_TO_STOP)}."
        if ending:
            self._endings.append(f"Process {rank + 1} of {self.count} in data-parallel training {ending}")
            self._has_ending.set()
        return bool(ending)

    def _watch(self, rank: int, child: ChildProcess) -> None:
        """When one process ends, all are ended, so that none is left waiting for it."""
        self._await_reply(rank, child)
        for each in self._children:
            each.kill()
        if connection := self._connection:
            connection.abort()

    def share(self, subject: Any) -> None:
        if self._connection:
            self._send(self._connection, (None, subject, None), None)
            self._shared = subject

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        if not (connection := self._connection):
            return function(*arguments)
        self._send(connection, (function, arguments, worker.global_state(connection)), self._shared)
        with split_among(connection):
            result = function(*arguments)
        connection.finish()
        self._require_all()  # what was computed with an aborted connection is not to be kept
        return result

    def _send(self, connection: Connection, request: Any, shared: Any) -> None:
        def deliver(message: bytes) -> None:
            for child in self._children:
                child.send(message)

        self._require_all()
        connection.send(request, shared, deliver)

    def _require_all(self) -> None:
        if self._endings:
            raise ProcessLost

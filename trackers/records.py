"""Copying a run's logs to its record in an experiment tracker, on a thread, so that training never waits."""

import queue
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from trackers.scalars import Row, scalars

Ending = Literal["finished", "stopped", "failed"]
Step = tuple[int, dict[str, float]]
"""A frame count, and the numbers that were logged at it."""

DEFAULT_PROJECT = "erl-engine"
# These have a row for each member or evaluation, and progress summarises them.
_UNSENT_LOGS = ("population", "improvements")
_STEPS_PER_BATCH = 100
_SECONDS_BETWEEN_BATCHES = 2.0
_SECONDS_TO_WAIT_FOR_AN_ANSWER = 60.0


@dataclass(frozen=True)
class RunDescription:
    """What a tracker is told of a run. None of it holds a secret."""

    folder: Path
    identifier: str
    """Stays the same when the run is resumed, so that its record is found again."""
    name: str
    settings: dict[str, Any]
    adjustable_settings: dict[str, Any]
    """Those that may change when the run is resumed."""


class Record(Protocol):
    """A run's record in a tracker. It is made on the caller's thread and then used on one other thread."""

    def send(self, steps: Sequence[Step]) -> None:
        """Add the steps that it does not have yet. A resumed run repeats some, and trackers delete none."""

    def end(self, ending: Ending) -> None: ...


class RecordMirror:
    """`clean` is for `scalars`. The record's errors are raised by the next `append` or `close`."""

    def __init__(self, record: Record, clean: Callable[[str], str]) -> None:
        self._record, self._clean = record, clean
        self._waiting: queue.SimpleQueue[Step] = queue.SimpleQueue()
        self._ending: Ending = "stopped"
        self._closing = threading.Event()
        self._batches_sent = 0
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._send_until_closed, daemon=True)
        self._thread.start()

    def append(self, tables: Mapping[str, Iterable[Row]]) -> None:
        if self._error:
            raise self._error
        steps: dict[int, dict[str, float]] = {}
        for log, rows in tables.items():
            for row in () if log in _UNSENT_LOGS else rows:
                numbers = steps.setdefault(int(row["frames"]), {})
                numbers |= dict(scalars(log, [row], self._clean))
        for frames in sorted(steps):
            self._waiting.put((frames, steps[frames]))

    def close(self, ending: Ending) -> None:
        """Wait for the rest to be sent, for as long as the tracker keeps answering."""
        self._ending = ending
        self._closing.set()
        while self._thread.is_alive():
            before = self._batches_sent
            self._thread.join(_SECONDS_TO_WAIT_FOR_AN_ANSWER)
            if self._thread.is_alive() and self._batches_sent == before:
                raise TimeoutError(f"it has not answered for {_SECONDS_TO_WAIT_FOR_AN_ANSWER:g} seconds")
        if self._error:
            raise self._error

    def _send_until_closed(self) -> None:
        try:
            is_last = False
            while not is_last:
                is_last = self._closing.wait(_SECONDS_BETWEEN_BATCHES)
                while count := min(self._waiting.qsize(), _STEPS_PER_BATCH):
                    self._record.send([self._waiting.get() for _ in range(count)])
                    self._batches_sent += 1
            self._record.end(self._ending)
        except Exception as error:
            self._error = error

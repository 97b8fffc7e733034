"""Stopping a run: on a signal, when the time limit is up, or at a test return."""

import logging
import signal
import threading
import time
from types import FrameType
from typing import Any, Self

_log = logging.getLogger("erl")


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, which can be resumed."""

    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.number = number


class Stopper:
    """The first Ctrl-C or SIGTERM is noted for the loop to see; the second raises at once."""

    def __init__(self, time_limit: float | None) -> None:
        self._deadline = None if time_limit is None else time.monotonic() + time_limit
        self._previous: dict[int, Any] = {}
        self.signal: int | None = None
        self.waits = True

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {
                number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        if self.signal is not None:
            raise Interrupted(number)
        self.signal = number
        when = "generation, or a few seconds" if self.waits else "step"
        _log.warning(
            "Stopping after this %s. Press Ctrl-C again to stop at once; the run stays resumable.", when
        )

    @property
    def due(self) -> bool:
        return self.signal is not None or (self._deadline is not None and time.monotonic() >= self._deadline)

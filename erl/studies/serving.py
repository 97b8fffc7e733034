"""A process that completes the runs that its parent sends, one after another, and writes back events."""

import contextlib
import ctypes
import logging
import os
import pickle
import queue
import signal
import sys
import threading
import time
from typing import IO

import gymnasium

from erl.rollout.worker import receive, send
from erl.studies.execution import Event, Failed, Progressed, complete_run

SECONDS_TO_STOP = 5
_SECONDS_BETWEEN_REPORTS = 0.25
_PR_SET_PDEATHSIG = 1


def serve(orders_pipe: int, events_pipe: int) -> None:
    if sys.platform == "linux":
        # A killed parent takes this process along even if a simulator holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    orders, events = os.fdopen(orders_pipe, "rb"), os.fdopen(events_pipe, "wb")
    last_report = 0.0

    def report(event: Event) -> None:
        nonlocal last_report
        if not isinstance(event, Progressed) or time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            send(events, pickle.dumps(event))

    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    running = threading.Event()
    threading.Thread(target=_listen, args=(orders, inbox, running), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        while order := inbox.get():
            try:
                config, registered = pickle.loads(order)
            except Exception as error:  # unpickling imports the user's modules, which may raise anything
                report(Failed(f"Its settings cannot be loaded in another process: {error!r}."))
                continue
            gymnasium.registry.update(registered)
            running.set()
            complete_run(config, report)
            running.clear()
    sys.stdout.flush()
    os._exit(0)  # a thread that an environment left behind must not keep this process alive


def _listen(orders: IO[bytes], inbox: "queue.SimpleQueue[bytes]", running: threading.Event) -> None:
    """When the orders end, give the current run a moment to save a checkpoint, then end this process."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(receive(orders))
    inbox.put(b"")
    if running.is_set():
        logging.disable(logging.WARNING)  # the parent tells the user, once
        signal.raise_signal(signal.SIGINT)
    time.sleep(SECONDS_TO_STOP)
    os._exit(1)

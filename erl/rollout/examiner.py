"""Running the probes: in a child process if possible, so that a crash or a hang cannot take the run along."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from erl.envs.findings import Findings
from erl.envs.probes import probes
from erl.envs.task import Task
from erl.errors import InputError, RunError
from erl.rollout.child import SECONDS_TO_STOP, Child
from erl.rollout.worker import packed, unpacked
from erl.user_code import is_command_line

_MOST_SECONDS = 15


def examine(task: Task, timeout: float) -> Findings:
    """A script may have changed its modules, so its environments are probed in its own process."""
    return _in_a_child(task, timeout) if is_command_line() else [*_bounded(task)][-1]


def _bounded(task: Task) -> Iterator[Findings]:
    deadline = time.monotonic() + _MOST_SECONDS
    with contextlib.closing(probes(task)) as results:
        for found in results:
            if found.unfinished and time.monotonic() > deadline:
                yield replace(found, is_exclusive=False, unfinished=f"the probes took over {_MOST_SECONDS} s")
                return
            yield found


def _in_a_child(task: Task, timeout: float) -> Findings:
    child, found, start = Child(__name__), Findings(unfinished="on starting"), time.monotonic()
    try:
        child.send(packed({"": task}))
        while True:
            watchdog = threading.Timer(timeout, child.kill)
            watchdog.daemon = True
            watchdog.start()
            try:
                reply = child.receive()
            except EOFError:
                ending = child.end(1) if watchdog.is_alive() else "hung"
                return replace(found, unfinished=f"its process {ending} {found.unfinished}")
            finally:
                watchdog.cancel()
            if isinstance(reply, Exception):
                raise reply
            if reply is None:
                return found
            if (found := reply).step_ms:
                timeout = min(timeout, SECONDS_TO_STOP + 3 * (time.monotonic() - start))
    finally:
        child.end(SECONDS_TO_STOP)


def serve(orders: Iterator[bytes], reply: Callable[[object], None]) -> None:
    for order in orders:
        try:
            for found in _bounded(unpacked(order)[""]):
                reply(found)
            reply(None)
        except (InputError, RunError) as error:
            reply(error)

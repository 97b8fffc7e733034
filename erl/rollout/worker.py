"""What a rollout process does. It gets the tasks, then batches of jobs, and replies with episodes."""

import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Iterator

from erl.errors import RunError
from erl.rollout.lockstep import LocalRunner
from erl.user_code import import_source


def _runner_for(greeting: bytes) -> LocalRunner:
    """The user's files come as the parent read them, since they may have been edited by now."""
    code, tasks = pickle.loads(greeting)
    for path, source in code:
        import_source(path, source)
    return LocalRunner(pickle.loads(tasks))


def serve(orders: Iterator[bytes], reply: Callable[[object], None]) -> None:
    if sys.platform != "win32":
        os.nice(5)  # the parent's updates are the longer path
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent decides when to stop
    greeting, runner = next(orders, b""), None
    for order in orders:
        try:
            runner = runner or _runner_for(greeting)
            reply(runner.play(pickle.loads(order)))
        except RunError as error:
            reply(RunError(str(error)))
        except Exception:
            details = traceback.format_exc().rstrip()
            reply(RunError(f"A worker failed; --workers 0 plays without one.\n{details}"))
    if runner:
        runner.close()

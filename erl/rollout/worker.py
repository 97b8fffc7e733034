"""What a rollout process does. It gets the tasks, then batches of jobs, and replies with episodes."""

import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping

import cloudpickle

from erl.envs.task import Task
from erl.errors import InputError, RunError
from erl.plugins.user_code import SOURCES, import_source
from erl.rollout.jobs import TRAIN, Episode, Job
from erl.rollout.local import LocalRunner

_SECONDS_BETWEEN_COUNTS = 0.25


def serialise_tasks(tasks: Mapping[str, Task]) -> bytes:
    """The user's files go as this process read them, since they may have been edited by now."""
    code = [
        SOURCES[module]
        for task in tasks.values()
        for module in task.source.modules.values()
        if module in SOURCES
    ]
    try:
        return pickle.dumps((code, cloudpickle.dumps(tasks)))
    except Exception as error:  # an object's own pickling may raise anything
        raise InputError(f"The environment cannot be sent to a worker ({error}). Use --workers 0.") from error


def deserialise_tasks(message: bytes) -> Mapping[str, Task]:
    code, tasks = pickle.loads(message)
    for path, source in code:
        import_source(path, source)
    return pickle.loads(tasks)


class _Counter:
    """The watch in a worker. Before its episodes, it replies with counts of the steps taken."""

    def __init__(self, reply: Callable[[object], None], is_slow: bool) -> None:
        self._reply, self._is_slow, self._steps, self._told = reply, is_slow, 0, time.monotonic()

    def count(self, job: Job, steps: int) -> None:
        self._steps += steps

    def finish(self, job: Job, episode: Episode) -> None:
        if self._is_slow:
            self._told = 0
            self.check()

    def check(self) -> None:
        if time.monotonic() - self._told > _SECONDS_BETWEEN_COUNTS:
            self._reply(self._steps)
            self._steps, self._told = 0, time.monotonic()


def serve(orders: Iterator[bytes], reply: Callable[[object], None]) -> None:
    if sys.platform != "win32":
        os.nice(5)  # the parent's updates are the longer path
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent decides when to stop
    greeting, runner = next(orders, b""), None
    for order in orders:
        try:
            if runner is None:
                runner = LocalRunner(tasks := deserialise_tasks(greeting))
                runner.monitor = _Counter(reply, any(task.slow for task in tasks.values()))
                if (train := tasks.get(TRAIN)) and train.is_standard:
                    train.source.make().close()  # its imports belong to the start, not to an episode
            reply(runner.play(pickle.loads(order)))
        except RunError as error:
            reply(RunError(str(error)))
        except (Exception, SystemExit):
            details = traceback.format_exc().rstrip()
            reply(RunError(f"A worker failed; --workers 0 plays without one.\n{details}"))
    if runner:
        runner.close()

"""The main loop of a worker process. It gets the tasks, then batches of jobs, and replies with episodes.

In place of a batch it may get a function, which it calls with the tasks.
"""

import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator

from erl.errors import RunError
from erl.rollout.jobs import TRAIN, Episode, Job
from erl.rollout.local import LocalRunner
from erl.rollout.task_messages import deserialise_tasks

_SECONDS_BETWEEN_COUNTS = 0.25


class _StepReporter:
    """The monitor in a worker. While episodes play, it sends the parent the number of steps taken."""

    def __init__(self, reply: Callable[[object], None], is_slow: bool) -> None:
        self._reply, self._is_slow, self._steps, self._last_report = reply, is_slow, 0, time.monotonic()

    def count(self, job: Job, steps: int) -> None:
        self._steps += steps

    def finish(self, job: Job, episode: Episode) -> None:
        if self._is_slow:
            self._last_report = 0
            self.check()

    def check(self) -> None:
        if time.monotonic() - self._last_report > _SECONDS_BETWEEN_COUNTS:
            self._reply(self._steps)
            self._steps, self._last_report = 0, time.monotonic()


def serve(requests: Iterator[bytes], reply: Callable[[object], None]) -> None:
    if sys.platform != "win32":
        os.nice(5)  # the parent's gradient updates take longer, so they get priority
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent decides when to stop
    serialised_tasks, runner = next(requests, b""), None
    for request in requests:
        try:
            if runner is None:
                runner = LocalRunner(tasks := deserialise_tasks(serialised_tasks))
                runner.monitor = _StepReporter(reply, any(task.slow for task in tasks.values()))
                if (train := tasks.get(TRAIN)) and train.is_standard:
                    train.source.make().close()  # so that its imports do not count as the time of an episode
            work = pickle.loads(request)
            reply(work(tasks) if callable(work) else runner.play(work))
        except RunError as error:
            reply(RunError(str(error)))
        except (Exception, SystemExit):
            details = traceback.format_exc().rstrip()
            reply(RunError(f"A worker failed; --workers 0 plays without one.\n{details}"))
    if runner:
        runner.close()

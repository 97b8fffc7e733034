"""Executes runs side by side on this machine, in child processes that each take one run after another.

A child is started afresh, not forked, so it is safe after torch, and the user's script needs no main guard.
It lasts for many runs, so imports are paid once per child.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

import cloudpickle
import gymnasium

from erl.assembly.runner import automatic_workers
from erl.errors import InputError
from erl.rollout.pool import ONE_THREAD, usable_cores
from erl.rollout.worker import receive, send
from erl.settings.config import AUTO, Config
from erl.studies.execution import Event, Failed, Progressed
from erl.studies.serving import SECONDS_TO_STOP

__all__ = ["SideBySide", "checked_jobs", "registered_ids"]

# The parent's import path comes first, so that the child finds the same engine and the same user's modules.
_BOOTSTRAP = (
    "import os, sys; sys.path[:] = sys.argv[1:]; "
    # The user's code may print or read, and a library may print on import: the pipes move aside first.
    "pipes = os.dup(0), os.dup(1); os.dup2(os.open(os.devnull, os.O_RDONLY), 0); os.dup2(2, 1); "
    "from erl.studies.child import serve; serve(*pipes)"
)


def checked_jobs(jobs: int | None) -> int | None:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}. Give the number of runs at a time, 1 or more.")
    return jobs


def registered_ids(config: Config) -> dict[str, gymnasium.envs.registration.EnvSpec]:
    """Another process has not run the script that may have registered the config's ids."""
    names = [name for name in (config.env, config.test_env, *config.transfer_env) if isinstance(name, str)]
    return {name: gymnasium.registry[name] for name in names if name in gymnasium.registry}


class SideBySide:
    """An `Executor` that keeps `jobs` runs going at a time; by default, as many as the cores allow."""

    def __init__(self, jobs: int | None = None) -> None:
        self._jobs = checked_jobs(jobs)

    def __call__(self, configs: Sequence[Config], report: Callable[[int, Event], None]) -> None:
        waiting = deque(enumerate(configs))
        inbox: queue.SimpleQueue[tuple[_Child, Event | None]] = queue.SimpleQueue()
        children: list[_Child] = []
        busy: dict[_Child, int] = {}

        def hand_out(idle: _Child | None) -> None:
            if not waiting:
                return
            if idle is None:
                children.append(idle := _Child(inbox))
            busy[idle], config = waiting.popleft()
            idle.send(config)

        try:
            for _ in range(min(self._jobs or _jobs_that_fit(configs), len(configs))):
                hand_out(None)
            while busy:
                try:
                    child, event = inbox.get(timeout=0.5)  # on Windows, Ctrl-C cannot break an endless wait
                except queue.Empty:
                    continue
                if isinstance(event, Progressed):
                    report(busy[child], event)
                elif child in busy:
                    report(busy.pop(child), event or Failed(child.cause_of_death()))
                    hand_out(child if event else None)
        finally:
            for child in children:
                child.dismiss()
            deadline = time.monotonic() + SECONDS_TO_STOP + 1
            try:
                for child in children:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.process.wait(max(0.0, deadline - time.monotonic()))
            finally:
                for child in children:
                    child.process.kill()
                    child.process.wait()


class _Child:
    """A process that gets configs on its standard input and answers with events; None marks its end."""

    def __init__(self, inbox: "queue.SimpleQueue[tuple[_Child, Event | None]]") -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, *map(str, sys.path), str(Path(__file__).parents[2])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which dismisses each child once
        )
        assert self.process.stdin and self.process.stdout
        self._orders, self._events = self.process.stdin, self.process.stdout
        threading.Thread(target=self._relay, args=(inbox,), daemon=True).start()

    def send(self, config: Config) -> None:
        order = cloudpickle.dumps((config, registered_ids(config)))
        with contextlib.suppress(OSError):  # a dead child is reported by its relay
            send(self._orders, order)

    def dismiss(self) -> None:
        """The end of its input tells a child to stop. It sees the same if this process is killed."""
        with contextlib.suppress(OSError):
            self._orders.close()

    def cause_of_death(self) -> str:
        code = self.process.wait()
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return f"Its process {how}. If memory ran out, use fewer --jobs."

    def _relay(self, inbox: "queue.SimpleQueue[tuple[_Child, Event | None]]") -> None:
        try:
            with self._events, contextlib.suppress(EOFError):
                while True:
                    inbox.put((self, pickle.loads(receive(self._events))))
        finally:
            inbox.put((self, None))


def _jobs_that_fit(configs: Sequence[Config]) -> int:
    workers = [automatic_workers(config) if config.workers == AUTO else config.workers for config in configs]
    return max(1, usable_cores() // max([1, *workers]))

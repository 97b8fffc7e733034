"""Executes runs side by side on this machine. A process takes many runs, so it imports only once."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence

import cloudpickle
import gymnasium

from erl.errors import InputError
from erl.rollout.child import SECONDS_TO_STOP, ChildProcess, usable_cores
from erl.rollout.runners import automatic_workers
from erl.settings.config import AUTO, Config
from erl.settings.stored import code_references
from erl.studies.execution import Event, Failed, Progressed


def checked_jobs(jobs: int | None) -> int | None:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}. Give the number of runs at a time, 1 or more.")
    return jobs


def registered_ids(config: Config) -> dict[str, gymnasium.envs.registration.EnvSpec]:
    """Another process has not run the script that may have registered the config's ids."""
    names = [name for name in code_references(config) if isinstance(name, str)]
    return {name: gymnasium.registry[name] for name in names if name in gymnasium.registry}


class OnThisMachine:
    """An `Executor` that keeps `jobs` runs going at a time; by default, as many as the cores allow."""

    def __init__(self, jobs: int | None = None) -> None:
        self._jobs = checked_jobs(jobs)

    def __call__(self, configs: Sequence[Config], report: Callable[[int, Event], None]) -> None:
        waiting = deque(enumerate(configs))
        inbox: queue.SimpleQueue[tuple[ChildProcess, Event | None]] = queue.SimpleQueue()
        children: list[ChildProcess] = []
        busy: dict[ChildProcess, int] = {}

        def hand_out(idle: ChildProcess | None) -> None:
            if not waiting:
                return
            if idle is None:
                children.append(idle := ChildProcess("erl.studies.worker"))
                threading.Thread(target=_relay, args=(idle, inbox), daemon=True).start()
            busy[idle], config = waiting.popleft()
            idle.send(cloudpickle.dumps((config, registered_ids(config))))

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
                    ending = event or Failed(
                        f"Its process {child.end(1)}. If memory ran out, use fewer --jobs."
                    )
                    report(busy.pop(child), ending)
                    hand_out(child if event else None)
        finally:
            for child in children:
                child.request_stop()
            with contextlib.ExitStack() as endings:
                for child in children:
                    endings.callback(child.end, SECONDS_TO_STOP + 1)


def _relay(child: ChildProcess, inbox: "queue.SimpleQueue[tuple[ChildProcess, Event | None]]") -> None:
    """Pass the child's events on. None marks its end."""
    try:
        with contextlib.suppress(EOFError):
            while True:
                inbox.put((child, child.receive()))
    finally:
        inbox.put((child, None))


def _jobs_that_fit(configs: Sequence[Config]) -> int:
    playing = [config for config in configs if config.env]
    workers = [automatic_workers(config) if config.workers == AUTO else config.workers for config in playing]
    return max(1, usable_cores() // max([1, *workers]))

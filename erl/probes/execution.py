"""Running the probes: in a child process if possible, so that a crash or a hang cannot take the run along."""

import contextlib
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from erl.envs.task import Task
from erl.errors import InputError, RunError
from erl.plugins.user_code import is_command_line
from erl.probes.checks import NotMadeAgain, Stage, probes
from erl.probes.findings import Findings
from erl.probes.traces import Tracer
from erl.rollout.child import SECONDS_TO_STOP, ChildProcess
from erl.rollout.worker import deserialise_tasks, serialise_tasks

_MOST_SECONDS, _PATIENCE, _START_SECONDS = 15, 3, 60


class _Hung(BaseException):
    """No Exception, so that nothing takes it for the environment's failure."""


def probe_environment(task: Task, timeout: float) -> Findings:
    """A script may have changed its modules, so its environments are probed in its own process."""
    if not is_command_line():
        try:
            return [*_bounded(Tracer(task), timeout)][-1].found
        except NotMadeAgain:
            if not _travels(task):
                raise
    return _in_a_child(Tracer(task), timeout)


def probe_with_policy(tracer: Tracer, timeout: float, is_apart: bool) -> Findings:
    """With a policy's actions, in this process or `is_apart` from it."""
    return _in_a_child(tracer, timeout) if is_apart else [*_bounded(tracer, timeout)][-1].found


def _bounded(tracer: Tracer, timeout: float) -> Iterator[Stage]:
    start = time.monotonic()

    def elsewhere() -> bool:
        return _plays_elsewhere(
            tracer.task, _patience(replace(stage, starts_a_process=False), timeout, start)
        )

    with contextlib.closing(probes(tracer, None if tracer.actor else elsewhere)) as stages:
        stage = next(stages)
        while stage.when:
            yield stage
            try:
                with _within(_patience(stage, timeout, start)):
                    stage = next(stages)
            except _Hung:
                stage = Stage(stage.broken("it hung"))
            if stage.when and time.monotonic() > start + _MOST_SECONDS:
                stage = Stage(stage.found.stopped(f"the probes took over {_MOST_SECONDS} s"))
    yield stage


def _patience(stage: Stage, timeout: float, start: float) -> float:
    """Once an episode has been timed, a probe that takes much longer than all before it has hung."""
    patience = min(timeout, _PATIENCE + 4 * (time.monotonic() - start)) if stage.found.step_ms else timeout
    return 2 * patience + _START_SECONDS if stage.starts_a_process else patience


@contextlib.contextmanager
def _within(seconds: float) -> Iterator[None]:
    """Where a signal can be had, it breaks the wait for a lock or a socket, and instances still close."""
    is_main = threading.current_thread() is threading.main_thread()
    if not hasattr(signal, "setitimer") or not is_main or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return

    def interrupt(*_: object) -> None:
        raise _Hung

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous or signal.SIG_DFL)


def _travels(task: Task) -> bool:
    try:
        serialise_tasks({"": task})
    except InputError:
        return False
    return True


@contextlib.contextmanager
def _child(request: str, tracer: Tracer, timeout: float) -> Iterator[ChildProcess]:
    child = ChildProcess(__name__)
    try:
        child.send(
            pickle.dumps(
                (request, serialise_tasks({"": tracer.task}), timeout, tracer.actor, tracer.practice_steps)
            )
        )
        yield child
    finally:
        child.end(SECONDS_TO_STOP)


def _reply(child: ChildProcess, timeout: float) -> object:
    """If there is none, how the child ended."""
    watchdog = threading.Timer(timeout, child.kill)
    watchdog.daemon = True
    watchdog.start()
    try:
        return child.receive()
    except EOFError:
        return child.end(1) if watchdog.is_alive() else "hung"
    finally:
        watchdog.cancel()


def _plays_elsewhere(task: Task, timeout: float) -> bool:
    if not _travels(task):
        return True  # no other process will ever play it
    with _child("visit", Tracer(task), timeout) as child:
        return _reply(child, _START_SECONDS + timeout) is True


def _in_a_child(tracer: Tracer, timeout: float) -> Findings:
    stage, start = Stage(Findings(), "on starting"), time.monotonic()
    with _child("examine", tracer, timeout) as child:
        while stage.when:
            reply = _reply(child, SECONDS_TO_STOP + _patience(stage, timeout, start))
            if isinstance(reply, Exception):
                raise reply
            stage = reply if isinstance(reply, Stage) else Stage(stage.broken(f"its process {reply}"))
    return stage.found


def _visit(message: bytes, timeout: float) -> bool:
    try:
        task = deserialise_tasks(message)[""]
    except Exception:
        return True  # that is no clash, and `workers_are_consistent` keeps the run from other processes
    try:
        with _within(timeout), task.source.make() as env:
            Tracer(task).traced(env, 2, seed=2, key=2)
    except (Exception, SystemExit, _Hung):
        return False
    return True


def serve(requests: Iterator[bytes], reply: Callable[[object], None]) -> None:
    for request, message, timeout, *policy in map(pickle.loads, requests):
        try:
            if request == "visit":
                reply(_visit(message, timeout))
            else:
                for stage in _bounded(Tracer(deserialise_tasks(message)[""], *policy), timeout):
                    reply(stage)
        except (InputError, RunError) as error:
            reply(error)

"""Running the probes with time limits, and if possible in a child process, where a crash does no harm."""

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
from erl.probes.checks import CannotMakeAnotherInstance, Stage, run_probes
from erl.probes.findings import Findings
from erl.probes.traces import Tracer
from erl.rollout.child import SECONDS_TO_STOP, ChildProcess
from erl.rollout.task_messages import deserialise_tasks, serialise_tasks

_MOST_SECONDS, _LEAST_HANG_SECONDS, _START_SECONDS = 15, 3, 60


class _Hung(BaseException):
    """It is not an Exception, so that no handler mistakes it for a failure of the environment."""


def probe_environment(task: Task, timeout: float) -> Findings:
    """A script may have patched its modules, so its Python environments are probed in its own process."""
    if task.lanes:
        from erl.probes.lanes import probe_lanes

        return probe_lanes(task)
    if not (is_command_line() or task.is_native):
        try:
            return [*_stages_within_timeouts(Tracer(task), timeout)][-1].found
        except CannotMakeAnotherInstance:
            if not _can_be_pickled(task):
                raise
    return _in_a_child(Tracer(task), timeout)


def probe_with_policy(tracer: Tracer, timeout: float, in_child: bool) -> Findings:
    """Run the probes with the actions of the tracer's policy."""
    return _in_a_child(tracer, timeout) if in_child else [*_stages_within_timeouts(tracer, timeout)][-1].found


def _stages_within_timeouts(tracer: Tracer, timeout: float) -> Iterator[Stage]:
    start = time.monotonic()

    def play_in_other_process() -> bool:
        return _play_in_other_process(
            tracer.task, _stage_timeout(replace(stage, starts_a_process=False), timeout, start)
        )

    with contextlib.closing(run_probes(tracer, None if tracer.actor else play_in_other_process)) as stages:
        stage = next(stages)
        while stage.activity:
            yield stage
            try:
                with _time_limit(_stage_timeout(stage, timeout, start)):
                    stage = next(stages)
            except _Hung:
                stage = Stage(stage.interrupted("it hung"))
            if stage.activity and time.monotonic() > start + _MOST_SECONDS:
                stage = Stage(stage.found.stopped(f"the probes took over {_MOST_SECONDS} s"))
    yield stage


def _stage_timeout(stage: Stage, timeout: float, start: float) -> float:
    """Once an episode has been timed, a probe that takes much longer than all before it has hung."""
    seconds = (
        min(timeout, _LEAST_HANG_SECONDS + 4 * (time.monotonic() - start)) if stage.found.step_ms else timeout
    )
    return 2 * seconds + _START_SECONDS if stage.starts_a_process else seconds


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raises `_Hung` from SIGALRM, if that is free. It interrupts a wait for a lock or a socket."""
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


def _can_be_pickled(task: Task) -> bool:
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
                (request, serialise_tasks({"": tracer.task}), timeout, tracer.actor, tracer.extra_steps)
            )
        )
        yield child
    finally:
        child.end(SECONDS_TO_STOP)


def _reply(child: ChildProcess, timeout: float) -> object:
    """The child's reply or, if none comes, a description of how it ended."""
    watchdog = threading.Timer(timeout, child.kill)
    watchdog.daemon = True
    watchdog.start()
    try:
        return child.receive()
    except EOFError:
        return child.end(1) if watchdog.is_alive() else "hung"
    finally:
        watchdog.cancel()


def _play_in_other_process(task: Task, timeout: float) -> bool:
    if not _can_be_pickled(task):
        return True  # no other process will ever play it
    with _child("play briefly", Tracer(task), timeout) as child:
        return _reply(child, _START_SECONDS + timeout) is True


def _in_a_child(tracer: Tracer, timeout: float) -> Findings:
    stage, start = Stage(Findings(), "on starting"), time.monotonic()
    with _child("probe", tracer, timeout) as child:
        while stage.activity:
            reply = _reply(child, SECONDS_TO_STOP + _stage_timeout(stage, timeout, start))
            if isinstance(reply, Exception):
                raise reply
            stage = reply if isinstance(reply, Stage) else Stage(stage.interrupted(f"its process {reply}"))
    return stage.found


def _play_briefly(message: bytes, timeout: float) -> bool:
    try:
        task = deserialise_tasks(message)[""]
    except Exception:
        return True  # that is no conflict; the check of worker consistency handles it
    try:
        with _time_limit(timeout), task.source.make() as env:
            Tracer(task).trace_episode(env, 2, seed=2, key=2)
    except (Exception, SystemExit, _Hung):
        return False
    return True


def serve(requests: Iterator[bytes], reply: Callable[[object], None]) -> None:
    for request, message, timeout, *policy in map(pickle.loads, requests):
        try:
            if request == "play briefly":
                reply(_play_briefly(message, timeout))
            else:
                for stage in _stages_within_timeouts(
                    Tracer(deserialise_tasks(message)[""], *policy), timeout
                ):
                    reply(stage)
        except (InputError, RunError) as error:
            reply(error)

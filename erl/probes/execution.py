"""Running the probes with time limits, and if possible in a child process, where a crash does no harm."""

import contextlib
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from erl.envs import probe_steps
from erl.envs.task import Task
from erl.errors import InputError, RunError
from erl.plugins.user_code import is_command_line
from erl.probes.checks import CannotMakeAnotherInstance, Stage, run_probes
from erl.probes.findings import Findings
from erl.probes.frame_cost import with_price
from erl.probes.traces import Tracer
from erl.rollout.child import SECONDS_TO_STOP, ChildProcess
from erl.rollout.jobs import Runner
from erl.rollout.local import LocalRunner
from erl.rollout.pool import ProcessRunner
from erl.rollout.task_messages import deserialise_tasks, serialise_tasks
from populations.networks.acting import Actor

# No further probe starts once they have cost so many milliseconds, and as much as so many steps.
_MOST_MILLISECONDS, _ENOUGH_STEPS = 15_000, 48
_LEAST_HANG_SECONDS, _START_SECONDS = 3, 60
_BRIEF_STEPS, _STAGES = 2, 5


class _Hung(BaseException):
    """It is not an Exception, so that no handler mistakes it for a failure of the environment."""


def probe_environment(task: Task, timeout: float) -> Findings:
    found = _probe_with_random_actions(task, timeout)
    probe_steps.count("start", found.steps)
    return with_price(task, found)


def _probe_with_random_actions(task: Task, timeout: float) -> Findings:
    """A script may have patched its modules, so its Python environments are probed in its own process."""
    if task.lanes:
        from erl.probes.lanes import probe_lanes

        return probe_lanes(task)
    if not (is_command_line() or task.is_native):
        try:
            return _in_this_process(Tracer(task), timeout)
        except CannotMakeAnotherInstance:
            if not _can_be_pickled(task):
                raise
    return _in_a_child(Tracer(task), timeout)


def probe_with_policy(tracer: Tracer, name: str, runner: Runner, timeout: float) -> Findings:
    """Run the probes with the actions of the tracer's policy. `name` is that of its task in the `runner`.

    They run in this process only if the episodes do. An idle worker saves the start of a new process.
    """
    if isinstance(runner, LocalRunner):
        found = _in_this_process(tracer, timeout)
    elif isinstance(runner, ProcessRunner):
        request = partial(_in_a_worker, name, tracer.actor, tracer.allowed_steps, tracer.step_price, timeout)
        found = runner.call(request, _STAGES) or Findings().stopped("its worker was lost")
    else:
        found = _in_a_child(tracer, timeout)
    probe_steps.count("recheck", found.steps)
    return found


def _in_this_process(tracer: Tracer, timeout: float) -> Findings:
    return [*_stages_within_timeouts(tracer, timeout)][-1].found


def _in_a_worker(
    name: str, actor: Actor | None, allowed: int, step_price: float, timeout: float, tasks: Mapping[str, Task]
) -> Findings:
    return _in_this_process(Tracer(tasks[name], actor, allowed, step_price), timeout)


def _stages_within_timeouts(tracer: Tracer, timeout: float) -> Iterator[Stage]:
    start = time.monotonic()

    def play_in_other_process() -> bool:
        seconds = _stage_timeout(replace(stage, starts_a_process=False), timeout, start)
        return _play_in_other_process(tracer, seconds)

    with contextlib.closing(run_probes(tracer, None if tracer.actor else play_in_other_process)) as stages:
        stage = next(stages)
        while stage.activity:
            yield stage
            try:
                with _time_limit(_stage_timeout(stage, timeout, start)):
                    stage = next(stages)
            except _Hung:
                stage = Stage(stage.interrupted("it hung"))
            most = max(_MOST_MILLISECONDS, (tracer.allowed_steps + _ENOUGH_STEPS) * tracer.step_price)
            if stage.activity and tracer.cost > most:
                stage = Stage(stage.found.stopped("the probes would take too long"))
            stage = replace(stage, found=replace(stage.found, steps=tracer.steps))
    yield stage


def _stage_timeout(stage: Stage, timeout: float, start: float) -> float:
    """Once an episode has been timed, a probe that takes much longer than all before it has hung.

    A probe with a second instance is likely to, and plays less than the others.
    """
    factor = 4 if stage.needs_second_instance else 32
    patience = _LEAST_HANG_SECONDS + factor * (time.monotonic() - start)
    seconds = min(timeout, patience) if stage.found.step_ms else timeout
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
        policy = tracer.actor, tracer.allowed_steps, tracer.step_price
        child.send(pickle.dumps((request, serialise_tasks({"": tracer.task}), timeout, *policy)))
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


def _play_in_other_process(tracer: Tracer, timeout: float) -> bool:
    if not _can_be_pickled(tracer.task):
        return True  # no other process will ever play it
    with _child("play briefly", tracer, timeout) as child:
        reply = _reply(child, _START_SECONDS + timeout)
    has_played, steps = reply if isinstance(reply, tuple) else (False, 0)
    tracer.steps += steps
    return bool(has_played)


def _in_a_child(tracer: Tracer, timeout: float) -> Findings:
    stage, start = Stage(Findings(), "on starting"), time.monotonic()
    with _child("probe", tracer, timeout) as child:
        while stage.activity:
            reply = _reply(child, SECONDS_TO_STOP + _stage_timeout(stage, timeout, start))
            if isinstance(reply, Exception):
                raise reply
            stage = reply if isinstance(reply, Stage) else Stage(stage.interrupted(f"its process {reply}"))
    return stage.found


def _play_briefly(message: bytes, timeout: float) -> tuple[bool, int]:
    """Whether it could, and the steps that it took."""
    try:
        tracer = Tracer(deserialise_tasks(message)[""])
    except Exception:
        return True, 0  # that is no conflict; the check of worker consistency handles it
    try:
        with _time_limit(timeout), tracer.task.source.make() as env:
            tracer.trace_episode(env, _BRIEF_STEPS, seed=2, key=2)
    except (Exception, SystemExit, _Hung):
        return False, tracer.steps
    return True, tracer.steps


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

"""The sequence of probes that decides the play mode, and measures steps and episodes."""

import contextlib
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

from erl.envs import generators
from erl.envs.making import open_files
from erl.envs.masks import offered_mask
from erl.envs.prices import probing_price, takes_over
from erl.envs.results import failure
from erl.envs.task import DEFAULT_STEP_CAP, FULLY_RESET_FAMILIES, SLOW_FRAME_COST, Task
from erl.envs.timing import Timing, timed, typical
from erl.envs.tracking import NotTrackable
from erl.envs.variables import variables
from erl.envs.wrappers import Env
from erl.errors import RunError
from erl.probes import history
from erl.probes.findings import SHORT_EPISODE_STEPS, Findings
from erl.probes.frame_cost import needs_timing_in_c, with_timing_in_c, with_timing_of_traces
from erl.probes.offsets import large_offsets
from erl.probes.traces import Trace, Tracer

# The first episode is played to its end if it can be, because some environments only advance to their next
# level or data set then.
_FIRST_MILLISECONDS, _TABLE_MILLISECONDS, _ENDLESS_STEPS, _LONGEST_TABLE = 2048, 8192, 10_000, 1_000_000
_LATER_MILLISECONDS, _LATER_STEPS, _SHARED_STEPS = 32, 500, 100
_MOST_EXTRA_EPISODES = 20
_SLOW_TO_MAKE_MILLISECONDS = 20
_LENGTH_NAME = re.compile(r"max\w*steps|horizon|episode_len\w*|(num|n)_steps")
# Plays a short episode in another process. False if that failed.
PlayInOtherProcess = Callable[[], bool]


class CannotMakeAnotherInstance(RunError):
    """This process made an instance once, and cannot make another."""


@dataclass(frozen=True)
class Stage:
    """What has been `found` so far, and the `activity` of the next probe. After the last probe that is empty.

    If a probe that `needs_second_instance` hangs or crashes, the environment allows only one instance.
    """

    found: Findings
    activity: str = ""
    needs_second_instance: bool = False
    starts_a_process: bool = False

    def interrupted(self, how: str) -> Findings:
        is_exclusive = self.found.is_exclusive or self.needs_second_instance
        return replace(self.found, is_exclusive=is_exclusive).stopped(f"{how} {self.activity}")


def run_probes(
    tracer: Tracer, play_in_other_process: PlayInOtherProcess | None = None
) -> Generator[Stage, None, None]:
    """Yields before each probe, so that the caller keeps the findings so far if that probe never returns."""
    with contextlib.closing(_probes_in_python(tracer, play_in_other_process)) as stages:
        for stage in stages:
            if not (stage.activity or tracer.actor) and needs_timing_in_c(tracer.task, stage.found):
                yield Stage(stage.found, "when it was timed in C")
                stage = Stage(with_timing_in_c(tracer, stage.found))
            yield stage


def _probes_in_python(
    tracer: Tracer, play_in_other_process: PlayInOtherProcess | None
) -> Generator[Stage, None, None]:
    yield Stage(Findings(), "in its first episode")
    task, files, env, first = tracer.task, open_files(), None, Trace()
    with generators.preserved(), contextlib.ExitStack() as instances:
        try:
            env, found = _make_instance(tracer, 1, Findings())
            instances.callback(env.close)
            found = _first_episode(tracer, env, first, found)
        except NotTrackable:
            raise
        except (Exception, SystemExit) as error:
            problem = failure(task.source.name, "when it was examined", error)
            if env is None:
                raise CannotMakeAnotherInstance(problem) from error
            if mask := _unused_mask(task, env, first):
                problem.add_note(f"If that is a forbidden action, its mask {mask} was not in use.")
            raise problem from error
        found = replace(found, offsets=large_offsets(task.observations, tracer.seen))
        holds_files = open_files() > files
        steps = min(task.step_cap, _LATER_STEPS, tracer.steps_within(_LATER_MILLISECONDS))

        yield Stage(found, "in its second episode")
        try:
            if tracer.actor:
                steps = max(2, len(first.rows) - 1)  # a success may need the whole episode
                # Other starts give it more chances to succeed.
                extra = min(_MOST_EXTRA_EPISODES, (tracer.allowed_steps // 2 - tracer.steps) // steps)
                for seed in range(3, 3 + extra):
                    tracer.trace_episode(env, steps, seed, seed)
            second = (tracer.trace_episode if tracer.actor else tracer.time_episode)(env, steps)
        except Exception:  # an instance can play only one episode, so each needs a new one
            yield Stage(replace(found, repeats=True, shares_state=False, differs_when_reused=True))
            return
        if not tracer.actor:
            found = with_timing_of_traces(task, found, first, second)
            tracer.reset_price = probing_price(
                task.source.identity, min(first.timings[0], second.timings[0]), "reset"
            )
        if not task.play_is_given:
            found = _after_two_episodes(tracer, env, steps, first, second, found)
        found = replace(found, offsets=large_offsets(task.observations, tracer.seen))
        if task.play_is_given:
            yield Stage(_with_short_time_limit(tracer, env, first, found))
            return

        if tracer.actor and found.repeats:
            found = replace(found, shares_state=False)  # the probes before training have shown that
        else:
            found = yield from _with_a_second_instance(
                tracer, env, steps, first, found, holds_files, play_in_other_process
            )

        yield Stage(found, "after many episodes")
        if found.repeats and not found.has_history and _still_works(tracer, env):
            found = replace(found, has_history=history.changes_later(tracer, env, steps, first, second))
        found = _with_short_time_limit(tracer, env, first, found)
        is_known = type(env.unwrapped).__module__.startswith(FULLY_RESET_FAMILIES)
    is_slow = not tracer.actor and takes_over(
        task.source.identity, found.make, _SLOW_TO_MAKE_MILLISECONDS, "making"
    )
    yield Stage(replace(found, is_known_reusable=is_known and found.seems_reusable, is_slow_to_make=is_slow))


def _with_a_second_instance(
    tracer: Tracer,
    env: Env,
    steps: int,
    first: Trace,
    found: Findings,
    holds_files: bool,
    play_in_other_process: PlayInOtherProcess | None,
) -> Generator[Stage, None, Findings]:
    yield Stage(found, "while a second instance was made", needs_second_instance=True)
    with contextlib.ExitStack() as others:
        try:
            other, found = _make_instance(tracer, 2, found)
            if not (is_exclusive := other.unwrapped is env.unwrapped):
                others.callback(other.close)
                found = _after_another_instance(first.is_close_to(tracer.trace_episode(other, steps)), found)
        except (Exception, SystemExit):
            is_exclusive = True
        if not is_exclusive:
            yield Stage(found, "with two instances at once")
            found = replace(found, shares_state=_instances_interfere(tracer, env, other, steps, found, first))
        if play_in_other_process and not is_exclusive and (found.shares_state or holds_files):
            yield Stage(found, "beside another process", needs_second_instance=True, starts_a_process=True)
            is_exclusive = _conflicts_with_other_process(tracer, env, steps, play_in_other_process)
    return replace(found, is_exclusive=is_exclusive or not _still_works(tracer, env))


def _make_instance(tracer: Tracer, key: int, found: Findings) -> tuple[Env, Findings]:
    generators.seed_all(key)
    before, entropy, timings = generators.states(), generators.ENTROPY.getstate(), list[Timing]()
    env = timed(timings, tracer.task.source.make)
    return env, replace(
        found,
        make=min(timings[0], found.make) if found.make.own else timings[0],  # the first may include imports
        uses_other_generators=found.uses_other_generators or generators.states() != before,
        constructor_is_random=generators.ENTROPY.getstate() != entropy,
    )


def _first_episode(tracer: Tracer, env: Env, trace: Trace, found: Findings) -> Findings:
    task = tracer.task
    own_table, table = _episode_length_hints(env) if task.cap_is_guessed else (0, 0)
    steps = max(_ENDLESS_STEPS, table + 1) if task.cap_is_guessed and not tracer.actor else task.step_cap
    generators.seed_all(1, env)
    before = generators.states(env)
    if tracer.actor:
        # Without one whole episode there is no success to see, so that may take more than its share.
        tracer.play(
            env, min(steps, max(tracer.allowed_steps, tracer.steps_within(_FIRST_MILLISECONDS))), trace
        )
        found = replace(found, step_ms=tracer.step_price)
    else:
        milliseconds = _TABLE_MILLISECONDS if table > DEFAULT_STEP_CAP else _FIRST_MILLISECONDS
        tracer.time_episode(env, steps, milliseconds, trace)
        tracer.step_price = probing_price(task.source.identity, typical(trace.timings[1:]), "step")
        found = with_timing_of_traces(task, found, trace)
    length = len(trace.rows) - 1
    # Random actions may end the episode early, or the time may run out, where a good policy would step
    # through the whole of a data table.
    longest = max(length, own_table) if trace.ended else table if length < table else 0
    draws = found.uses_other_generators or generators.states(env) != before
    found = replace(found, uses_other_generators=draws, longest_episode=longest)
    found = replace(found, info_keys=tuple(sorted(map(str, trace.info_keys))))
    return replace(
        found, truncates_at=length * trace.was_truncated, unused_mask=_unused_mask(task, env, trace)
    )


def _with_short_time_limit(tracer: Tracer, env: Env, first: Trace, found: Findings) -> Findings:
    """Some environments also truncate a failure, so other starts and actions must give the same length."""
    length, cap = len(first.rows) - 1, tracer.task.step_cap

    def is_cut(trace: Trace) -> bool:
        has_length = len(trace.rows) - 1 == length
        return has_length and (trace.was_truncated or length == cap) and not trace.was_terminated

    is_slow = tracer.reset_price + length * tracer.step_price >= length * SLOW_FRAME_COST
    if tracer.actor or is_slow or length >= SHORT_EPISODE_STEPS or not is_cut(first):
        return found
    for seed in (2, 3):
        other, trace = replace(tracer, action_seed=seed, steps=0, seen=[]), Trace()
        with contextlib.suppress(Exception):  # training reports a failure, and says in which episode it came
            other.play(env, length, trace, seed, seed)
        tracer.steps += other.steps
        if not is_cut(trace):
            return found
    return replace(found, short_time_limit=length)


def _unused_mask(task: Task, env: Env, trace: Trace) -> str:
    return offered_mask(env, trace.info_keys) if task.actions.head.mask_at is None else ""


def _episode_length_hints(env: Env) -> tuple[int, int]:
    """The longest data table or step limit among the instance's own variables, and among all it can reach."""
    lengths = [(0, False)]
    for _, name, value, is_shared in variables(env).values():
        if isinstance(value, list) or (hasattr(type(value), "ndim") and value.ndim):
            lengths.append((len(value), is_shared))
        elif isinstance(value, int) and _LENGTH_NAME.fullmatch(str(name).strip("_").lower()):
            lengths.append((value, False))
    lengths = [each for each in lengths if each[0] <= _LONGEST_TABLE]
    return max(length for length, is_shared in lengths if not is_shared), max(lengths)[0]


def _after_two_episodes(
    tracer: Tracer, env: Env, steps: int, first: Trace, second: Trace, found: Findings
) -> Findings:
    if not first.is_close_to(second):
        return replace(found, repeats=False)
    return replace(
        found,
        repeats=True,
        differs_when_reused=first.is_box2d or not first.equals(second),
        uses_other_generators=found.uses_other_generators
        or not first.is_close_to(tracer.trace_episode(env, steps, key=2)),
        has_history=history.advances_when_unseeded(tracer, env, steps, second),
    )


def _after_another_instance(starts_equal: bool, found: Findings) -> Findings:
    if found.repeats:
        return replace(found, instances_differ=not starts_equal)
    return replace(found, repeats=starts_equal, has_history=starts_equal)


def _instances_interfere(
    tracer: Tracer, env: Env, other: Env, steps: int, found: Findings, alone: Trace
) -> bool:
    """Whether an episode changes when another instance plays in between its steps."""
    if found.has_history or not found.repeats:
        return False  # such instances never play at the same time
    trace = Trace()
    own, between = tracer.step_through(env, 1, 1, trace), tracer.step_through(other, 2, 2, Trace())
    try:
        for taken, _ in enumerate(own):
            with generators.preserved(env) if found.uses_other_generators else contextlib.nullcontext():
                next(between, None)
            if taken >= min(steps, _SHARED_STEPS):
                break
    except Exception:
        return True
    return not alone.is_close_to(trace)


def _still_works(tracer: Tracer, env: Env) -> bool:
    """Making or closing another instance may have closed a connection that all instances share."""
    try:
        tracer.trace_episode(env, 1)
    except Exception:
        return False
    return True


def _conflicts_with_other_process(
    tracer: Tracer, env: Env, steps: int, play_in_other_process: PlayInOtherProcess
) -> bool:
    """Whether an instance in another process finds a lock taken, or steps the same simulator."""
    try:
        alone, again, beside = tracer.trace_episode(env, steps), tracer.trace_episode(env, steps), Trace()
        for taken, _ in enumerate(tracer.step_through(env, 1, 1, beside)):
            if taken == 0 and not play_in_other_process():
                return True
            if taken >= steps:
                break
    except Exception:
        return True
    return alone.is_close_to(again) and not alone.is_close_to(beside)

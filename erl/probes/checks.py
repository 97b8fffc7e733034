"""The probes that tell how an environment must be played."""

import contextlib
import itertools
import re
import statistics
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

from erl.envs import generators
from erl.envs.making import open_files
from erl.envs.masks import offered_mask
from erl.envs.results import failure
from erl.envs.task import DEFAULT_STEP_CAP, FULLY_RESET_FAMILIES, Task
from erl.envs.tracking import NotTrackable
from erl.envs.variables import variables
from erl.envs.wrappers import Env
from erl.errors import RunError
from erl.probes import history
from erl.probes.findings import Findings
from erl.probes.offsets import large_offsets
from erl.probes.traces import Trace, Tracer

# The first episode is played to its end if it can be, since that is when some environments move on.
_FIRST_SECONDS, _TABLE_SECONDS, _ENDLESS_STEPS, _LONGEST_TABLE = 2.0, 10.0, 10_000, 1_000_000
_LATER_SECONDS, _LATER_STEPS, _SHARED_STEPS = 0.03, 500, 100
_MOST_PRACTICE = 20
_LENGTH_NAME = re.compile(r"max\w*steps|horizon|episode_len\w*|(num|n)_steps")
# Plays a short episode in another process. False if that failed.
Elsewhere = Callable[[], bool]


class NotMadeAgain(RunError):
    """This process made an instance once, and cannot make another."""


@dataclass(frozen=True)
class Stage:
    """What is known before the probe that `when` describes. The last stage has no `when`.

    A probe that `needs_a_second` instance shows, if it never returns, that there can be none.
    """

    found: Findings
    when: str = ""
    needs_a_second: bool = False
    starts_a_process: bool = False

    def broken(self, how: str) -> Findings:
        is_exclusive = self.found.is_exclusive or self.needs_a_second
        return replace(self.found, is_exclusive=is_exclusive).stopped(f"{how} {self.when}")


def probes(tracer: Tracer, elsewhere: Elsewhere | None = None) -> Generator[Stage, None, None]:
    yield Stage(Findings(), "in its first episode")
    task, files, env, first = tracer.task, open_files(), None, Trace()
    with generators.preserved(), contextlib.ExitStack() as instances:
        try:
            env, found = _instance(tracer, 1, Findings())
            instances.callback(env.close)
            found = _first_episode(tracer, env, first, found)
        except NotTrackable:
            raise
        except (Exception, SystemExit) as error:
            problem = failure(task.source.name, "when it was examined", error)
            if env is None:
                raise NotMadeAgain(problem) from error
            if mask := _unused_mask(task, env, first):
                problem.add_note(f"If that is a forbidden action, its mask {mask} was not in use.")
            raise problem from error
        found = replace(found, offsets=large_offsets(task.observations, tracer.seen))
        holds_files = open_files() > files
        typical = max(statistics.median(first.seconds[1:]), 1e-7)
        steps = min(task.step_cap, _LATER_STEPS, max(2, int(_LATER_SECONDS / typical)))

        yield Stage(found, "in its second episode")
        try:
            if tracer.actor:
                steps = max(2, len(first.rows) - 1)  # only whole episodes bring a success
                for seed in range(3, 3 + min(_MOST_PRACTICE, tracer.practice_steps // steps)):
                    tracer.traced(env, steps, seed, seed)
            second = tracer.traced(env, steps)
        except Exception:  # it serves once, so each episode needs a new instance
            yield Stage(replace(found, repeats=True, shares_state=False, has_residue=True))
            return
        found = replace(found, step_ms=_step_ms(first, second))
        if not task.play_is_given:
            found = _after_two_episodes(tracer, env, steps, first, second, found)
        found = replace(found, offsets=large_offsets(task.observations, tracer.seen))
        if task.play_is_given:
            yield Stage(found)
            return

        yield Stage(found, "while a second instance was made", needs_a_second=True)
        with contextlib.ExitStack() as others:
            try:
                other, found = _instance(tracer, 2, found)
                if not (is_exclusive := other.unwrapped is env.unwrapped):
                    others.callback(other.close)
                    found = _after_another_instance(first.resembles(tracer.traced(other, steps)), found)
            except (Exception, SystemExit):
                is_exclusive = True
            if not is_exclusive:
                yield Stage(found, "with two instances at once")
                found = replace(found, shares_state=_interfere(tracer, env, other, steps, found, first))
            if elsewhere and not is_exclusive and (found.shares_state or holds_files):
                yield Stage(found, "beside another process", needs_a_second=True, starts_a_process=True)
                is_exclusive = _clashes(tracer, env, steps, elsewhere)
        found = replace(found, is_exclusive=is_exclusive or not _survives(tracer, env))

        yield Stage(found, "after many episodes")
        if found.repeats and not found.has_history and _survives(tracer, env):
            found = replace(found, has_history=history.changes_later(tracer, env, steps, first, second))
        is_known = type(env.unwrapped).__module__.startswith(FULLY_RESET_FAMILIES)
    yield Stage(replace(found, forgets=is_known and found.is_clean))


def _instance(tracer: Tracer, key: int, found: Findings) -> tuple[Env, Findings]:
    generators.seed_all(key)
    before, entropy, start = generators.states(), generators.ENTROPY.getstate(), time.perf_counter()
    env = tracer.task.source.make()
    seconds = time.perf_counter() - start
    return env, replace(
        found,
        make_seconds=min(seconds, found.make_seconds or seconds),  # the first may pay for imports
        draws_outside=found.draws_outside or generators.states() != before,
        is_drawn_when_made=generators.ENTROPY.getstate() != entropy,
    )


def _first_episode(tracer: Tracer, env: Env, trace: Trace, found: Findings) -> Findings:
    task = tracer.task
    own_table, table = _longest_tables(env) if task.cap_is_guessed else (0, 0)
    steps = max(_ENDLESS_STEPS, table + 1) if task.cap_is_guessed and not tracer.actor else task.step_cap
    generators.seed_all(1, env)
    before = generators.states(env)
    seconds = _TABLE_SECONDS if table > DEFAULT_STEP_CAP else _FIRST_SECONDS
    tracer.traced(env, steps, seconds=seconds, trace=trace)
    length = len(trace.rows) - 1
    # Random play may end early, or the time may run out, where a good policy sees the whole table.
    longest = max(length, own_table) if trace.ended else table if length < table else 0
    draws = found.draws_outside or generators.states(env) != before
    found = replace(found, draws_outside=draws, step_ms=_step_ms(trace), longest_episode=longest)
    return replace(
        found, truncates_at=length * trace.was_truncated, unused_mask=_unused_mask(task, env, trace)
    )


def _unused_mask(task: Task, env: Env, trace: Trace) -> str:
    return offered_mask(env, trace.info_keys) if task.actions.head.mask_at is None else ""


def _step_ms(*traces: Trace) -> float:
    """With its share of the reset. Of the timings of one step, the quickest is the least disturbed."""
    timings = itertools.zip_longest(*(trace.seconds for trace in traces), fillvalue=float("inf"))
    reset, *steps = map(min, timings)
    return 1000 * max((reset + sum(steps)) / len(steps), 1e-7)


def _longest_tables(env: Env) -> tuple[int, int]:
    """Hints at an episode's length, from tables and limits: the instance's own, and any that it reaches."""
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
    if not first.resembles(second):
        return replace(found, repeats=False)
    return replace(
        found,
        repeats=True,
        has_residue=first.is_box2d or not first.equals(second),
        draws_outside=found.draws_outside or not first.resembles(tracer.traced(env, steps, key=2)),
        has_history=history.moves_on_without_a_seed(tracer, env, steps, second),
    )


def _after_another_instance(starts_alike: bool, found: Findings) -> Findings:
    if found.repeats:
        return replace(found, instances_differ=not starts_alike)
    return replace(found, repeats=starts_alike, has_history=starts_alike)


def _interfere(tracer: Tracer, env: Env, other: Env, steps: int, found: Findings, alone: Trace) -> bool:
    """Whether an episode changes when another instance plays in between its steps."""
    if found.has_history or not found.repeats:
        return False  # such instances never play at the same time
    trace = Trace()
    own, between = tracer.tracing(env, 1, 1, trace), tracer.tracing(other, 2, 2, Trace())
    try:
        for taken, _ in enumerate(own):
            with generators.preserved(env) if found.draws_outside else contextlib.nullcontext():
                next(between, None)
            if taken >= min(steps, _SHARED_STEPS):
                break
    except Exception:
        return True
    return not alone.resembles(trace)


def _survives(tracer: Tracer, env: Env) -> bool:
    """Making or closing another instance may have ended a connection that they share."""
    try:
        tracer.traced(env, 1)
    except Exception:
        return False
    return True


def _clashes(tracer: Tracer, env: Env, steps: int, elsewhere: Elsewhere) -> bool:
    """Whether an instance in another process finds a lock taken, or moves the same simulator."""
    try:
        alone, again, beside = tracer.traced(env, steps), tracer.traced(env, steps), Trace()
        for taken, _ in enumerate(tracer.tracing(env, 1, 1, beside)):
            if taken == 0 and not elsewhere():
                return True
            if taken >= steps:
                break
    except Exception:
        return True
    return alone.resembles(again) and not alone.resembles(beside)

"""The probes that tell how an environment must be played."""

import contextlib
import re
import time
from collections.abc import Generator
from dataclasses import replace

from erl.envs import generators
from erl.envs.findings import Findings
from erl.envs.results import failure
from erl.envs.task import DEFAULT_STEP_CAP, FORGETFUL, Task
from erl.envs.traces import Trace, traced, tracing
from erl.envs.wrappers import Env, layers
from erl.errors import InputError

# The first episode is played to its end if it can be, since that is when some environments move on.
_FIRST_SECONDS, _TABLE_SECONDS, _ENDLESS_STEPS, _LONGEST_TABLE = 2.0, 10.0, 10_000, 1_000_000
_LATER_SECONDS, _LATER_STEPS = 0.05, 1000
# Far enough to pass any stage of a curriculum, and prime, so as not to come full circle.
_JUMPS = (97, 100_003)
_LENGTH_NAME = re.compile(r"max\w*steps|horizon|episode_len\w*|(num|n)_steps")


def probes(task: Task) -> Generator[Findings, None, None]:
    """Each result is what holds if the next probe never returns. Only the last has no `unfinished`."""
    yield Findings(unfinished="in its first episode")
    with generators.preserved(), contextlib.ExitStack() as instances:
        try:
            env, found = _first_instance(task)
            instances.callback(env.close)
            first, found = _first_episode(task, env, found)
        except (Exception, SystemExit) as error:
            raise failure(task.source.name, "when it was examined", error) from error
        steps = min(task.step_cap, _LATER_STEPS, max(2, int(1000 * _LATER_SECONDS / found.step_ms)))

        yield replace(found, unfinished="in its second episode")
        try:
            second = traced(task, env, steps)
        except Exception:  # it serves once, so each episode needs a new instance
            yield replace(found, repeats=True, shares_state=False, has_residue=True)
            return
        is_exact = first.equals(second)
        has_residue = not is_exact and (first.parts_gently(second) or _is_box2d_contact(env, first, second))
        found = replace(found, repeats=is_exact or has_residue, has_residue=has_residue)
        if is_exact:
            depends = not first.equals(traced(task, env, steps, key=2))
            found = replace(found, draws_outside=found.draws_outside or depends)
            found = replace(found, has_history=_moves_on_without_a_seed(task, env, steps, second))

        yield replace(found, is_exclusive=True, unfinished="while a second instance was made")
        try:
            generators.seed_all(2)
            other = task.source.make()
            is_same = other.unwrapped is env.unwrapped
            instances.callback(other.close)
            is_alike = is_same or first.equals(traced(task, other, steps))
        except (Exception, SystemExit):
            yield replace(found, is_exclusive=True)
            return
        if is_same:
            raise InputError(
                f"{task.source.name} returned the same object twice. It must make a new environment each "
                "time it is called; if there can be only one, add --play single."
            )
        if found.repeats:
            found = replace(found, instances_differ=not is_alike)
        else:
            found = replace(found, repeats=is_alike, has_history=is_alike)

        yield replace(found, unfinished="with two instances at once")
        found = replace(
            found, shares_state=not found.draws_outside and _interfere(task, env, other, steps, found, first)
        )
        if is_exact and not found.has_history:
            found = replace(found, has_history=_a_counter_matters(task, env, steps, first, second))
        is_known = type(env.unwrapped).__module__.startswith(FORGETFUL)
        forgets = is_known and is_exact and is_alike and not found.has_history
    yield replace(found, forgets=forgets)


def _first_instance(task: Task) -> tuple[Env, Findings]:
    generators.seed_all(1)
    before, start = generators.states(), time.perf_counter()
    env = task.source.make()
    return env, Findings(
        make_seconds=time.perf_counter() - start, draws_outside=generators.states() != before
    )


def _first_episode(task: Task, env: Env, found: Findings) -> tuple[Trace, Findings]:
    table = _longest_table(env) if task.guessed_cap else 0
    steps = max(_ENDLESS_STEPS, table + 1) if task.guessed_cap else task.step_cap
    generators.seed_all(1, env)
    before = generators.states(env)
    trace = traced(task, env, steps, seconds=_TABLE_SECONDS if table > DEFAULT_STEP_CAP else _FIRST_SECONDS)
    length = len(trace.step_seconds)
    # Random play may end early, or the time may run out, where a good policy sees the whole table.
    longest = max(length, table) if trace.ended else table if length < table else 0
    draws = found.draws_outside or generators.states(env) != before
    # The quickest step is the one that a busy machine has not slowed.
    return trace, replace(
        found, draws_outside=draws, step_ms=1000 * max(min(trace.step_seconds), 1e-7), longest_episode=longest
    )


def _longest_table(env: Env) -> int:
    """A hint at an episode's length: the rows of the instance's longest table, or a limit of its own."""
    lengths = [0]
    for layer in layers(env):
        for name, value in vars(layer).items():
            if isinstance(value, list) or bool(getattr(value, "ndim", 0)):
                lengths.append(len(value))
            elif isinstance(value, int) and _LENGTH_NAME.fullmatch(name.strip("_").lower()):
                lengths.append(value)
    return max(length for length in lengths if length <= _LONGEST_TABLE)


def _is_box2d_contact(env: Env, first: Trace, second: Trace) -> bool:
    """Box2D keeps the order of old contacts, which shows once a body touches the ground."""
    is_box2d = any("box2d" in kind.__module__ for kind in type(env.unwrapped).__mro__)
    return is_box2d and Trace(first.rows[:2]).equals(Trace(second.rows[:2]))


def _moves_on_without_a_seed(task: Task, env: Env, steps: int, seeded: Trace) -> bool:
    """A seed may rewind a counter, which a plain loop, seeded once, would see advance."""
    try:
        after, later = traced(task, env, steps, seed=None), traced(task, env, steps, seed=None)
    except Exception:  # it needs a seed, so no plain loop goes without
        return False
    if after.equals(later):
        return False
    counts = (
        (value, after.integers.get(place, value), later.integers.get(place, value))
        for place, value in seeded.integers.items()
    )
    is_counting = any(third - second == second - first == 1 for first, second, third in counts)
    return is_counting or seeded.equals(traced(task, env, steps, seed=2))


def _interfere(task: Task, env: Env, other: Env, steps: int, found: Findings, alone: Trace) -> bool:
    """Whether an episode changes when another instance plays in between its steps."""
    if found.has_history or not found.repeats:
        return False  # such instances never play at the same time
    trace = Trace()
    own, between = tracing(task, env, 1, 1, trace), tracing(task, other, 2, 2, Trace())
    try:
        for taken, _ in enumerate(own):
            next(between, None)
            if taken >= (1 if found.has_residue else steps):
                break
    except Exception:
        return True
    return not (trace.equals(alone) or (found.has_residue and trace.parts_gently(alone)))


def _a_counter_matters(task: Task, env: Env, steps: int, first: Trace, second: Trace) -> bool:
    """A count of episodes or steps may change the task only after many, so it is wound forward."""
    counters = [place for place, value in first.integers.items() if second.integers.get(place, value) > value]
    stack = list(layers(env))
    for jump in _JUMPS if counters else ():
        try:
            for depth, name in counters:
                setattr(stack[depth], name, getattr(stack[depth], name) + jump)
            if not first.equals(traced(task, env, steps)):
                return True
        except Exception:  # it ran off the end of its data
            return True
    return False

"""Probes for history that two seeded episodes in a row do not reveal, such as a slow curriculum."""

import contextlib
from collections.abc import Iterator

from erl.envs.variables import Variable, variables
from erl.envs.wrappers import Env
from erl.probes.traces import Trace, Tracer

# The values that counters are set to. They lie past the stages of a curriculum. The first two are prime, so
# that a cycle does not return to its start, and the one after the third is a multiple of most round numbers.
_LATER_COUNTS = (97, 100_003, 3_599_999)
_EPISODES, _RESETS, _MILLISECONDS = 120, 1200, 100


def advances_when_unseeded(tracer: Tracer, env: Env, steps: int, seeded: Trace) -> bool:
    """Whether unseeded resets advance a counter that a seeded reset rewinds."""
    try:
        after, later = (
            tracer.trace_episode(env, steps, seed=None),
            tracer.trace_episode(env, steps, seed=None),
        )
    except Exception:  # its reset needs a seed, so the user's own loop always gives one
        return False
    if after.is_close_to(later):
        return False
    series = ([trace.counts.get(key) for trace in (seeded, after, later)] for key in seeded.counts)
    is_counting = any(type(each[0]) is int and each[1:] == [each[0] + 1, each[0] + 2] for each in series)
    return is_counting or seeded.is_close_to(tracer.trace_episode(env, steps, seed=2))


def changes_later(tracer: Tracer, env: Env, steps: int, first: Trace, second: Trace) -> bool:
    """Whether a variable that changes with each reset changes the task after many episodes."""
    changed = [key for key, amount in second.counts.items() if first.counts.get(key) != amount]
    try:
        return bool(changed) and (
            _changes_with_counters_advanced(tracer, env, steps, first, second)
            or _changes_within_many_episodes(tracer, env, steps, first)
            or (not tracer.actor and _changes_within_many_resets(tracer, env, steps, first))
        )
    except Exception:  # it ran off the end of its data
        return True


def _changes_within_many_episodes(tracer: Tracer, env: Env, steps: int, first: Trace) -> bool:
    deadline = tracer.cost + _MILLISECONDS
    for _ in range(_EPISODES):
        if not first.is_close_to(tracer.trace_episode(env, steps)):
            return True
        if tracer.steps >= tracer.allowed_steps if tracer.actor else tracer.cost > deadline:
            break
    return False


def _changes_within_many_resets(tracer: Tracer, env: Env, steps: int, first: Trace) -> bool:
    deadline = tracer.cost + _MILLISECONDS
    for count in range(1, _RESETS):
        env.reset(seed=1)
        tracer.resets += 1
        is_late = tracer.cost > deadline
        if (is_late or count % 37 == 0) and not first.is_close_to(tracer.trace_episode(env, min(steps, 2))):
            return True
        if is_late:
            break
    return False


def _changes_with_counters_advanced(
    tracer: Tracer, env: Env, steps: int, first: Trace, second: Trace
) -> bool:
    counters = [
        variable
        for key, variable in variables(env).items()
        # A larger number may be a timestamp, and the environment might wait for a later one.
        if type(count := second.counts.get(key)) is int and first.counts.get(key, count) < count < 10**6
    ]
    for count in _LATER_COUNTS if counters else ():
        with _advanced(counters, count):
            # A count may be read before it is incremented, or after.
            if not all(first.is_close_to(tracer.trace_episode(env, steps)) for _ in range(2)):
                return True
    return False


@contextlib.contextmanager
def _advanced(counters: list[Variable], count: int) -> Iterator[None]:
    """Afterwards each has its own value again, plus what it counted meanwhile."""
    values = [counter.get() for counter in counters]
    try:
        for counter in counters:
            counter.set(count)
        yield
    finally:
        gains = [max(now - count, 0) if type(now := counter.get()) is int else 0 for counter in counters]
        for counter, value, gain in zip(counters, values, gains, strict=True):
            counter.set(value + gain if gain else value)

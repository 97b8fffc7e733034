"""Probes for history that two seeded episodes in a row do not show."""

import time

from erl.envs.variables import variables
from erl.envs.wrappers import Env
from erl.probes.traces import Trace, Tracer

# Past any stage of a curriculum; the second is prime, so as not to come full circle. After the third comes a
# multiple of every round number.
_LATER_COUNTS = (97, 100_003, 3_599_999)
_EPISODES, _RESETS, _SECONDS = 120, 1200, 0.1


def moves_on_without_a_seed(tracer: Tracer, env: Env, steps: int, seeded: Trace) -> bool:
    """A seed may rewind a counter, which a plain loop, seeded once, would see advance."""
    try:
        after, later = tracer.traced(env, steps, seed=None), tracer.traced(env, steps, seed=None)
    except Exception:  # it needs a seed, so no plain loop goes without
        return False
    if after.resembles(later):
        return False
    counts = ([trace.amounts.get(key) for trace in (seeded, after, later)] for key in seeded.amounts)
    is_counting = any(type(each[0]) is int and each[1:] == [each[0] + 1, each[0] + 2] for each in counts)
    return is_counting or seeded.resembles(tracer.traced(env, steps, seed=2))


def changes_later(tracer: Tracer, env: Env, steps: int, first: Trace, second: Trace) -> bool:
    """What changed from one reset to the next may change the task only after many."""
    changed = [key for key, amount in second.amounts.items() if first.amounts.get(key) != amount]
    try:
        return bool(changed) and (
            _changes_in_time(tracer, env, steps, first)
            or _changes_when_wound(tracer, env, steps, first, second)
        )
    except Exception:  # it ran off the end of its data
        return True


def _changes_in_time(tracer: Tracer, env: Env, steps: int, first: Trace) -> bool:
    deadline = time.monotonic() + _SECONDS
    for _ in range(_EPISODES):
        if not first.resembles(tracer.traced(env, steps)):
            return True
        if time.monotonic() > deadline:
            break
    deadline = time.monotonic() + _SECONDS
    for count in range(1, _RESETS):
        env.reset(seed=1)
        is_late = time.monotonic() > deadline
        if (is_late or count % 37 == 0) and not first.resembles(tracer.traced(env, min(steps, 2))):
            return True
        if is_late:
            break
    return False


def _changes_when_wound(tracer: Tracer, env: Env, steps: int, first: Trace, second: Trace) -> bool:
    counters = [
        variable
        for key, variable in variables(env).items()
        # A larger number is a time, until which the environment might wait.
        if type(count := second.amounts.get(key)) is int and first.amounts.get(key, count) < count < 10**6
    ]
    try:
        for count in _LATER_COUNTS if counters else ():
            for counter in counters:
                counter.set(count)
            # A count may be read before it is raised, or after.
            if not all(first.resembles(tracer.traced(env, steps)) for _ in range(2)):
                return True
    finally:
        for counter in counters:
            counter.set(counter.value)
    return False

"""Timing calls, so that the result depends little on how busy the machine is."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Timing(NamedTuple):
    """Milliseconds. `own` is `wall` less the time spent waiting for a free core."""

    own: float = 0.0
    wall: float = 0.0


def timed(timings: list[Timing], call: Callable[..., Any], *arguments: Any) -> Any:
    """The call's result. Its timing is appended."""
    waited, start = _nanoseconds_waited(), time.perf_counter_ns()
    result = call(*arguments)
    wall = max(time.perf_counter_ns() - start, 1)
    waited = _nanoseconds_waited() - waited
    # A wait that is longer than the call came before it or after it.
    timings.append(Timing((wall - waited if waited < wall else wall) / 1e6, wall / 1e6))
    return result


def typical(timings: Sequence[Timing]) -> Timing:
    """The mean without the slowest call, which may have compiled the simulator or collected garbage."""
    kept = sorted(timings)[:-1] or timings
    return Timing(*(sum(column) / len(kept) for column in zip(*kept, strict=True)))


def _nanoseconds_waited() -> int:
    """For how long this thread has been ready to run while others had the cores. Only Linux says."""
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as file:
            return int(file.read(100).split()[1])
    except OSError:
        return 0

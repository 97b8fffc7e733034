"""From timings to prices. A run or a probe decides only by prices, which equal commands agree on.

An `identity` is that of an `EnvSource`.
"""

import contextlib
import hashlib
import math
from collections.abc import Sequence

import filelock

from erl.envs.timing import Timing, typical
from erl.plugins.trust import state_folder

# Prices are powers of this many milliseconds, and a remembered price stands while it is within this factor.
_FACTOR = 4.0
# A probe spends about this many milliseconds on a step itself, so all cheaper simulators are probed alike.
CHEAPEST_STEP = 1 / 16
_FEWEST_STEPS = 4


def steady_price(identity: str, milliseconds: float, wall: float, of: str) -> float:
    """The nearest power of four, unless this machine remembers one for the environment that is near enough.

    A timing near a boundary would otherwise give other settings each time. On a busy core, the true time
    lies between `milliseconds` and the `wall` time, since a simulator may pace itself by the clock.
    """
    level = _FACTOR ** round(math.log(milliseconds, _FACTOR))
    with contextlib.suppress(OSError, RuntimeError):  # then the timing alone decides
        folder = state_folder() / "frame-costs"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        file = folder / hashlib.sha256(f"{of} {identity}".encode(errors="replace")).hexdigest()
        # Of two runs that start at once, the second takes the first one's price.
        with filelock.FileLock(folder.with_suffix(".lock"), timeout=10):
            with contextlib.suppress(FileNotFoundError, ValueError):
                remembered = float(file.read_text())
                if milliseconds / _FACTOR < remembered < max(milliseconds, wall) * _FACTOR:
                    return remembered
            file.write_text(repr(level))
    return level


def probing_price(identity: str, timing: Timing, of: str) -> float:
    """The price of a step or a reset in a probe."""
    return steady_price(identity, max(timing.own, CHEAPEST_STEP), timing.wall, of)


def has_used_up(identity: str, steps: Sequence[Timing], milliseconds: float) -> bool:
    """Whether these steps have taken about that long. Only a power of two of them can be the last."""
    count = len(steps)
    if count < _FEWEST_STEPS or count.bit_count() > 1:
        return False
    step = typical(steps)
    if count * max(step.wall, CHEAPEST_STEP) * _FACTOR < milliseconds:
        return False  # at any price that could be remembered
    return count * probing_price(identity, step, f"one of {count} steps") >= milliseconds


def takes_over(identity: str, timing: Timing, milliseconds: float, of: str) -> bool:
    """The unit is chosen so that `milliseconds` lies on the boundary between two prices."""
    unit = milliseconds / math.sqrt(_FACTOR)
    return steady_price(identity, max(timing.own / unit, 1), timing.wall / unit, of) > 1

"""Reading what `reset` and `step` return, with the remedy when it is not what Gymnasium specifies."""

import traceback
from typing import Any

import numpy as np

from erl.errors import InputError, RunError

_OLD_API = "If it was written for the old Gym API, see Gymnasium's migration guide."


def first_observation(result: Any) -> Any:
    """The observation in a result of `reset`."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InputError(f"reset() must return (observation, info), not {result!r:.60}. {_OLD_API}")
    return result[0]


def step_parts(result: Any) -> tuple[Any, float, Any, Any, Any]:
    """A result of `step`, with the reward as a float."""
    try:
        observation, reward, terminated, truncated, info = result
    except (TypeError, ValueError):
        got = f"{len(result)} values" if isinstance(result, tuple | list) else f"{result!r:.60}"
        raise InputError(
            f"step() must return (observation, reward, terminated, truncated, info), not {got}. {_OLD_API}"
        ) from None
    return observation, reward if type(reward) is float else _reward(reward), terminated, truncated, info


def _reward(value: Any) -> float:
    if isinstance(value, float):
        return float(value)
    if getattr(value, "ndim", 0) == 2 and min(value.shape) > 1:
        raise InputError(
            "The reward must be one number. Return a map's mean, and the map in info['reward_map']."
        )
    several = isinstance(value, dict) or (isinstance(value, np.ndarray | list | tuple) and np.size(value) > 1)
    return number(value, "The reward", " Scalarise it, as by a weighted sum, in a --wrapper." * several)


def number(value: Any, what: str, remedy: str = "") -> float:
    """A float from a number, or from an array that holds just one."""
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be one number, not {value!r:.60}.{remedy}") from None


def failure(name: str, when: str, error: BaseException) -> RunError:
    """Call this in an `except` block, because it includes the current traceback."""
    if isinstance(error, InputError):  # it names the cause, and its traceback shows only the engine
        return RunError(f"The environment {name} failed {when}. {error}")
    what = f"called sys.exit({error.code!r})" if isinstance(error, SystemExit) else "raised"
    return RunError(f"The environment {name} {what} {when}:\n{traceback.format_exc().rstrip()}")

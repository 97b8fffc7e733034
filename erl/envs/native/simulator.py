"""A loaded C environment: calling its `env_setup`, and checking what that declares."""

import ctypes
import math
import numbers
from collections.abc import Mapping
from ctypes import CFUNCTYPE, c_char_p, c_double, c_int, c_void_p
from typing import Any

import numpy as np
from gymnasium import spaces

from erl.envs.native.program import Program
from erl.envs.spaces import MAX_OBSERVATION_SIZE
from erl.errors import InputError, suggestion

_MOST_ACTION_OUTPUTS, _MOST_STATE_BYTES = 100_000, 1 << 30
# The members of `ErlSetup`, in order.
_CALLBACKS = {
    "option": CFUNCTYPE(c_double, c_char_p, c_double),
    "observations": CFUNCTYPE(None, c_int, c_double, c_double),
    "continuous_actions": CFUNCTYPE(None, c_int, c_double, c_double),
    "discrete_action": CFUNCTYPE(None, c_int),
    "time_limit": CFUNCTYPE(None, c_int),
    "info": CFUNCTYPE(None, c_char_p, c_void_p, c_int),
}
_made: dict[Program, dict[str, "Simulator"]] = {}


class Simulator:
    """A loaded program with its options applied. `initial` is the `struct Env` that `env_setup` left.

    `info` has, by name, the slice of that struct's bytes that holds an entry's doubles.
    """

    def __init__(self, program: Program, options: dict[str, float], library: ctypes.CDLL) -> None:
        self.program, self.options = program, options
        self.reset, self.step = library.erl_export_reset, library.erl_export_step
        self.reset.argtypes, self.step.argtypes = [c_void_p] * 3, [c_void_p] * 5
        self.reset.restype = self.step.restype = None
        library.erl_export_size.restype = ctypes.c_int64
        if (size := library.erl_export_size()) > _MOST_STATE_BYTES:
            raise self._mistake(f"has a struct Env of {size:,} bytes. Keep it under 1 GB")
        self.initial = aligned_bytes(size)
        calls = self._set_up(library)
        self._check_options([_text(name) for name, _ in calls["option"]])
        self.observation_bounds = self._bounds("erl_observations", calls["observations"])
        self.action_bounds = self._bounds("erl_continuous_actions", calls["continuous_actions"])
        self.choices: list[int] = [count for (count,) in calls["discrete_action"]]
        self.time_limit: int | None = calls["time_limit"][-1][0] if calls["time_limit"] else None
        self.info = {_text(name): self._place(name, *rest) for name, *rest in calls["info"]}
        self._check_spaces()

    def observation_space(self) -> spaces.Box:
        return spaces.Box(self.observation_bounds[0], self.observation_bounds[1])

    def action_space(self) -> spaces.Space[Any]:
        if len(self.choices) > 1:
            return spaces.MultiDiscrete(self.choices)
        if self.choices:
            return spaces.Discrete(self.choices[0])
        return spaces.Box(self.action_bounds[0], self.action_bounds[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return simulator_of, (self.program, self.options)

    def __deepcopy__(self, memo: object) -> "Simulator":
        return self

    def _set_up(self, library: ctypes.CDLL) -> dict[str, list[Any]]:
        """The arguments of each call that `env_setup` makes. No exception can pass through C."""
        calls: dict[str, list[Any]] = {name: [] for name in _CALLBACKS}

        def recorder(name: str) -> Any:
            def record(*arguments: Any) -> float | None:
                calls[name].append(arguments)
                return self.options.get(_text(arguments[0]), arguments[1]) if name == "option" else None

            return _CALLBACKS[name](record)

        recorders = [recorder(name) for name in _CALLBACKS]
        setup = (c_void_p * len(recorders))(*(ctypes.cast(each, c_void_p) for each in recorders))
        library.erl_export_setup(c_void_p(self.initial.ctypes.data), setup)
        return calls

    def _mistake(self, what: str) -> InputError:
        return InputError(f"{self.program.path.name} {what}.")

    def _check_options(self, known: list[str]) -> None:
        if unknown := [name for name in self.options if name not in known]:
            offered = f"Its options are {', '.join(dict.fromkeys(known))}" if known else "It has no options"
            raise self._mistake(f"has no option {unknown[0]!r}.{suggestion(unknown[0], known)} {offered}")

    def _bounds(self, function: str, calls: list[tuple[int, float, float]]) -> np.ndarray:
        """`[2, entries]`: the lowest values and the highest."""
        for count, low, high in calls:
            if count < 1 or not low <= high or low == math.inf or high == -math.inf:
                raise self._mistake(
                    f"calls {function} with {count} entries from {low:g} to {high:g}. Give a count of 1 or "
                    "more, then the lower bound, then the upper one"
                )
        if sum(counts := [call[0] for call in calls]) > MAX_OBSERVATION_SIZE:
            raise self._mistake(f"declares {sum(counts):,} entries with {function}. Declare fewer")
        with np.errstate(over="ignore"):
            return np.array([call[1:] for call in calls], np.float32).reshape(-1, 2).T.repeat(counts, axis=1)

    def _place(self, name: bytes, address: int | None, count: int) -> slice:
        start = (address or 0) - self.initial.ctypes.data
        if count < 1 or not 0 <= start <= len(self.initial) - 8 * count:
            raise self._mistake(f"gives erl_info {_text(name)!r} no doubles inside its Env. Keep them there")
        return slice(start, start + 8 * count)

    def _check_spaces(self) -> None:
        if not self.observation_bounds.size:
            raise self._mistake("declares no observation. Call erl_observations in env_setup")
        if bool(self.choices) == bool(self.action_bounds.size):
            raise self._mistake(
                "must declare its action with either erl_continuous_actions or erl_discrete_action in "
                "env_setup, and not with both"
            )
        if not np.isfinite(self.action_bounds).all():
            raise self._mistake("declares a continuous action without finite bounds. Give the real limits")
        if self.choices and (
            min(self.choices) < 1 or len(self.choices) * max(self.choices) > _MOST_ACTION_OUTPUTS
        ):
            raise self._mistake(f"must give its discrete action from 1 to {_MOST_ACTION_OUTPUTS:,} choices")
        if self.time_limit is not None and self.time_limit < 1:
            raise self._mistake(f"has a time limit of {self.time_limit} steps. Give 1 or more")


def simulator_of(program: Program, options: Mapping[str, Any]) -> Simulator:
    """`env_setup` runs once in each process for each set of options."""
    for name, value in options.items():
        if not isinstance(value, numbers.Real | np.bool_):
            raise InputError(
                f"The option {name} of {program.path.name} is {value!r:.60}. Give a number, true or false."
            )
    values = {name: float(options[name]) for name in sorted(options)}
    made = _made.setdefault(program, {})
    if (key := repr(values)) not in made:
        # A user's file may keep its options in global variables, so each set gets a library of its own.
        made[key] = Simulator(program, values, program.load(0 if program.is_built_in else len(made)))
    return made[key]


def aligned_bytes(count: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    memory = np.zeros(count + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:count]


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")

"""An environment in C as an ordinary Gymnasium environment."""

import ctypes
import os
from ctypes import c_char_p, c_double, c_int, c_void_p, py_object
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from erl.envs.native.program import Program
from erl.envs.native.simulator import Simulator, aligned_bytes, simulator_of
from erl.envs.wrappers import layers
from erl.errors import InputError

# Room after the observation, in which a write past its end is noticed and does no harm.
SPARE_FLOATS = 64
_UNWRITTEN = np.uint32(0x7FC0DEAD)  # a NaN that no arithmetic makes
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _BitGenerator(ctypes.Structure):
    """The start of `bitgen_t`, from NumPy's C interface."""

    _fields_ = [(name, c_void_p) for name in ("state", "next_uint64", "next_uint32", "next_double")]


class _Step(ctypes.Structure):
    _fields_ = [("reward", c_double), ("terminated", c_int), ("truncated", c_int)]


class _Memory:
    """What the C functions read and write. A copy has the same state, in memory of its own."""

    def __init__(self, state: np.ndarray, action_size: int, observation_size: int) -> None:
        self.state = aligned_bytes(len(state))
        self.state[:] = state
        self.action = np.zeros(action_size, np.float32)
        self.written = np.zeros(observation_size + SPARE_FLOATS, np.uint32)
        self.observation = self.written[:observation_size].view(np.float32)
        self.random, self.result = (c_void_p * 2)(), _Step()
        self.generator: np.random.Generator | None = None
        state_at, action_at, observation_at = (a.ctypes.data for a in (self.state, self.action, self.written))
        random_at = ctypes.addressof(self.random)
        self.reset_arguments = state_at, random_at, observation_at
        self.step_arguments = state_at, action_at, random_at, observation_at, ctypes.addressof(self.result)

    def draw_from(self, generator: np.random.Generator) -> None:
        if generator is not self.generator:
            address = _capsule_pointer(generator.bit_generator.capsule, b"BitGenerator")
            functions = _BitGenerator.from_address(address)
            self.generator, self.random[:] = generator, [functions.next_double, functions.state]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Memory, (self.state, len(self.action), len(self.observation))


class CEnv(gymnasium.Env[np.ndarray, Any]):
    """It draws from `np_random`, and can be copied in the middle of an episode."""

    def __init__(self, simulator: Simulator, render_mode: str | None = None) -> None:
        if render_mode is not None:
            raise InputError(
                f"{simulator.program.path.name} is written in C, and such an environment cannot be drawn. "
                "Film the policy in a Python environment with the same spaces: name that with --env."
            )
        self.simulator = simulator
        self.observation_space, self.action_space = simulator.observation_space(), simulator.action_space()
        self.metadata = {
            "render_modes": [],
            "reusable": True,
            "needs_probes": not simulator.program.is_built_in,
            "track_info": ["is_success:last"] if "is_success" in simulator.info else [],
        }
        action_size = len(simulator.choices) or simulator.action_bounds.shape[1]
        self._memory = _Memory(simulator.initial, action_size, simulator.observation_bounds.shape[1])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        if options:
            raise InputError("An environment in C takes no options at its reset. Give them when it is made.")
        super().reset(seed=seed)
        memory = self._memory
        memory.state[:], memory.written[:] = self.simulator.initial, _UNWRITTEN
        memory.draw_from(self.np_random)
        self.simulator.reset(*memory.reset_arguments)
        self._check_observation()
        return memory.observation.copy(), self._info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        memory, result = self._memory, self._memory.result
        self._write_action(action)
        memory.draw_from(self.np_random)
        self.simulator.step(*memory.step_arguments)
        ends = bool(result.terminated), bool(result.truncated)
        return memory.observation.copy(), result.reward, *ends, self._info()

    def _write_action(self, action: Any) -> None:
        """The C code may use an action as an index, so it gets none from outside the space."""
        simulator, out = self.simulator, self._memory.action
        values = np.asarray(action).ravel()
        if len(values) != len(out) or not all(
            value in range(count) for value, count in zip(values.tolist(), simulator.choices, strict=False)
        ):
            raise InputError(f"The action {action!r:.60} is outside the space {self.action_space}.")
        if not simulator.choices:
            values = np.minimum(np.maximum(values, simulator.action_bounds[0]), simulator.action_bounds[1])
        out[:] = values

    def _check_observation(self) -> None:
        size, is_written = len(self._memory.observation), self._memory.written != _UNWRITTEN
        if is_written[size:].any() or not is_written[:size].all():
            entry = size + is_written[size:].argmax() if is_written[size:].any() else is_written.argmin()
            raise InputError(
                f"{self.simulator.program.path.name} declares {size} observation entries, but env_observe "
                f"{'writes' if entry >= size else 'does not write'} observation[{entry}]. Make them agree."
            )

    def _info(self) -> dict[str, Any]:
        entries = (
            (name, self._memory.state[place].view(float)) for name, place in self.simulator.info.items()
        )
        return {name: values.item() if len(values) == 1 else values.copy() for name, values in entries}


@dataclass(frozen=True)
class Maker:
    """The entry point of a C file, or of a built-in task, to which Gymnasium's registry adds the limit."""

    program: Program
    adds_time_limit: bool = True

    def __call__(self, /, render_mode: str | None = None, **options: Any) -> gymnasium.Env:
        env = CEnv(simulator_of(self.program, options), render_mode)
        limit = env.simulator.time_limit
        return TimeLimit(env, limit) if limit and self.adds_time_limit else env

    def is_played_as_made(self, env: gymnasium.Env) -> bool:
        """Whether the episode loop in C can stand in for `env`, since no wrapper changes what it does."""
        return all(type(layer) in (CEnv, TimeLimit, OrderEnforcing) for layer in layers(env))


def spec_of_file(file: Path) -> EnvSpec:
    """From this, `gymnasium.make` makes the environment as its file is now."""
    return EnvSpec("environment-in-c", Maker(Program.read(file.resolve())))


def make_c_env(file: str | os.PathLike[str], /, **options: float) -> gymnasium.Env:
    """The Gymnasium environment that a C file defines, with its time limit."""
    return gymnasium.make(spec_of_file(Path(file).expanduser()), **options)  # type: ignore[arg-type]

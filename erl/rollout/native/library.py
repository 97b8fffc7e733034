"""The episode loop's library, and a task in the form that it takes."""

import ctypes
import sys
from ctypes import c_int64, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from erl.envs.native.env import CEnv
from erl.envs.native.simulator import aligned_bytes
from erl.envs.task import Task
from erl.envs.wrappers import layers
from erl.errors import InputError
from erl.rollout.native import structures
from erl.rollout.native.structures import ROW_BYTES
from portfolio.kernel import library as kernel
from portfolio.kernel.compiler import CompilerError, compile_c, library_suffix, load_library

SOURCE = Path(__file__).with_name("source")
# The loop keeps these three values for each tracked entry.
_INFO_VALUES = {"sum": 0, "mean": 0, "last": 1, "max": 2}


def build(level: str, folder: Path, *flags: str) -> Path:
    arguments = [*kernel.compiler_flags(level), *flags, f"-I{kernel.SOURCE}", str(SOURCE / "episodes.c")]
    return compile_c([*arguments, "-Wno-unused-function"], folder / f"episodes{library_suffix()}")


@cache
def load_episode_loop() -> ctypes.CDLL:
    level, sources = kernel.processor_levels()[0], [path.read_bytes() for path in sorted(SOURCE.iterdir())]
    inputs = [kernel.compiler_flags(level), kernel.source_texts(), sources]
    try:
        return load_library("episodes", inputs, partial(build, level))
    except CompilerError as error:
        raise InputError(f"The episode loop for environments in C cannot be built: {error}") from None


class NativeTask:
    """A task in C, ready to be played by the episode loop. `tracked` has the entries of each tracked key."""

    def __init__(self, task: Task) -> None:
        env = task.source.make()
        core = env.unwrapped
        assert isinstance(core, CEnv)
        self.task, self.simulator = task, core.simulator
        limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
        self.time_limit: int = min(limits, default=sys.maxsize)
        entries: dict[str, range] = {}
        places: list[int] = []
        for key in dict.fromkeys(each.key for each in task.tracked):
            if place := self.simulator.info.get(key):
                first = len(places)
                places += range(place.start, place.stop, 8)
                entries[key] = range(first, len(places))
        self.tracked_count = len(places)
        # For each name in an episode's info: its index among the job's values, and whether it is a mean.
        self.info_values = [
            (
                f"{each.name}[{index}]" if each.has_entries else each.name,
                3 * entry + _INFO_VALUES[each.how],
                each.how == "mean",
            )
            for each in task.tracked
            for index, entry in enumerate(entries.get(each.key, ()))
        ]
        # For each note of a recorded episode: its column among the tracked values of a step.
        self.notes = {
            each.note: entries[each.key][0] for each in task.tracked if each.each_step and each.key in entries
        }

        actions, size = task.actions, len(self.simulator.initial)
        initial = aligned_bytes(size + -size % ROW_BYTES)
        initial[:size] = self.simulator.initial
        self._arrays: dict[str, Any] = {"initial": initial, "tracked": np.array(places, np.int64)}
        if actions.head.discrete:
            self._arrays["choices"] = np.array(actions.head.choices, np.int64)
        else:
            self._arrays |= {"middle": actions.middle, "half_range": actions.half}
            self._arrays |= {"low": actions.low, "high": actions.high}
        if task.observations.offsets is not None:
            self._arrays["offsets"] = task.observations.offsets
        self._struct = structures.Simulator(
            reset=ctypes.cast(self.simulator.reset, c_void_p),
            step=ctypes.cast(self.simulator.step, c_void_p),
            env_rows=len(initial) // ROW_BYTES,
            observation_size=task.observations.size,
            action_size=actions.head.size,
            max_choices=actions.head.widest,
            time_limit=self.time_limit,
            tracked_count=self.tracked_count,
            records_info=bool(self.notes),
            **{name: array.ctypes.data for name, array in self._arrays.items()},
        )
        self._address, self._scratch = ctypes.addressof(self._struct), dict[tuple[int, int], Any]()
        self._library = library = load_episode_loop()
        library.play.argtypes = [c_void_p, c_void_p, c_void_p, c_int64, c_int64]
        library.scratch_rows.argtypes = [c_void_p, c_int64]
        library.gather_steps.argtypes = [c_void_p] * 5
        library.play.restype = library.scratch_rows.restype = c_int64

    def play(
        self, batch_address: int, widest_layer: int, worker: int, enough_steps: int = sys.maxsize
    ) -> int:
        """See `play` in `episodes.c`. Calls at the same time must have different `worker` numbers."""
        if (worker, widest_layer) not in self._scratch:
            scratch = aligned_bytes(ROW_BYTES * self._library.scratch_rows(self._address, widest_layer))
            self._scratch[worker, widest_layer] = scratch, scratch.ctypes.data
        scratch_address = self._scratch[worker, widest_layer][1]
        return int(self._library.play(self._address, batch_address, scratch_address, worker, enough_steps))

    def gather_steps(self, batch_address: int, episodes: int, steps: int) -> tuple[np.ndarray, ...]:
        """The observations, actions and rewards of a batch's recorded episodes, end to end."""
        arrays = (
            np.empty((steps + episodes, self.task.observations.size), np.float32),
            np.empty((steps, self.task.actions.head.size), np.float32),
            np.empty(steps),
        )
        self._library.gather_steps(self._address, batch_address, *(each.ctypes.data for each in arrays))
        return arrays

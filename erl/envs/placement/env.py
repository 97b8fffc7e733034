"""The Gymnasium environment `erl/MemoryPlacement-v0`."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, Graph, GraphInstance, MultiDiscrete

from erl.envs.placement.architectures import ARCHITECTURES
from erl.envs.placement.hardware import DEFAULT_HARDWARE, Hardware, read_hardware
from erl.envs.placement.simulator import Simulator
from erl.envs.placement.workload import Workload
from erl.errors import InputError
from erl.extras import install_advice
from erl.plugins.user_code import load_object

# From {node name: (memory of its weights, memory of its output)} to seconds.
LatencyFunction = Callable[[dict[str, tuple[str, str]]], float]
_Counts = tuple[tuple[str, int], ...]


class MemoryPlacementEnv(gym.Env[GraphInstance, np.ndarray]):
    """One step: see a network's operator graph, choose a memory for each node's weights and output.

    A map that fits earns its squared speed-up over the heuristic. One that overflows earns minus the
    share of all bytes that its repair moves, and has a speed-up of 0.

    Args:
        workload: `resnet50`, `resnet101`, `bert` or the path of an ONNX file.
        hardware: the path of a TOML file of memories and a compute rate.
        dimensions: sizes for the ONNX file's symbolic dimensions, such as `{"batch": 1}`.
        latency: a function, or `file.py:name`, that times a map in place of the roofline model.
        heuristic_latency: the seconds that speed-ups are relative to. By default the heuristic map is timed.
        operations: for a vendor's ONNX operators, the work per element of output, such as `{"FastGelu": 8}`.
    """

    metadata = {"render_modes": [], "reusable": True, "track_info": ["speedup"]}  # noqa: RUF012

    def __init__(
        self,
        workload: str | Path | Workload = "resnet50",
        hardware: str | Path | Hardware = DEFAULT_HARDWARE,
        dimensions: Mapping[str, int] | None = None,
        latency: str | LatencyFunction | None = None,
        heuristic_latency: float | None = None,
        operations: Mapping[str, int] | None = None,
    ) -> None:
        graph = _load_workload(workload, dimensions, operations if latency else operations or {})
        chip = hardware if isinstance(hardware, Hardware) else read_hardware(hardware)
        self.simulator = Simulator(graph, chip)
        self._measure = load_object(latency) if isinstance(latency, str) else latency
        if heuristic_latency is None:
            heuristic_latency = _heuristic_latency(graph, chip, self._measure)
        elif not _is_duration(heuristic_latency):
            raise InputError(
                f"heuristic_latency is {heuristic_latency!r}. Give a positive number of seconds."
            )
        self.heuristic_latency = heuristic_latency
        self._features = graph.node_features()
        self.observation_space = Graph(Box(0, 1, self._features.shape[1:], np.float32), Discrete(1))
        self.action_space = MultiDiscrete(np.full((len(graph), 2), len(chip.memories)))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[GraphInstance, dict[str, Any]]:
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[GraphInstance, float, bool, bool, dict[str, Any]]:
        placement, sizes = self._as_placement(action), self.simulator.workload.sizes
        moved = sizes[self.simulator.repair(placement) != placement].sum()
        speedup = (
            0.0 if moved else self.heuristic_latency / _latency(self.simulator, placement, self._measure)
        )
        reward = -float(moved / sizes.sum()) if moved else speedup**2
        return self._observe(), reward, True, False, {"speedup": speedup, "valid": not moved}

    def _observe(self) -> GraphInstance:
        links = self.simulator.workload.links
        return GraphInstance(self._features.copy(), np.zeros(len(links), dtype=np.int64), links.copy())

    def _as_placement(self, action: np.ndarray) -> np.ndarray:
        placement, count = np.asarray(action), len(self.simulator.capacities)
        shape = self.simulator.workload.sizes.shape
        is_map = placement.shape == shape and placement.dtype.kind in "iu"
        if not is_map or placement.min() < 0 or placement.max() >= count:
            raise InputError(
                f"A map is an array of shape {shape} with integers from 0 to {count - 1}, but got {action!r}."
            )
        return placement


def _latency(simulator: Simulator, placement: np.ndarray, measure: LatencyFunction | None) -> float:
    if measure is None:
        return simulator.latency(placement)
    names = [memory.name for memory in simulator.hardware.memories]
    rows = zip(simulator.workload.operators, placement.tolist(), strict=True)
    label = f"The latency function {getattr(measure, '__name__', measure)}"
    try:
        seconds = measure({op.name: (names[weights], names[output]) for op, (weights, output) in rows})
    except Exception as error:
        raise InputError(
            f"{label} raised {type(error).__name__}: {error}. It is called with "
            "{node name: (weights' memory, output's memory)} and must return seconds."
        ) from error
    if not _is_duration(seconds):
        raise InputError(
            f"{label} returned {seconds!r}. It must return a positive, finite number of seconds; for a map "
            "that the device refuses, return a long time."
        )
    return float(seconds)


# A run makes an instance per member. They must share one baseline, though a device's timings vary.
@lru_cache(maxsize=16)
def _heuristic_latency(workload: Workload, hardware: Hardware, measure: LatencyFunction | None) -> float:
    simulator = Simulator(workload, hardware)
    return _latency(simulator, simulator.heuristic(), measure)


def _is_duration(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def _load_workload(
    workload: str | Path | Workload,
    dimensions: Mapping[str, int] | None,
    operations: Mapping[str, int] | None,
) -> Workload:
    if isinstance(workload, Workload) or str(workload) in ARCHITECTURES:
        if dimensions or operations:
            raise InputError(
                f"{'dimensions' if dimensions else 'operations'} applies to ONNX files only: the built-in "
                "workloads have fixed sizes."
            )
        return workload if isinstance(workload, Workload) else ARCHITECTURES[str(workload)]()
    path = Path(str(workload)).expanduser()
    if not path.is_file():
        raise InputError(
            f"The workload {str(workload)!r} is neither built in ({', '.join(ARCHITECTURES)}) "
            "nor the path of an ONNX file."
        )
    sizes = dimensions or {}
    if not _are_counts(sizes):
        raise InputError(f'dimensions is {dimensions!r}. Give positive whole sizes by name: {{"batch": 1}}.')
    if not _are_counts(operations or {}):
        raise InputError(
            f'operations is {operations!r}. Give positive whole numbers by type: {{"Fused": 8}}.'
        )
    status, work = path.stat(), None if operations is None else tuple(operations.items())
    return _read_once(path, (status.st_ino, status.st_size, status.st_mtime_ns), tuple(sizes.items()), work)


def _are_counts(given: object) -> bool:
    return isinstance(given, Mapping) and all(type(count) is int and count > 0 for count in given.values())


@lru_cache(maxsize=16)
def _read_once(
    path: Path, version: tuple[int, ...], dimensions: _Counts, operations: _Counts | None
) -> Workload:
    """A model can take seconds to parse, so each `version` of its file is read once per process."""
    try:
        from erl.envs.placement.onnx_reader import read_onnx
    except ModuleNotFoundError as error:
        raise InputError(f"Reading {path} needs onnx. {install_advice('onnx')}") from error
    return read_onnx(path, dict(dimensions), None if operations is None else dict(operations))

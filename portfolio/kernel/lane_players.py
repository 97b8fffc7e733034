"""Acting in the kernel for all lanes of a batched simulator, in one call."""

import ctypes
from collections.abc import Sequence
from ctypes import c_int64, c_void_p

import numpy as np

from populations.networks.acting import Actor, NoiseStream
from populations.networks.mlp import Mlp
from portfolio.kernel.library import load_kernel
from portfolio.kernel.player import Player, log_std_matrix
from portfolio.kernel.structures import PANEL, aligned_zeros

# The columns of a `Lane` in `source/lanes.h`.
_WEIGHTS, _STEP, _IS_FAULTY, _COLUMNS = 0, 6, 7, 8
_FLOATS_PER_CACHE_LINE = 16


class _Lanes(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("player", "lanes")),
        *((name, c_int64) for name in ("count", "block_steps", "calls")),
        *((name, c_void_p) for name in ("observations", "actions")),
    )


class LanePlayers:
    """Each lane plays any of the loaded actors, with the same actions as a `Player` would choose."""

    def __init__(self, network: Mlp, count: int) -> None:
        self._network, self._player, self._act = network, Player(network), load_kernel().act_in_lanes
        self._block, self._weights = self._player.block, aligned_zeros(0)
        self._lanes = np.zeros((count, _COLUMNS), np.int64)
        self._noise = np.zeros((count, 2, self._block, network.head.outputs), np.float32)
        self._state = _Lanes(self._player.address, self._lanes.ctypes.data, count, self._block)
        self._reference, self._noise_address = ctypes.byref(self._state), self._noise.ctypes.data
        self._arrays: tuple[np.ndarray, ...] = ()
        self.load(())

    def load(self, actors: Sequence[Actor]) -> None:
        """End all lanes, and copy these actors' weights. The actors must be kept for as long as they play."""
        distinct, genes = list({id(actor): actor for actor in actors}.values()), self._network.layout.size
        stride = genes + -genes % _FLOATS_PER_CACHE_LINE
        if len(self._weights) < len(distinct) * stride + PANEL:
            self._weights = aligned_zeros(len(distinct) * stride + PANEL)
        table = self._weights[: len(distinct) * stride].reshape(len(distinct), stride)
        self._held: list[np.ndarray] = []
        self._rows: dict[int, tuple[int, ...]] = {}
        scalings: dict[int, int] = {}
        for index, (actor, address) in enumerate(zip(distinct, _row_addresses(table), strict=True)):
            table[index, :genes], scaling, noise = actor.weights, actor.scaling, actor.exploration
            # The kernel skips the weights of inputs that are zero, where a NaN would go unnoticed.
            if not np.isfinite(actor.weights).all():
                table[index, genes - 1] = np.nan
            if id(scaling) not in scalings:
                scalings[id(scaling)] = self._hold(scaling.shift, scaling.scale, scaling.limit)
            matrix = log_std_matrix(noise)
            log_std = (0, 0) if matrix is None else (self._hold(matrix.ravel()), len(matrix) - 1)
            self._rows[id(actor)] = (
                address,
                scalings[id(scaling)],
                *log_std,
                bool(noise and noise.action_noise),
            )
        self._lanes[:], self.playing, self._steps = 0, 0, 0
        # The noise of exploring lanes, by the step at which their block of it runs out.
        self._streams: list[dict[int, NoiseStream]] = [{} for _ in range(self._block)]
        self._stream_places: dict[int, int] = {}

    def _hold(self, *arrays: np.ndarray) -> int:
        self._held.append(np.concatenate([*arrays, np.zeros(PANEL)], dtype=np.float32))
        return int(self._held[-1].ctypes.data)

    def begin(self, lane: int, actor: Actor, noise_seed: int) -> None:
        noise_address = 0
        if actor.exploration:
            place = self._stream_places[lane] = self._steps % self._block
            self._streams[place][lane] = NoiseStream(self._network.head, actor.exploration, noise_seed)
            noise_address = self._noise_address + lane * self._noise.strides[0]
        self._lanes[lane] = *self._rows[id(actor)], noise_address, 0, 0
        self.playing += 1

    def end(self, lane: int) -> None:
        self._lanes[lane, _WEIGHTS] = 0
        self.playing -= 1
        if lane in self._stream_places:
            del self._streams[self._stream_places.pop(lane)][lane]

    def act(self, observations: np.ndarray, actions: np.ndarray) -> list[int]:
        """Both are contiguous float32, with a row for each lane. Returns the lanes with faulty numbers."""
        if not (self._arrays and self._arrays[0] is observations and self._arrays[1] is actions):
            self._arrays = observations, actions
            self._state.observations, self._state.actions = observations.ctypes.data, actions.ctypes.data
        for lane, stream in self._streams[self._steps % self._block].items():
            self._noise[lane, 0], self._noise[lane, 1] = stream.block(self._block)
            self._lanes[lane, _STEP] = 0
        self._steps += 1
        if not self._act(self._reference):
            return []
        return np.flatnonzero(self._lanes[:, _IS_FAULTY] * self._lanes[:, _WEIGHTS]).tolist()


def _row_addresses(table: np.ndarray) -> list[int]:
    first = table.ctypes.data
    return [first + row * table.strides[0] for row in range(len(table))]

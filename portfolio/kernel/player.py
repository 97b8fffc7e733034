"""Acting in the kernel, one episode at a time, for about a microsecond a step."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from populations.networks.acting import Actor, Exploration, NoiseStream, block_steps
from populations.networks.mlp import Mlp
from portfolio.kernel import structures
from portfolio.kernel.library import load_kernel
from portfolio.kernel.structures import PANEL, aligned_zeros

BAD_OBSERVATION, BAD_ACTION = -1, -2


def log_std_matrix(noise: Exploration | None) -> np.ndarray | None:
    """The layer that gives the policy's log standard deviations, with its bias last."""
    if noise is None or noise.log_spread is None:
        return None
    bias = noise.log_spread[None]
    return bias if noise.spread_weights is None else np.concatenate([noise.spread_weights, bias])


class Player:
    """Chooses the actions of any actor with the given network, in blocks of `block` steps.

    `act` reads the block's next row of `observations` and fills that row of `actions`. It returns the first
    factor's choice, or a negative number that says what was not finite. Given a `box` of (middle, half range,
    low, high), it also writes the action in the environment's units to `decoded`.
    """

    def __init__(self, network: Mlp, box: Sequence[np.ndarray] = ()) -> None:
        self._head = head = network.head
        self.block = block_steps(head)
        widths = np.array([network.inputs, *network.hidden, head.outputs], np.int64)
        self.observations = np.zeros((self.block + 1, network.inputs), np.float32)
        self.actions = np.zeros((self.block, head.size), np.float32)
        self.decoded = np.zeros(head.size, np.float32)
        self._weights = aligned_zeros(network.layout.size + PANEL)
        self._log_std = aligned_zeros((widths[-2] + 1) * head.size + PANEL)
        self._scaling = np.zeros((3, network.inputs), np.float32)
        self._noise = np.zeros((2, self.block, head.outputs), np.float32)
        self._stream: NoiseStream | None = None

        choices, units = np.array(head.choices, np.int64), np.zeros((3, widths.max() + PANEL), np.float32)
        arrays = {
            "widths": widths,
            "weights": self._weights,
            "observations": self.observations,
            "actions": self.actions,
            "decoded": self.decoded,
            **dict(zip(("shift", "scale", "limit"), self._scaling, strict=True)),
            **dict(zip(("std_noise", "action_noise"), self._noise, strict=True)),
            **dict(zip(("middle", "half_range", "low", "high"), np.array(box, np.float64), strict=False)),
        }
        self._held = arrays, choices, units
        self._log_std_address = self._log_std.ctypes.data
        self._state = structures.Player(
            layers=len(widths) - 1,
            action_size=head.size,
            head=structures.Head(
                choices.ctypes.data if head.discrete else None,
                head.widest,
                -1 if head.mask_at is None else head.mask_at,
            ),
            units=tuple(row.ctypes.data for row in units),
            **{name: array.ctypes.data for name, array in arrays.items()},
        )
        self.address = ctypes.addressof(self._state)
        self.act: Callable[[], int] = partial(load_kernel().act, ctypes.byref(self._state))

    def begin(self, actor: Actor, noise_seed: int) -> None:
        state, noise = self._state, actor.exploration
        self._weights[:-PANEL] = actor.weights
        self._scaling[:] = actor.scaling.shift, actor.scaling.scale, actor.scaling.limit
        self._stream = NoiseStream(self._head, noise, noise_seed) if noise else None
        state.adds_noise, state.log_std = bool(noise and noise.action_noise), None
        if (matrix := log_std_matrix(noise)) is not None:
            self._log_std[: matrix.size] = matrix.ravel()
            state.log_std, state.log_std_inputs = self._log_std_address, len(matrix) - 1

    def next_block(self) -> None:
        self._state.step = 0
        if self._stream:
            self._noise[0], self._noise[1] = self._stream.block(self.block)

"""Arithmetic on factored discrete actions: `[L, C, factors, choices, B]`."""

import numpy as np

from populations.networks.protocol import ActionHead
from portfolio.backend import Array, Backend

_RULED_OUT = 1e30


class Choices:
    def __init__(self, xp: Backend, head: ActionHead) -> None:
        self._xp, self._head = xp, head
        self._padding = xp.array(head.padding[..., None])
        present = head.padding == 0
        self._present = xp.array(present[..., None].astype(np.float32))
        # Each choice's entry in a mask. One that its factor lacks repeats the entry before it.
        self._mask_entries = xp.array(present.cumsum().reshape(present.shape) - 1)
        self._numbers = xp.array(np.arange(head.widest, dtype=np.float32)[:, None])

    def split(self, outputs: Array) -> Array:
        """`[L, C, factors * choices, B]` with an axis for each."""
        return outputs.reshape(*outputs.shape[:2], self._head.size, self._head.widest, -1)

    def merge(self, values: Array) -> Array:
        return values.reshape(*values.shape[:2], self._head.outputs, -1)

    def allowed(self, observations: Array) -> Array:
        """1 for each choice that can be taken, given inputs `[L, 1, 1 + observation, B]`."""
        if self._head.mask_at is None:
            return self._present
        mask = observations[..., 1 + self._head.mask_at :, :][..., self._mask_entries, :] * self._present
        # A factor that allows nothing, as in a terminal state, allows all.
        return mask + self._present * (self._xp.sum(mask, -2) == 0)

    def _open(self, outputs: Array, observations: Array) -> Array:
        """The outputs, split, with those of the choices that cannot be taken far below the rest."""
        if self._head.mask_at is None:
            return self.split(outputs) + self._padding
        return self.split(outputs) + (self.allowed(observations) - 1) * _RULED_OUT

    def one_hot(self, actions: Array) -> Array:
        """From choice numbers `[L, 1, factors, B]`."""
        return self._xp.floats(actions[..., None, :] == self._numbers)

    def best(self, outputs: Array, observations: Array) -> Array:
        """The greedy choices, one-hot."""
        return self.one_hot(self._open(outputs, observations).argmax(-2))

    def total(self, values: Array) -> Array:
        """The sum over choices and the mean over factors, `[L, C, 1, B]`."""
        return self._xp.sum(self.merge(values), -2) / self._head.size

    def softmax(self, outputs: Array, observations: Array) -> tuple[Array, Array]:
        """Probabilities and their logarithms. A choice that cannot be taken has probability 0."""
        xp = self._xp
        logits = self._open(outputs, observations)
        logits -= xp.max(logits, -2)
        weights = xp.exp(logits)
        total = xp.sum(weights, -2)
        return weights / total, logits - xp.log(total)

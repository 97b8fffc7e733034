"""Arithmetic on factored discrete actions: `[L, C, factors, choices, B]`."""

import numpy as np

from populations.networks.protocol import ActionHead
from portfolio.backend import Array, Backend


class Choices:
    def __init__(self, xp: Backend, head: ActionHead) -> None:
        self._xp, self._head = xp, head
        self.padding = xp.array(head.padding[..., None])
        self._numbers = xp.array(np.arange(head.widest, dtype=np.float32)[:, None])

    def split(self, outputs: Array) -> Array:
        """`[L, C, factors * choices, B]` with an axis for each."""
        return outputs.reshape(*outputs.shape[:2], self._head.size, self._head.widest, -1)

    def merge(self, values: Array) -> Array:
        return values.reshape(*values.shape[:2], self._head.outputs, -1)

    def one_hot(self, actions: Array) -> Array:
        """From choice numbers `[L, 1, factors, B]`."""
        return self._xp.floats(actions[..., None, :] == self._numbers)

    def best(self, outputs: Array) -> Array:
        """The greedy choices, one-hot."""
        return self.one_hot((self.split(outputs) + self.padding).argmax(-2))

    def total(self, values: Array) -> Array:
        """The sum over choices and the mean over factors, `[L, C, 1, B]`."""
        return self._xp.sum(self.merge(values), -2) / self._head.size

    def softmax(self, outputs: Array) -> tuple[Array, Array]:
        """Probabilities and their logarithms. A choice that a factor lacks has probability 0."""
        xp = self._xp
        logits = self.split(outputs) + self.padding
        logits -= xp.max(logits, -2)
        weights = xp.exp(logits)
        total = xp.sum(weights, -2)
        return weights / total, logits - xp.log(total)

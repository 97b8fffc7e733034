"""Observation normalisation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

CLIP, LEAST_DEVIATION = 10.0, 1e-6


@dataclass(frozen=True)
class Scaling:
    """A frozen normalisation: `clip((x - shift) * scale, -limit, limit)`, entry by entry."""

    shift: np.ndarray
    scale: np.ndarray
    limit: np.ndarray

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        scaled = observations - self.shift
        scaled *= self.scale
        np.minimum(scaled, self.limit, out=scaled)
        return np.maximum(scaled, -self.limit, out=scaled)


class Normaliser:
    """Running mean and variance of the entries marked `active`; the others pass through.

    With `sparse`, an entry's variance is per step on which it is not zero. Otherwise one that is nearly
    always zero, such as a contact force, dwarfs the rest whenever it is not.
    """

    def __init__(self, active: np.ndarray, frozen: Scaling | None = None, sparse: bool = False) -> None:
        self._active, self._frozen, self._sparse = active, frozen, sparse
        self._zeros = np.zeros(len(active), np.int64)
        self._count = 0
        self._mean = np.zeros(len(active))
        self._squares = np.zeros(len(active))
        self.scaling = self._current()

    def update(self, observations: np.ndarray) -> None:
        if self._frozen is not None or not self._active.any():
            return
        if self._sparse:
            self._zeros = self._zeros + np.count_nonzero(observations == 0, axis=0)
        batch = observations.astype(np.float64)
        mean = batch.mean(axis=0)
        batch -= mean
        total, gap = self._count + len(batch), mean - self._mean
        within = np.einsum("ij,ij->j", batch, batch)
        self._squares = self._squares + within + gap**2 * self._count * len(batch) / total
        self._mean = self._mean + gap * len(batch) / total
        self._count = total
        self.scaling = self._current()

    def _current(self) -> Scaling:
        if self._frozen is not None:
            return self._frozen
        deviation = np.sqrt(self._squares / np.maximum(self._count - self._zeros, 1))
        # An entry that has not varied yet keeps its units, so its first change is no explosion.
        varied = self._active & (deviation > LEAST_DEVIATION)
        # A constant observation becomes ones: on zeros, no mutation of a weight could change an action.
        constant = self._count > 0 and self._active.all() and not varied.any()
        return Scaling(
            shift=np.where(self._active, self._mean - constant, 0).astype(np.float32),
            scale=(1 / np.where(varied, deviation, 1)).astype(np.float32),
            limit=np.where(self._active, CLIP, np.finfo(np.float32).max).astype(np.float32),
        )

    def state(self) -> dict[str, Any]:
        return {"count": self._count, "mean": self._mean, "squares": self._squares, "zeros": self._zeros}

    def restore(self, state: dict[str, Any]) -> None:
        self._count, self._mean, self._squares = state["count"], state["mean"], state["squares"]
        self._zeros = state.get("zeros", self._zeros)
        self.scaling = self._current()

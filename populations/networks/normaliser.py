"""Observation normalisation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from populations.networks.usual_values import Sample

CLIP = 10.0
# A deviation below this, and below this share of the mean, is rounding. The inverse of one must fit float32.
_ROUNDING, _LEAST_DEVIATION = 1e-6, 1e-30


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

    Codes and glitches far from an entry's usual values are left out of its statistics, and so are clipped.
    A `frozen` scaling is kept, except for entries that it would mostly clip.

    Each of `pictures` is some entries and the peak that divides them. A peak of 0 stands for the highest
    value so far, rounded up to one less than a power of two.
    """

    def __init__(
        self,
        active: np.ndarray,
        frozen: Scaling | None = None,
        sparse: bool = False,
        pictures: Sequence[tuple[slice, float]] = (),
    ) -> None:
        self._frozen, self._sparse, self._pictures, self._size = frozen, sparse, pictures, len(active)
        self._peaks = [peak or 1.0 for _, peak in pictures]
        # Pictures are too large to keep statistics for nothing.
        self._counted = np.flatnonzero(active) if pictures else slice(None)
        self._active = active = active[self._counted]
        self._zeros = np.zeros(len(active), np.int64)
        self._count = 0
        self._mean = np.zeros(len(active))
        self._squares = np.zeros(len(active))
        self._sample = Sample(len(active))
        self.scaling = self._current()

    def update(self, observations: np.ndarray) -> None:
        for index, (entries, peak) in enumerate(self._pictures if self._frozen is None else ()):
            if not peak and (highest := float(np.abs(observations[:, entries]).max())) > self._peaks[index]:
                self._peaks[index] = 2.0 ** math.ceil(math.log2(highest + 1)) - 1
                self.scaling = self._current()
        if self._active.any():
            self._count_in(observations[:, self._counted])

    def _count_in(self, observations: np.ndarray) -> None:
        if self._sparse:
            self._zeros = self._zeros + np.count_nonzero(observations == 0, axis=0)
        self._sample.add(observations, self._count)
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
        mean, deviation = self._mean.copy(), np.sqrt(self._squares / np.maximum(self._count - self._zeros, 1))
        spread = np.sqrt(self._squares / max(self._count, 1))
        for entry, usual in self._sample.without_codes(spread * self._active).items():
            mean[entry], deviation[entry], spread[entry] = usual.mean(), usual.std(), usual.std()
        own = self._scaling(mean, deviation)
        if (frozen := self._frozen) is None:
            return own
        is_lost = np.zeros(self._size, bool)
        distance = np.maximum(np.abs(mean - frozen.shift[self._counted]), spread)
        is_lost[self._counted] = self._active & (
            distance * frozen.scale[self._counted] > frozen.limit[self._counted]
        )
        if not (self._count and is_lost.any()):
            return frozen
        return Scaling(*np.where(is_lost, [*vars(own).values()], [*vars(frozen).values()]))

    def _scaling(self, mean: np.ndarray, deviation: np.ndarray) -> Scaling:
        # An entry that has not varied yet keeps its units, so its first change is no explosion.
        varied = self._active & (deviation > np.clip(_ROUNDING * np.abs(mean), _LEAST_DEVIATION, _ROUNDING))
        # A constant observation becomes ones: on zeros, no mutation of a weight could change an action.
        constant = self._count > 0 and self._active.all() and not varied.any() and not self._pictures
        shift, scale, limit = np.array([[0], [1], [np.finfo(np.float32).max]], np.float32).repeat(
            self._size, axis=1
        )
        shift[self._counted] = np.where(self._active, mean - constant, 0)
        scale[self._counted] = 1 / np.where(varied, deviation, 1)
        limit[self._counted] = np.where(self._active, CLIP, limit[self._counted])
        for (entries, _), peak in zip(self._pictures, self._peaks, strict=True):
            scale[entries] = 1 / peak
        return Scaling(shift, scale, limit)

    def state(self) -> dict[str, Any]:
        moments = {"count": self._count, "mean": self._mean, "squares": self._squares, "zeros": self._zeros}
        moments["sample"] = self._sample.rows
        return moments | ({"peaks": list(self._peaks)} if self._pictures else {})

    def restore(self, state: dict[str, Any]) -> None:
        self._count, self._mean, self._squares = state["count"], state["mean"], state["squares"]
        self._zeros, self._sample.rows = state["zeros"], state["sample"]
        self._peaks = list(state.get("peaks", ()))
        self.scaling = self._current()

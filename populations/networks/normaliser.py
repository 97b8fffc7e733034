"""Observation normalisation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from populations.networks.sentinel_values import ReservoirSample

CLIP = 10.0
# A standard deviation below _ROUNDING, and below that share of the mean, is only rounding error.
# The inverse of _LEAST_DEVIATION still fits in float32.
_ROUNDING, _LEAST_DEVIATION = 1e-6, 1e-30
_POOL_PER_ROW = 16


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

    An entry's variance is taken per step on which it is not zero. Otherwise one that is nearly always
    zero, such as a contact force, would dwarf the rest whenever it is not.

    Sentinel values and glitches are left out of an entry's statistics, and so are clipped.
    A `frozen` scaling is kept, except for entries that it would mostly clip.

    Each of `pictures` is some entries and the peak that divides them. A peak of 0 stands for the highest
    value so far, rounded up to one less than a power of two.

    Of an update with more than `most_rows` observations, only that many random ones are counted.
    """

    def __init__(
        self,
        active: np.ndarray,
        frozen: Scaling | None = None,
        pictures: Sequence[tuple[slice, float]] = (),
        most_rows: int | None = None,
    ) -> None:
        self._most_rows = most_rows
        self._frozen, self._pictures, self._size = frozen, pictures, len(active)
        self._peaks = [peak or 1.0 for _, peak in pictures]
        # Pictures need no statistics, and keeping them for every pixel would be slow.
        self._counted = np.flatnonzero(active) if pictures else slice(None)
        self._active = active = active[self._counted]
        self._zeros = np.zeros(len(active), np.int64)
        self._count = 0
        self._mean = np.zeros(len(active))
        self._squares = np.zeros(len(active))
        self._sample = ReservoirSample(len(active))
        self.scaling = self._current()

    def update(self, *episodes: np.ndarray) -> None:
        observations = self._rows_to_count(episodes)
        for index, (entries, peak) in enumerate(self._pictures if self._frozen is None else ()):
            if not peak and (highest := float(np.abs(observations[:, entries]).max())) > self._peaks[index]:
                self._peaks[index] = 2.0 ** math.ceil(math.log2(highest + 1)) - 1
                self.scaling = self._current()
        if self._active.any():
            self._update_moments(observations[:, self._counted])

    def _rows_to_count(self, episodes: Sequence[np.ndarray]) -> np.ndarray:
        if not self._most_rows or (total := sum(map(len, episodes))) <= self._most_rows:
            return np.concatenate(episodes)
        rng = np.random.default_rng([self._count, 1])
        # Joining all episodes of a very large batch would cost more than counting the sample.
        if (wanted := math.ceil(len(episodes) * _POOL_PER_ROW * self._most_rows / total)) < len(episodes):
            episodes = [episodes[index] for index in rng.permutation(len(episodes))[:wanted].tolist()]
        pool = np.concatenate(episodes)
        return pool.take(rng.integers(len(pool), size=self._most_rows), axis=0)

    def _update_moments(self, observations: np.ndarray) -> None:
        if not observations.all():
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
        plain_deviation = np.sqrt(self._squares / max(self._count, 1))
        for entry, ordinary in self._sample.without_sentinels(plain_deviation * self._active).items():
            mean[entry], deviation[entry], plain_deviation[entry] = (
                ordinary.mean(),
                ordinary.std(),
                ordinary.std(),
            )
        own = self._scaling(mean, deviation)
        if (frozen := self._frozen) is None:
            return own
        is_clipped = np.zeros(self._size, bool)
        distance = np.maximum(np.abs(mean - frozen.shift[self._counted]), plain_deviation)
        is_clipped[self._counted] = self._active & (
            distance * frozen.scale[self._counted] > frozen.limit[self._counted]
        )
        if not (self._count and is_clipped.any()):
            return frozen
        return Scaling(*np.where(is_clipped, [*vars(own).values()], [*vars(frozen).values()]))

    def _scaling(self, mean: np.ndarray, deviation: np.ndarray) -> Scaling:
        # An entry that has not varied yet keeps its units, so that its first change is not scaled up hugely.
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
        self._peaks = list(state["peaks"]) if self._pictures else []
        self.scaling = self._current()

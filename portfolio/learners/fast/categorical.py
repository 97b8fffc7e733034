"""Categorical value distributions (Bellemare et al. 2017), as `[L, 1, atoms, B]` arrays.

Departure: the range of the atoms is not fixed. Each end moves outward by the mean distance by
which a batch's targets overshoot it, so returns that outgrow the range stretch it.
"""

import numpy as np

from portfolio.backend import Array, Backend
from portfolio.learners.fast.algorithm import Batch


def project(xp: Backend, masses: Array, positions: Array) -> Array:
    """Share each mass between the two atoms around its position, counted in atoms from the first.

    Both are `[..., atoms, B]`. A position on an atom gives it everything, and one beyond an end
    gives that end everything, so no mass is lost.
    """
    atoms = masses.shape[-2]
    positions = xp.clip(positions, 0, atoms - 1)
    lower = xp.clip(xp.floor(positions), 0, atoms - 2)
    raised = masses * (positions - lower)
    return xp.bin_pairs(lower, masses - raised, raised)


class Categorical:
    """Evenly spaced atoms for each learner. `ends` is `[L, 2]` and is changed in place."""

    def __init__(self, xp: Backend, atoms: int, ends: Array) -> None:
        self._xp, self._atoms = xp, atoms
        self._low, self._high = ends[:, :1, None, None], ends[:, 1:, None, None]
        # Each atom's place in the range, from 0 to 1.
        self.places = xp.array(np.linspace(0, 1, atoms, dtype=np.float32)[:, None])

    def softmax(self, logits: Array) -> tuple[Array, Array]:
        """Masses and their logarithms."""
        xp = self._xp
        # The floor keeps the far tails from becoming denormal numbers, which are slow.
        logits = xp.clip(logits - xp.max(logits, -2), -30, 0)
        weights = xp.exp(logits)
        total = xp.sum(weights, -2)
        return weights / total, logits - xp.log(total)

    def mean_place(self, masses: Array) -> Array:
        return self._xp.matmul(self.places.mT, masses)

    def mean(self, masses: Array) -> Array:
        return self._low + (self._high - self._low) * self.mean_place(masses)

    def target(self, next_masses: Array, batch: Batch) -> Array:
        """The distribution of `returns + discounts * next value`, after the range has grown toward it."""
        xp, low, high = self._xp, self._low, self._high
        values = batch.returns + batch.discounts * (low + (high - low) * self.places)
        beyond = (values - xp.minimum(xp.maximum(values, low), high)) * next_masses
        net, gross = (xp.sum(xp.sum(each, -2) * batch.weights, -1) for each in (beyond, abs(beyond)))
        low += (net - gross) / 2
        high += (net + gross) / 2
        return project(xp, next_masses, (values - low) * ((self._atoms - 1) / (high - low)))

    def divergence(self, target: Array, log_masses: Array) -> Array:
        """Kullback-Leibler, `[L, 1, 1, B]`. Its slope at the logits is `masses - target`."""
        xp = self._xp
        return xp.clip(xp.sum(target * (xp.log(target + 1e-20) - log_masses), -2), 0, np.inf)

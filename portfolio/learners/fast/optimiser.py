"""Adam and the moving target, as a few calls over the flat weights of a whole stack."""

import numpy as np

from portfolio.backend import Array, Backend

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
_PLANNED_STEPS = 64


class Adam:
    """Adam over `[learners, copies, size]`, with a rate, a step count and a clipping norm per learner.

    The moments are kept without their `1 - beta` factors, which saves two passes; `_plan` puts
    those factors into the step size. `steps` stays on the host, so a device is never waited for.
    """

    def __init__(
        self, xp: Backend, weights: Array, mean: Array, square: Array, steps: np.ndarray,
        rates: np.ndarray, max_norms: np.ndarray,
    ) -> None:  # fmt: skip
        self._xp, self.weights, self._mean, self._square = xp, weights, mean, square
        self._steps, self._rates = steps, rates
        self.gradient = xp.zeros(*weights.shape)
        limits = np.where(max_norms > 0, max_norms, np.inf).astype(np.float32)
        self._max_norms = xp.array(limits[:, None, None]) if max_norms.any() else None
        self._planned: list[tuple[Array, Array]] = []

    def _plan(self) -> None:
        steps = self._steps + np.arange(_PLANNED_STEPS, 0, -1)[:, None]
        root = np.sqrt((1 - BETA2**steps) / (1 - BETA2))
        sizes = self._rates * root * (1 - BETA1) / (1 - BETA1**steps)
        table = np.stack([sizes, EPSILON * root]).astype(np.float32)[..., None, None]
        self._planned = list(zip(*self._xp.array(table), strict=True))
        # A dead unit's moments decay into denormal numbers, which many processors are slow at.
        self._mean *= abs(self._mean) > 1e-25
        self._square *= self._square > 1e-30

    def step(self) -> None:
        """Take a step along `gradient`, which is then scratch space."""
        xp, work = self._xp, self.gradient
        if not self._planned:
            self._plan()
        size, epsilon = self._planned.pop()
        self._steps += 1
        if self._max_norms is not None:
            norm = xp.sqrt(xp.sum(xp.sum(work * work, 2), 1))
            work *= xp.clip(self._max_norms / (norm + 1e-6), 0, 1)
        self._mean *= BETA1
        self._mean += work
        work *= work
        self._square *= BETA2
        self._square += work
        xp.sqrt(self._square, out=work)
        work += epsilon
        xp.divide(self._mean, work, out=work)
        work *= size
        self.weights -= work

    def polyak_update(self, target: Array, tau: Array) -> None:
        """Move `target` toward the weights by `tau`, `[learners, 1, 1]`."""
        work = self._xp.subtract(self.weights, target, out=self.gradient)
        work *= tau
        target += work

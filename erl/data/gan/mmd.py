"""The maximum mean discrepancy (MMD) between two sets of samples (Gretton et al. 2012)."""

import numpy as np

# How many real and how many drawn samples a run compares. The cost grows with the square.
MOST_SAMPLES = 2000
# Each kernel is half as wide as the one before, so that both the layout and the detail count.
_KERNELS = 6
_BLOCK_ROWS = 25


class Mmd:
    """Measures samples against the `real` rows. The widest kernel's squared width is their total variance."""

    def __init__(self, real: np.ndarray) -> None:
        self._centre = real.mean(axis=0)
        self._real = real - self._centre
        self._narrowest = (float(self._real.var(axis=0).sum()) or 1.0) / 4 ** (_KERNELS - 1)
        self._within_real = self._mean_kernel_within(self._real)

    def __call__(self, drawn: np.ndarray) -> tuple[float, float]:
        """The unbiased estimate of the squared MMD, which may be below 0, and roughly its standard error."""
        drawn = drawn - self._centre
        gaps = (
            self._within_real - self._mean_kernel(self._real, drawn),
            self._mean_kernel_within(drawn) - self._mean_kernel(drawn, self._real),
        )
        variance = sum(4 * each.var() / len(each) for each in gaps)
        return float(sum(each.mean() for each in gaps)), float(variance**0.5)

    def _mean_kernel_within(self, rows: np.ndarray) -> np.ndarray:
        """For each row, over the other rows. Its kernel with itself is 1."""
        return (self._mean_kernel(rows, rows) * len(rows) - 1) / (len(rows) - 1)

    def _mean_kernel(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each row of `first`.

        Rational quadratic kernels have long tails, so distant samples differ too.
        """
        means, norms = [], np.einsum("ij,ij->i", second, second)
        for block in np.split(first, range(_BLOCK_ROWS, len(first), _BLOCK_ROWS)):
            squares = np.einsum("ij,ij->i", block, block)[:, None] + norms - 2 * block @ second.T
            squares = np.maximum(squares, 0) / np.float32(self._narrowest)
            kernels = sum(np.float32(4**step) / (np.float32(4**step) + squares) for step in range(_KERNELS))
            means.append(np.mean(kernels, axis=1).astype(float))
        return np.concatenate(means) / _KERNELS

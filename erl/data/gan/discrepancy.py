"""The maximum mean discrepancy between two sets of samples (Gretton et al. 2012)."""

from typing import Any

import numpy as np

from erl.data.dataset import Dataset
from erl.data.gan.generator import drawn_rows
from erl.seeds import Seeds

MOST_SAMPLES = 2000
# Each kernel is half as wide as the one before, so that both the layout and the detail count.
_WIDTHS, _BLOCK = 6, 25


def _kernel_means(first: np.ndarray, second: np.ndarray, narrowest: float) -> np.ndarray:
    """For each row of `first`. Rational kernels have long tails, so that distant samples differ too."""
    means, norms = [], np.einsum("ij,ij->i", second, second)
    for block in np.split(first, range(_BLOCK, len(first), _BLOCK)):
        squares = np.einsum("ij,ij->i", block, block)[:, None] + norms - 2 * block @ second.T
        squares = np.maximum(squares, 0) / np.float32(narrowest)
        kernels = sum(np.float32(4**step) / (np.float32(4**step) + squares) for step in range(_WIDTHS))
        means.append(np.mean(kernels, axis=1).astype(float))
    return np.concatenate(means) / _WIDTHS


class Discrepancy:
    """Against `real` rows. The widest kernel is as wide as those are spread."""

    def __init__(self, real: np.ndarray, most: int = MOST_SAMPLES) -> None:
        self._centre = real[:most].mean(axis=0)
        self._real = real[:most] - self._centre
        self._narrowest = (float(self._real.var(axis=0).sum()) or 1.0) / 4 ** (_WIDTHS - 1)
        self._among_real = self._among(self._real)

    def _among(self, rows: np.ndarray) -> np.ndarray:
        return (_kernel_means(rows, rows, self._narrowest) * len(rows) - 1) / (len(rows) - 1)

    def __call__(self, drawn: np.ndarray) -> tuple[float, float]:
        """The unbiased estimate of its square, which may be below 0, and roughly its standard error."""
        drawn = drawn - self._centre
        gaps = (
            self._among_real - _kernel_means(self._real, drawn, self._narrowest),
            self._among(drawn) - _kernel_means(drawn, self._real, self._narrowest),
        )
        return float(sum(each.mean() for each in gaps)), float(
            sum(4 * each.var() / len(each) for each in gaps) ** 0.5
        )


def tested_generator(model: dict[str, Any], data: Dataset, seed: int) -> dict[str, Any]:
    """`mean` is the discrepancy from the test part, negated so that higher is better."""
    drawn = drawn_rows(model, MOST_SAMPLES, Seeds(seed).rng("test"))
    squared, error = Discrepancy(data.test.rows)(drawn)
    return {"mean": -squared, "std": error, "samples": min(len(data.test.rows), MOST_SAMPLES)}

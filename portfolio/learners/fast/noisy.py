"""Factorised Gaussian noise on a network's weights (Fortunato et al. 2018), in their flat layout."""

import numpy as np

from portfolio.backend import Array, Backend
from portfolio.learners.fast.blueprints import Blueprint, MlpBlueprint


class WeightNoise:
    def __init__(self, shape: Blueprint | np.ndarray) -> None:
        if not isinstance(shape, MlpBlueprint):
            raise ValueError("noisy layers need vector observations; set noisy=false")
        self._shape = shape
        # A draw for each output and each input of each layer. The constant input is the bias's.
        self._count = 2 * sum(shape.widths) - shape.widths[0] - shape.widths[-1]

    def first_deviations(self, scale: float) -> np.ndarray:
        deviations = np.empty(self._shape.size, np.float32)
        for matrix in self._shape.matrices(deviations):
            matrix[:] = scale / np.sqrt(matrix.shape[1] - 1)
        return deviations

    def factors(self, rng: np.random.Generator, *leading: int) -> np.ndarray:
        draws = rng.standard_normal((*leading, self._count), np.float32)
        return np.copysign(np.sqrt(abs(draws)), draws)

    def expand(self, xp: Backend, factors: Array) -> Array:
        """Noise `[..., size]`: for a weight, its output's factor times its input's."""
        noise, start = xp.zeros(*factors.shape[:-1], self._shape.size), 0
        for matrix in self._shape.matrices(noise):
            middle = start + matrix.shape[-2]
            stop = middle + matrix.shape[-1] - 1
            matrix[:] = factors[..., start:middle, None]
            matrix[..., 1:] *= factors[..., None, middle:stop]
            start = stop
        return noise

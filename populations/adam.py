"""Adam (Kingma and Ba 2015) on arrays."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Adam:
    mean: np.ndarray
    square: np.ndarray
    steps: int = 0

    @classmethod
    def like(cls, array: np.ndarray) -> "Adam":
        return cls(np.zeros_like(array), np.zeros_like(array))

    def step(self, gradient: np.ndarray, learning_rate: float) -> np.ndarray:
        """The change to add to the parameters, for gradient ascent."""
        self.steps += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.001 * (gradient**2 - self.square)
        size = np.sqrt(self.square / (1 - 0.999**self.steps)) + 1e-8
        return np.asarray(learning_rate * (self.mean / (1 - 0.9**self.steps)) / size)

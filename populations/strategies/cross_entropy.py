"""The cross-entropy method."""

from typing import Any

import numpy as np

from populations.breeding import Breeder, Offspring, best_of
from populations.context import Context

_FINAL_NOISE_FOR_WEIGHTS = 1e-5


class CrossEntropy(Breeder):
    """Pourchot and Sigaud 2019: a diagonal Gaussian, refitted to the better half with log-rank weights.

    `noise` is added to the variance, and moves toward `final_noise` by `decay` each generation. For plain
    vectors, both are in squared shares of each gene's range, and the noise fades to 0 by default.
    """

    keeps_winner = needs_real_genes = can_restart = True

    def __init__(self, *, noise: float = 1e-3, final_noise: float | None = None, decay: float = 0.95) -> None:
        if not (0 <= (final_noise or 0) <= noise < np.inf and 0 <= decay <= 1):
            raise ValueError("it needs 0 <= final_noise <= noise, and a decay from 0 to 1")
        self.noise, self._final_noise, self._decay = noise, final_noise, decay
        self.mean: np.ndarray | None = None

    def survivors(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        return best_of(context.fitness, count)

    def breed(self, context: Context, count: int, rng: np.random.Generator) -> Offspring:
        genomes = context.genomes
        half = max(1, len(genomes) // 2)
        better = best_of(context.fitness, half) if np.isfinite(context.fitness).any() else np.arange(half)
        weights = np.log((1 + len(better)) / np.arange(1, len(better) + 1))
        weights = (weights / weights.sum()).astype(genomes.dtype)
        # As in the paper, the variance is taken around the mean from before the refit.
        old_mean = genomes.mean(axis=0) if self.mean is None else self.mean
        variance = weights @ (genomes[better] - old_mean) ** 2 + self.noise * context.layout.span**2
        self.mean = weights @ genomes[better]
        final_noise = self._final_noise
        if final_noise is None:
            final_noise = min(self.noise, _FINAL_NOISE_FOR_WEIGHTS) if context.network else 0.0
        self.noise = self._decay * self.noise + (1 - self._decay) * final_noise
        samples = self.mean + np.sqrt(variance) * rng.standard_normal((count, len(variance)), np.float32)
        return Offspring(samples, [better.tolist()] * count, "sample", better)

    def state(self) -> dict[str, Any]:
        return {"mean": self.mean, "noise": self.noise}

    def restore(self, state: dict[str, Any]) -> None:
        self.mean, self.noise = state["mean"], state["noise"]

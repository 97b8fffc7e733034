"""A strategy of mirrored samples: ARS (Mania et al. 2018) or OpenAI-ES (Salimans et al. 2017)."""

import math
from typing import Any

import numpy as np

from populations.adam import Adam
from populations.breeding import Breeder, Offspring, rank
from populations.context import Context

# How far noise and steps move a linear policy's outputs, for standardised inputs.
_SWING = 0.3


class EvolutionStrategy(Breeder):
    """Members are the mean plus and minus noise of deviation `sigma`, and the mean follows the better side.

    `weights=top` uses the returns of the `top` share of the pairs; `weights=rank` uses the ranks of all.
    Either is divided by its own deviation, so the scale of the rewards does not matter. For plain vectors,
    `sigma` and `step` are shares of each gene's range. Where either is 0, it follows from what is evolved.
    `decay` pulls the mean toward zero.
    """

    defaults = {"population": 16}  # noqa: RUF012

    def __init__(
        self,
        *,
        sigma: float = 0.0,
        step: float = 0.0,
        weights: str = "top",
        top: float = 0.5,
        adam: bool = False,
        decay: float = 0.0,
        linear: bool = False,
    ) -> None:
        if not (0 <= sigma < 1e6 and 0 <= step < 1e6 and 0 < top <= 1 and 0 <= decay * (step or _SWING) < 1):
            raise ValueError("it needs sigma >= 0, step >= 0, 0 < top <= 1 and 0 <= decay < 1 / step")
        if weights not in ("top", "rank"):
            raise ValueError(f"weights must be top or rank, not {weights!r}")
        if adam not in (True, False) or linear not in (True, False):
            raise ValueError("adam and linear must be true or false")
        self._sigma, self._step, self._top, self._decay = sigma, step, top, decay
        self._by_rank, self._uses_adam = weights == "rank", adam
        self.linear, self.takes_migrants = linear, not linear

    def start(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        if count < 2:
            raise self.refusal("The evolution es needs a pair of members at least. Raise --population.")
        self._mean = context.genomes[0].copy()
        inputs = getattr(context.network, "inputs", 1)
        sigma, step = [_SWING / math.sqrt(inputs)] * 2 if self.linear else (0.03, 0.02)
        self._sigma, self._step = self._sigma or sigma, self._step or step
        self._adam = Adam.like(self._mean) if self._uses_adam else None
        return self._samples(context, count, rng)

    def breed(self, context: Context, count: int, rng: np.random.Generator) -> Offspring:
        self._follow(context)
        best = rank(context.fitness)[0]
        if context.origins[best] == "migrant" and np.isfinite(context.fitness[best]):
            self._mean = context.genomes[best].copy()
        if (bounds := context.layout.bounds) is not None:
            self._mean = np.clip(self._mean, *bounds)
        origins = ["mean"] * (count % 2) + ["sample"] * (count - count % 2)
        return Offspring(self._samples(context, count, rng), origins=origins)

    def _samples(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        """An odd place goes to the mean itself. Then come the plus sides, and then the minus sides."""
        self._noise = rng.standard_normal((count // 2, len(self._mean)), np.float32)
        steps = self._sigma * context.layout.span * self._noise
        return self._mean + np.concatenate(
            [np.zeros((count % 2, len(self._mean)), np.float32), steps, -steps]
        )

    def _follow(self, context: Context) -> None:
        pairs = len(self._noise)
        scores = context.fitness[len(context.fitness) - 2 * pairs :]
        sound = np.isfinite(scores)
        if not sound.any():
            return
        scores, used = np.where(sound, scores, scores[sound].min()), np.arange(pairs)
        if self._by_rank:
            ordered = np.sort(scores)
            scores = np.searchsorted(ordered, scores) + np.searchsorted(
                ordered, scores, "right"
            )  # ties share
        else:
            used = rank(scores.reshape(2, pairs).max(axis=0))[: math.ceil(round(self._top * pairs, 9))]
        sides = scores.reshape(2, pairs)[:, used] / (np.abs(scores).max() or 1)
        if sides.min() == sides.max():
            return
        gradient = ((sides[0] - sides[1]) / (len(used) * sides.std())).astype(np.float32) @ self._noise[used]
        move = self._adam.step(gradient, self._step) if self._adam else self._step * gradient
        self._mean = (1 - self._step * self._decay) * self._mean + context.layout.span * move

    def favourite(self) -> np.ndarray:
        return self._mean

    def state(self) -> dict[str, Any]:
        return {"mean": self._mean, "noise": self._noise, "adam": self._adam and vars(self._adam)}

    def restore(self, state: dict[str, Any]) -> None:
        self._mean, self._noise = state["mean"], state["noise"]
        self._adam = state["adam"] and Adam(**state["adam"])

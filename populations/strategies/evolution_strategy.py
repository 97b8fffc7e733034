"""An evolution strategy with mirrored sampling: ARS or OpenAI-ES."""

import math
from typing import Any

import numpy as np

from populations.adam import Adam
from populations.breeding import Breeder, Offspring, rank
from populations.context import Context

# By default, noise and steps change a linear policy's outputs by this much, for standardised inputs.
_LINEAR_OUTPUT_STD = 0.3
# At most, an adapted `sigma` is about a third of each gene's range. At least, it is far below all rounding.
_SCALE_LIMITS = (1e-100, 10.0)


class EvolutionStrategy(Breeder):
    """Members are pairs, the mean plus and minus Gaussian noise. The mean steps toward the better ones.

    `weights=top` uses the returns of the `top` share of the pairs (ARS, Mania et al. 2018), and
    `weights=rank` the ranks of all (OpenAI-ES, Salimans et al. 2017). The weights are divided by their
    standard deviation, so the scale of the rewards does not matter. `sigma` is the noise's standard deviation
    and `step` the step size; for plain vectors both are shares of each gene's range, and 0 chooses a default.
    `decay` is weight decay on the mean.

    For plain vectors with neither given, both grow while successive steps agree and shrink while they cancel,
    by cumulative step-size adaptation (Hansen and Ostermeier 2001). With fixed sizes, it could not converge.
    """

    defaults = {"population": 16}  # noqa: RUF012
    needs_real_genes = can_restart = True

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
        if not (
            0 <= sigma < 1e6
            and 0 <= step < 1e6
            and 0 < top <= 1
            and 0 <= decay * (step or _LINEAR_OUTPUT_STD) < 1
        ):
            raise ValueError("it needs sigma >= 0, step >= 0, 0 < top <= 1 and 0 <= decay < 1 / step")
        if weights not in ("top", "rank"):
            raise ValueError(f"weights must be top or rank, not {weights!r}")
        if adam not in (True, False) or linear not in (True, False):
            raise ValueError("adam and linear must be true or false")
        self._sigma, self._step, self._top, self._decay = sigma, step, top, decay
        self._by_rank, self._uses_adam = weights == "rank", adam
        self._has_default_sizes = not (sigma or step)
        self.linear, self.takes_migrants = linear, not linear

    def start(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        if count < 2:
            raise self.error_type("The evolution es needs a pair of members at least. Raise --population.")
        self._mean = context.genomes[0].copy()
        inputs = getattr(context.network, "inputs", 1)
        sigma, step = [_LINEAR_OUTPUT_STD / math.sqrt(inputs)] * 2 if self.linear else (0.03, 0.02)
        self._sigma, self._step = self._sigma or sigma, self._step or step
        self._adam = Adam.like(self._mean) if self._uses_adam else None
        self._scale, self._path = 1.0, np.zeros(0 if context.network else len(self._mean))
        return self._samples(context, count, rng)

    def breed(self, context: Context, count: int, rng: np.random.Generator) -> Offspring:
        self._update_mean(context)
        best = rank(context.fitness)[0]
        if context.origins[best] == "migrant" and np.isfinite(context.fitness[best]):
            self._mean = context.genomes[best].copy()
        if (bounds := context.layout.bounds) is not None:
            self._mean = np.clip(self._mean, *bounds)
        origins = ["mean"] * (count % 2) + ["sample"] * (count - count % 2)
        return Offspring(self._samples(context, count, rng), origins=origins)

    def _samples(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        """The mean itself if `count` is odd, then the mean plus each noise, then the mean minus each."""
        self._noise = rng.standard_normal((count // 2, len(self._mean)), np.float32)
        steps = self._scale * self._sigma * context.layout.span * self._noise
        return self._mean + np.concatenate(
            [np.zeros((count % 2, len(self._mean)), np.float32), steps, -steps]
        )

    def _update_mean(self, context: Context) -> None:
        pairs = len(self._noise)
        scores = context.fitness[len(context.fitness) - 2 * pairs :]
        finite = np.isfinite(scores)
        if not finite.any():
            return
        scores, used = np.where(finite, scores, scores[finite].min()), np.arange(pairs)
        if self._by_rank:
            ordered = np.sort(scores)
            # Tied members share their ranks.
            scores = np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, "right")
        else:
            used = rank(scores.reshape(2, pairs).max(axis=0))[: math.ceil(round(self._top * pairs, 9))]
        sides = scores.reshape(2, pairs)[:, used] / (np.abs(scores).max() or 1)
        if sides.min() == sides.max():
            return
        gradient = ((sides[0] - sides[1]) / (len(used) * sides.std())).astype(np.float32) @ self._noise[used]
        step = self._scale * self._step
        move = self._adam.step(gradient, step) if self._adam else step * gradient
        self._mean = (1 - step * self._decay) * self._mean + context.layout.span * move
        if self._has_default_sizes and not context.network:
            # Under random scores, each entry of the gradient has a variance of 2 / len(used).
            self._adapt_scale(gradient * math.sqrt(len(used) / 2), context.layout.bounds)

    def _adapt_scale(self, direction: np.ndarray, bounds: tuple[np.ndarray, np.ndarray] | None) -> None:
        """Compare the path of recent steps with that of a random walk. A step into a bound goes nowhere."""
        is_free = np.ones(len(direction), bool)
        if bounds is not None:
            is_free = (bounds[0] <= self._mean) & (self._mean <= bounds[1])
        rate = 4 / (len(direction) + 8)
        self._path = (1 - rate) * self._path + math.sqrt(rate * (2 - rate)) * direction * is_free
        if is_free.any():
            excess = math.sqrt(np.mean(self._path[is_free] ** 2)) - 1
            self._scale = float(np.clip(self._scale * math.exp(rate * excess), *_SCALE_LIMITS))

    def favourite(self) -> np.ndarray:
        return self._mean

    def state(self) -> dict[str, Any]:
        state = {"mean": self._mean, "noise": self._noise, "adam": self._adam and vars(self._adam)}
        return state | ({"scale": self._scale, "path": self._path} if len(self._path) else {})

    def restore(self, state: dict[str, Any]) -> None:
        self._mean, self._noise = state["mean"], state["noise"]
        self._adam = state["adam"] and Adam(**state["adam"])
        if len(self._path):
            self._scale, self._path = state["scale"], state["path"]

"""Networks for many learners at once, with hand-written backward passes.

Arrays are `[learners, copies, features, batch]`, where the copies are twin critics. An input's
first feature is the constant 1, so a bias is column 0 of its matrix and costs no call of its own.
Features before batch makes each layer's output, and observation plus action, one contiguous block.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from populations.networks.mlp import Mlp
from populations.networks.protocol import ActionHead
from portfolio.backend import Array, Backend

NORM_EPSILON = 1e-5
_PRODUCTS_PER_NORMALISED_UNIT = 5


class Pass(Protocol):
    """A network tied to weights and to buffers. Results are valid until the buffers' next use."""

    def forward(self, inputs: Array) -> Array:
        """Outputs `[L, C, outputs, B]` for inputs `[L, 1, 1 + inputs, B]`."""

    def backward(self, slope: Array) -> None:
        """Overwrite the gradient with that of `sum(slope * outputs)` for the last `forward`."""

    def input_slope(self, slope: Array, count: int) -> Array:
        """That sum's gradient for the last `count` inputs. The weights' gradient is left alone."""


class Blueprint(Protocol):
    """The shape of a trainable network."""

    @property
    def size(self) -> int: ...

    @property
    def products(self) -> int:
        """Multiplications in one forward pass of one sample, for cost estimates."""

    def initial(self, rng: np.random.Generator) -> np.ndarray: ...

    def bind(
        self, xp: Backend, weights: Array, gradient: Array, batch: int, share: Pass | None = None
    ) -> Pass:
        """A pass over `[L, C, size]` arrays. It may borrow the buffers of `share`, to stay in cache."""

    def genome(self, weights: np.ndarray) -> np.ndarray:
        """A policy's `[size]` weights as a new genome of the population's network."""

    def load(self, weights: np.ndarray, genome: np.ndarray) -> None:
        """The reverse of `genome`, in place. Extra outputs keep their weights."""

    def extra_outputs(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bias `[extra]` and weights `[features, extra]` of the outputs that the genome leaves out."""


class Blueprints(Protocol):
    """Hands a learner its networks, so that it need not know what an observation is."""

    @property
    def head(self) -> ActionHead: ...

    def policy(self, extra_outputs: int = 0) -> Blueprint:
        """The population's network, with more outputs after its own."""

    def critic(self, outputs: int, action_inputs: int = 0, normalised: bool = False) -> Blueprint:
        """`normalised` asks for layer normalisation before each ReLU."""


@dataclass(frozen=True)
class MlpBlueprints:
    network: Mlp
    critic_hidden: tuple[int, ...]

    @property
    def head(self) -> ActionHead:
        return self.network.head

    def policy(self, extra_outputs: int = 0) -> Blueprint:
        network = self.network
        return MlpBlueprint(
            (network.inputs, *network.hidden, network.head.outputs + extra_outputs), extra_outputs
        )

    def critic(self, outputs: int, action_inputs: int = 0, normalised: bool = False) -> Blueprint:
        return MlpBlueprint(
            (self.network.inputs + action_inputs, *self.critic_hidden, outputs), 0, normalised
        )


@dataclass(frozen=True)
class MlpBlueprint:
    widths: tuple[int, ...]
    extra: int = 0
    normalised: bool = False

    @cached_property
    def size(self) -> int:
        return sum(after * (before + 1) for before, after in pairwise(self.widths))

    @property
    def products(self) -> int:
        return self.size + _PRODUCTS_PER_NORMALISED_UNIT * self.normalised * sum(self.widths[1:-1])

    def matrices(self, weights: Array) -> list[Array]:
        """Views `[..., outputs, 1 + inputs]` of `[..., size]`, one per layer."""
        views, start = [], 0
        for before, after in pairwise(self.widths):
            stop = start + after * (before + 1)
            views.append(weights[..., start:stop].reshape(*weights.shape[:-1], after, before + 1))
            start = stop
        return views

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        weights = np.empty(self.size, np.float32)
        for matrix in self.matrices(weights):
            matrix[:] = rng.uniform(-1, 1, matrix.shape) / np.sqrt(matrix.shape[1] - 1)
        return weights

    def bind(
        self, xp: Backend, weights: Array, gradient: Array, batch: int, share: Pass | None = None
    ) -> Pass:
        return _MlpPass(xp, self, weights, gradient, batch, share if isinstance(share, _MlpPass) else None)

    def _greedy_parts(self, weights: np.ndarray) -> list[np.ndarray]:
        matrices = self.matrices(weights)
        matrices[-1] = matrices[-1][: self.widths[-1] - self.extra]
        return [part for matrix in matrices for part in (matrix[:, 1:].T, matrix[:, 0])]

    def genome(self, weights: np.ndarray) -> np.ndarray:
        return np.concatenate([part.ravel() for part in self._greedy_parts(weights)])

    def load(self, weights: np.ndarray, genome: np.ndarray) -> None:
        start = 0
        for part in self._greedy_parts(weights):
            part[:] = genome[start : start + part.size].reshape(part.shape)
            start += part.size

    def extra_outputs(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.matrices(weights)[-1][self.widths[-1] - self.extra :]
        return rows[:, 0].copy(), rows[:, 1:].T.copy()


class _MlpPass:
    def __init__(
        self,
        xp: Backend,
        shape: MlpBlueprint,
        weights: Array,
        gradient: Array,
        batch: int,
        share: "_MlpPass | None",
    ) -> None:
        self._xp = xp
        self._matrices = shape.matrices(weights)
        self._gradients = [] if gradient is None else shape.matrices(gradient)
        self._transposed = [matrix[..., 1:].mT for matrix in self._matrices]
        learners, copies = weights.shape[:2]
        hidden = shape.widths[1:-1]
        self._layers: list[Array]
        self._slopes: list[Array]
        self._zeros: list[Array]
        if share is None:
            self._layers = [xp.zeros(learners, copies, 1 + width, batch) + 1 for width in hidden]
            self._slopes = [xp.zeros(learners, copies, width, batch) for width in hidden]
            # NumPy's maximum is four times as fast against an array as against a scalar.
            self._zeros = [xp.zeros(1 + width, batch) for width in hidden]
        else:
            self._layers = [layer[:, :copies] for layer in share._layers]
            self._slopes = [slope[:, :copies] for slope in share._slopes]
            self._zeros = share._zeros
        self._units = [layer[..., 1:, :] for layer in self._layers]
        self._inputs: Array = None
        self._is_normalised = shape.normalised
        # For each normalised layer, its standard scores and the factor that made them.
        self._scores: list[tuple[Array, Array]] = []

    def forward(self, inputs: Array) -> Array:
        matmul, maximum = self._xp.matmul, self._xp.maximum
        self._inputs, self._scores = inputs, []
        for matrix, layer, units, zeros in zip(
            self._matrices, self._layers, self._units, self._zeros, strict=False
        ):
            matmul(matrix, inputs, out=units)
            if self._is_normalised:
                centred = units - self._mean(units)
                factor = (self._mean(centred * centred) + NORM_EPSILON) ** -0.5
                self._scores.append((centred * factor, factor))
                units[...] = self._scores[-1][0]
            inputs = maximum(layer, zeros, out=layer)
        return matmul(self._matrices[-1], inputs)

    def _mean(self, units: Array) -> Array:
        return self._xp.sum(units, -2) / units.shape[-2]

    def _through(self, index: int, slope: Array) -> Array:
        """From the slope at layer `index`'s outputs to the slope at the outputs of the layer before."""
        xp, before = self._xp, self._slopes[index - 1]
        # For a single output the product is an outer one, for which NumPy's matmul is slow.
        (xp.multiply if slope.shape[-2] == 1 else xp.matmul)(self._transposed[index], slope, out=before)
        before *= self._units[index - 1] > 0
        if self._is_normalised:
            scores, factor = self._scores[index - 1]
            return factor * (before - self._mean(before) - scores * self._mean(before * scores))
        return before

    def backward(self, slope: Array) -> None:
        for index in range(len(self._layers), 0, -1):
            self._xp.matmul(slope, self._layers[index - 1].mT, out=self._gradients[index])
            slope = self._through(index, slope)
        self._xp.matmul(slope, self._inputs.mT, out=self._gradients[0])

    def input_slope(self, slope: Array, count: int) -> Array:
        for index in range(len(self._layers), 0, -1):
            slope = self._through(index, slope)
        return self._xp.matmul(self._transposed[0][..., -count:, :], slope)

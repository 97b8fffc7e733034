"""The trainable parts of a compiled learner: their weights and Adam moments, in the kernel's flat layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from portfolio.kernel import structures
from portfolio.kernel.structures import PANEL, aligned_zeros
from portfolio.residual import block_starts

_NORM_EPSILON = 1e-5
_PRODUCTS_PER_NORMALISED_UNIT = 5
# The kernel keeps Adam's moments without their factors 1 - beta. torch, and so a checkpoint, has them.
_MOMENT_FACTORS = {"exp_avg": 1 - 0.9, "exp_avg_sq": 1 - 0.999}


class Norm(IntEnum):
    """How each hidden layer is normalised before its ReLU. `BATCH` also brings residual blocks."""

    NONE, LAYER, BATCH = range(3)


class Layer(NamedTuple):
    """Views of flat weights. The first column of `matrix` is the bias."""

    matrix: np.ndarray  # [outputs, 1 + inputs]
    statistics: np.ndarray  # [2, outputs]: running means and variances. Empty without batch normalisation


@dataclass(frozen=True)
class NetworkSpec:
    """The shape of an MLP. Its flat weights hold one `Layer` after the other."""

    widths: tuple[int, ...]
    norm: Norm = Norm.NONE

    @cached_property
    def size(self) -> int:
        statistics = 2 * sum(self.widths[1:-1]) * (self.norm == Norm.BATCH)
        return statistics + sum(outputs * (1 + inputs) for inputs, outputs in pairwise(self.widths))

    @property
    def products(self) -> int:
        """The multiplications in a forward pass of one sample, for cost estimates."""
        return self.size + _PRODUCTS_PER_NORMALISED_UNIT * bool(self.norm) * sum(self.widths[1:-1])

    def layers(self, weights: np.ndarray) -> list[Layer]:
        layers, start = [], 0
        for index, (inputs, outputs) in enumerate(pairwise(self.widths), 1):
            middle = start + outputs * (1 + inputs)
            stop = middle + 2 * outputs * (self.norm == Norm.BATCH and index < len(self.widths) - 1)
            matrix, statistics = weights[start:middle], weights[middle:stop]
            layers.append(Layer(matrix.reshape(outputs, 1 + inputs), statistics.reshape(-1, outputs)))
            start = stop
        return layers

    def matrices(self, weights: np.ndarray) -> list[np.ndarray]:
        return [layer.matrix for layer in self.layers(weights)]

    def forward(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        *hidden, (last, _) = self.layers(weights)
        blocks, inputs_of = block_starts(self.widths) if self.norm == Norm.BATCH else [], [inputs]
        for layer, (matrix, statistics) in enumerate(hidden):
            units = inputs_of[layer] @ matrix[:, 1:].T
            if self.norm == Norm.BATCH:
                units = (units - statistics[0]) / np.sqrt(statistics[1] + _NORM_EPSILON)
            units += matrix[:, 0]
            if self.norm == Norm.LAYER:
                units -= units.mean(axis=1, keepdims=True)
                units /= np.sqrt(units.var(axis=1, keepdims=True) + _NORM_EPSILON)
            if layer - 1 in blocks:
                units += inputs_of[layer - 1]
            inputs_of.append(units if layer + 1 in blocks else np.maximum(units, 0))
        return np.asarray(inputs_of[-1] @ last[:, 1:].T + last[:, 0])


class Part:
    """One or more networks of one shape that share an optimiser, such as the twin critics.

    `names` has the name of each network in the torch form, and `optimiser` that of their optimiser. A
    checkpoint uses those names. The arrays are `[networks, size]`, and change only in place, since the kernel
    has their addresses.
    """

    def __init__(
        self, spec: NetworkSpec, names: Sequence[str], optimiser: str, learning_rate: float, has_target: bool
    ) -> None:
        self.spec, self._names, self.optimiser, self._learning_rate = spec, names, optimiser, learning_rate
        self._size = spec.size or 1
        self.weights, self.first_moment, self.second_moment = self._zeros(), self._zeros(), self._zeros()
        self.target = self._zeros() if has_target else None
        self.steps = np.zeros((), np.int64)
        self._gradient = aligned_zeros(self.weights.size + PANEL)
        self._widths = np.array(spec.widths, np.int64)

    def _zeros(self) -> np.ndarray:
        return aligned_zeros(len(self._names) * self._size).reshape(len(self._names), self._size)

    def structure(self, max_grad_norm: float) -> structures.Part:
        return structures.Part(
            layers=len(self._widths) - 1,
            widths=self._widths.ctypes.data,
            size=self._size,
            copies=len(self._names),
            norm=self.spec.norm,
            weights=self.weights.ctypes.data,
            target=None if self.target is None else self.target.ctypes.data,
            first_moment=self.first_moment.ctypes.data,
            second_moment=self.second_moment.ctypes.data,
            gradient=self._gradient.ctypes.data,
            steps=self.steps.ctypes.data,
            learning_rate=self._learning_rate,
            max_norm=max_grad_norm,
        )

    def reset(self, rng: np.random.Generator) -> None:
        self._initialise(rng)
        self.first_moment[:] = self.second_moment[:] = self.steps[...] = 0
        if self.target is not None:
            self.target[:] = self.weights

    def _initialise(self, rng: np.random.Generator) -> None:
        """With the same draws as the torch form."""
        for network in self.weights:
            for matrix, statistics in self.spec.layers(network):
                matrix[:] = rng.uniform(-1, 1, matrix.shape) / np.sqrt(matrix.shape[1] - 1)
                statistics[:1], statistics[1:] = 0, 1

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs `[networks, N, outputs]`."""
        return np.stack([self.spec.forward(network, inputs) for network in self.weights])

    def parameters(self, array: np.ndarray) -> dict[str, np.ndarray]:
        """Views of the weights, or of an array like them, named and ordered as in the torch form."""
        views: dict[str, np.ndarray] = {}
        for name, network in zip(self._names, array, strict=True):
            for layer, (matrix, statistics) in enumerate(self.spec.layers(network)):
                # In the torch form, an activation follows each linear layer.
                prefix = f"{name}.inner.{2 * layer}"
                views |= {f"{prefix}.weight": matrix[:, 1:], f"{prefix}.bias": matrix[:, 0]}
                if len(statistics):
                    views |= {f"{prefix}.mean": statistics[0], f"{prefix}.variance": statistics[1]}
        return views

    def named_weights(self) -> dict[str, np.ndarray]:
        """Views of the weights and of any target weights, as in the torch form's `state_dict`."""
        targets = {} if self.target is None else self.parameters(self.target)
        return self.parameters(self.weights) | {f"target_{name}": view for name, view in targets.items()}

    def _moments(self) -> dict[int, dict[str, np.ndarray]]:
        """Views of each trained parameter's two moments, by its index among all parameters."""
        first, second = self.parameters(self.first_moment), self.parameters(self.second_moment)
        return {
            index: dict(zip(_MOMENT_FACTORS, (first[name], second[name]), strict=True))
            for index, name in enumerate(first)
            if not name.endswith((".mean", ".variance"))
        }

    def optimiser_state(self) -> dict[str, Any]:
        """The optimiser as `portfolio.learners.snapshots` stores the torch form's."""
        states = []
        for index, moments in self._moments().items() if self.steps else []:
            # In float64, so that dividing by the factor gives the same float32 again.
            arrays = {key: view.astype(np.float64) * _MOMENT_FACTORS[key] for key, view in moments.items()}
            arrays["step"] = self.steps.astype(np.float64)
            tensors = {key: {"$tensor": [np.asarray(arrays[key]), "float32", True]} for key in arrays}
            states.append([index, tensors])
        return {"$state_dict": {"state": {"$items": states}}}

    def restore_optimiser(self, stored: dict[str, Any]) -> None:
        self.first_moment[:] = self.second_moment[:] = self.steps[...] = 0
        moments = self._moments()
        # An optimiser that has taken no step has no items.
        for index, state in stored["$state_dict"]["state"].get("$items", []):
            arrays = {key: tensor["$tensor"][0] for key, tensor in state.items()}
            self.steps[...] = arrays["step"]
            for key, view in moments[index].items():
                view[...] = arrays[key].astype(np.float64) / _MOMENT_FACTORS[key]


class Temperature(Part):
    """The logarithm of SAC's entropy temperature: a single weight, with no layers."""

    def __init__(self, alpha: float, learning_rate: float) -> None:
        super().__init__(NetworkSpec((0,)), ["log_alpha"], "alpha_optimiser", learning_rate, has_target=False)
        self._alpha = alpha

    def _initialise(self, rng: np.random.Generator) -> None:
        self.weights[:] = np.log(self._alpha)

    def parameters(self, array: np.ndarray) -> dict[str, np.ndarray]:
        return {"log_alpha": array.reshape(())}

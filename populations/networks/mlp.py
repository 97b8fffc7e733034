"""The default network."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from populations.networks.layout import Layout, initial_weights, layered
from populations.networks.normaliser import Scaling
from populations.networks.protocol import ActionHead, ArrayNetwork

_HIGHEST_GAIN = 6
# NumPy would convert a Python 0 at every call.
_ZERO = np.zeros((), np.float32)


@dataclass(frozen=True)
class Mlp(ArrayNetwork):
    """Fully connected layers with ReLU between them. With no hidden layer, it is linear."""

    inputs: int
    hidden: tuple[int, ...]
    head: ActionHead
    portable = False

    @cached_property
    def layout(self) -> Layout:
        return layered(pairwise((self.inputs, *self.hidden, self.head.outputs)))

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return initial_weights(self.layout, rng)

    def linearise(self, genome: np.ndarray, rng: np.random.Generator) -> None:
        """Turn fresh weights, in place, into a linear controller of random gain.

        Mirrored pairs of ReLU units make the network linear until mutation breaks the symmetry.
        Plain random ReLU networks have biased outputs, and mostly hold a body at a joint limit.
        """
        weights = self.layout.views(genome)[::2]
        for incoming, outgoing in pairwise(weights):
            pairs = len(outgoing) // 2
            incoming[:, pairs : 2 * pairs] = -incoming[:, :pairs]
            outgoing[pairs : 2 * pairs] = -outgoing[:pairs]
            outgoing *= 2**0.5
        weights[-1] *= np.exp(rng.uniform(0, np.log(_HIGHEST_GAIN)))

    def from_linear_policy(self, linear: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A genome that acts as the genome `linear` does. Each output uses two units of every layer.

        The other units are random, and do not affect the outputs yet.
        """
        genome, outputs = self.initial(rng), self.head.outputs
        weights, biases = replace(self, hidden=()).layout.views(linear)
        parts, joining = self.layout.views(genome), np.vstack([np.eye(outputs), -np.eye(outputs)])
        parts[0][:, : 2 * outputs], parts[1][..., : 2 * outputs] = weights @ joining.T, biases @ joining.T
        for matrix in parts[2:-2:2]:
            matrix[:, : 2 * outputs] = 0
            matrix[: 2 * outputs, : 2 * outputs] = np.eye(2 * outputs)
        parts[-2][:] = 0
        parts[-2][: 2 * outputs] = joining
        return genome

    def rescale(self, genomes: np.ndarray, old: Scaling, new: Scaling) -> None:
        """Change `[P, genes]` in place to act under `new` as they did under `old`, apart from clipping."""
        weights, biases = self.layout.views(genomes)[:2]
        biases += ((new.shift - old.shift) * old.scale)[..., None, :] @ weights
        weights *= (old.scale / new.scale)[..., None]

    def forward(self, parts: list[np.ndarray], observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features = observations
        for index in range(0, len(parts) - 2, 2):
            features = features @ parts[index]
            features += parts[index + 1]
            np.maximum(features, _ZERO, out=features)
        outputs = features @ parts[-2]
        outputs += parts[-1]
        return outputs, features

    def describe(self) -> dict[str, Any]:
        return {"kind": "mlp", "hidden": list(self.hidden)}

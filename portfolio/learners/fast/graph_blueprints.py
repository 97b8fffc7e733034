"""The graph network for many learners at once, with its backward pass.

Inside a pass, arrays are `[learners, copies, batch, nodes, width]`. Weights are laid out as a genome is.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from populations.networks.graph import MESSAGES, GraphNetwork, propagate
from populations.networks.layout import Layout, initial_weights
from populations.networks.protocol import ActionHead
from portfolio.backend import Array, Backend
from portfolio.learners.fast.blueprints import Blueprint, Pass

_PER_NODE_ONLY = "a graph network gives outputs per node and choice only; use sac or dqn"


@dataclass(frozen=True)
class GraphBlueprints:
    network: GraphNetwork
    critic_hidden: tuple[int, ...]

    @property
    def head(self) -> ActionHead:
        return self.network.head

    def policy(self, extra_outputs: int = 0) -> Blueprint:
        if extra_outputs:
            raise ValueError(_PER_NODE_ONLY)
        return _GraphBlueprint(self.network, self.head.outputs)

    def critic(self, outputs: int, action_inputs: int = 0, normalised: bool = False) -> Blueprint:
        if action_inputs or normalised or outputs % self.head.outputs:
            raise ValueError(_PER_NODE_ONLY)
        return _GraphBlueprint(replace(self.network, hidden=self.critic_hidden), outputs)


@dataclass(frozen=True)
class _GraphBlueprint:
    network: GraphNetwork
    outputs: int

    @cached_property
    def layout(self) -> Layout:
        return self.network.layout_for(self.outputs // self.network.topology.nodes)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def products(self) -> int:
        return self.size * self.network.topology.nodes

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return initial_weights(self.layout, rng)

    def bind(
        self, xp: Backend, weights: Array, gradient: Array, batch: int, share: Pass | None = None
    ) -> Pass:
        return _GraphPass(xp, self, weights, gradient)

    def genome(self, weights: np.ndarray) -> np.ndarray:
        return weights.copy()

    def load(self, weights: np.ndarray, genome: np.ndarray) -> None:
        weights[:] = genome

    def extra_outputs(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise ValueError(_PER_NODE_ONLY)


class _GraphPass:
    def __init__(self, xp: Backend, shape: _GraphBlueprint, weights: Array, gradient: Array) -> None:
        topology = shape.network.topology
        self._xp, self._nodes = xp, topology.nodes
        self._parts = shape.layout.views(weights[:, :, None])
        self._gradients = [] if gradient is None else shape.layout.views(gradient)
        self._gather, self._scatter = (
            topology.gather.converted(xp.array),
            topology.scatter.converted(xp.array),
        )
        self._shift, self._scale = xp.array(shape.network.standardisation)
        self._inputs: list[Array] = []
        self._outputs: list[Array] = []

    def forward(self, inputs: Array) -> Array:
        observations = inputs[..., 1:, :]
        # Where the graph never changes, as in placement, one pass serves the whole batch.
        if (observations == observations[..., :1]).all():
            observations = observations[..., :1]
        features = observations.mT.reshape(*inputs.shape[:2], -1, self._nodes, len(self._shift))
        self._inputs, self._outputs = propagate(
            self._parts, (features - self._shift) * self._scale, self._gather
        )
        outputs = self._outputs[-1].reshape(*self._outputs[-1].shape[:3], -1).mT
        return outputs + self._xp.zeros(inputs.shape[-1])

    def backward(self, slope: Array) -> None:
        xp, last = self._xp, len(self._outputs) - 1
        if self._outputs[last].shape[2] == 1:
            slope = xp.sum(slope, -1)
        slope = slope.mT.reshape(self._outputs[last].shape)
        for layer in range(last, -1, -1):
            inputs, slopes = (
                each.reshape(*each.shape[:2], -1, each.shape[-1]) for each in (self._inputs[layer], slope)
            )
            self._gradients[2 * layer][:] = inputs.mT @ slopes
            self._gradients[2 * layer + 1][:] = xp.sum(slopes, -2)
            if layer:
                slope = slope @ self._parts[2 * layer].mT
                if layer < last:
                    slope = self._scatter @ slope.reshape(*slope.shape[:3], MESSAGES * self._nodes, -1)
                slope = slope * (self._outputs[layer - 1] > 0)

    def input_slope(self, slope: Array, count: int) -> Array:
        raise ValueError(_PER_NODE_ONLY)

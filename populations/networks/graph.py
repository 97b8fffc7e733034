"""A message-passing policy for graphs (Khadka et al. 2021). Its genome does not depend on the graph.

Departure: the paper's Graph U-Net with attention is replaced by means over each node's neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from populations.networks.layout import Layout, initial_weights, layered
from populations.networks.protocol import ActionHead, ArrayNetwork

# A node hears from itself, from the nodes that link to it, and from those that it links to.
MESSAGES = 3


@dataclass(frozen=True)
class SparseMatrix:
    """Multiplies `[..., columns, width]` from the left, in time linear in its entries.

    It only indexes and adds, so it serves NumPy and torch alike. `first` holds a (column, value) per row;
    each of the `later` rounds holds (rows, columns, values) with no row twice.
    """

    first: tuple[Any, Any]
    later: tuple[tuple[Any, Any, Any], ...]

    @classmethod
    def from_entries(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, height: int
    ) -> "SparseMatrix":
        order = np.argsort(rows, kind="stable")
        rows, columns, values = rows[order], columns[order], values[order, None].astype(np.float32)
        turn = np.arange(len(rows)) - np.searchsorted(rows, rows)
        rounds = [(rows[turn == n], columns[turn == n], values[turn == n]) for n in range(turn.max() + 1)]
        first_columns, first_values = np.zeros(height, np.int64), np.zeros((height, 1), np.float32)
        filled, first_columns[filled], first_values[filled] = rounds[0]
        return cls((first_columns, first_values), tuple(rounds[1:]))

    def converted(self, convert: Callable[[np.ndarray], Any]) -> "SparseMatrix":
        later = tuple(
            (convert(rows), convert(columns), convert(values)) for rows, columns, values in self.later
        )
        return SparseMatrix((convert(self.first[0]), convert(self.first[1])), later)

    def __matmul__(self, dense: Any) -> Any:
        product = dense[..., self.first[0], :] * self.first[1]
        for rows, columns, values in self.later:
            product[..., rows, :] += dense[..., columns, :] * values
        return product


@dataclass(frozen=True)
class Topology:
    """A number of nodes and the (source, target) links between them."""

    nodes: int
    links: tuple[tuple[int, int], ...]

    @cached_property
    def gather(self) -> SparseMatrix:
        """From a row per node to MESSAGES rows per node: its own, and the means over either side."""
        messages, senders, shares = self.messages()
        return SparseMatrix.from_entries(messages, senders, shares, MESSAGES * self.nodes)

    def messages(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each entry of `gather`: its message, the node that sends it, and its weight in the mean."""
        own, (sources, targets) = np.arange(self.nodes), np.array(self.links, np.int64).reshape(-1, 2).T
        messages = np.concatenate([MESSAGES * own, MESSAGES * targets + 1, MESSAGES * sources + 2])
        return messages, np.concatenate([own, sources, targets]), 1 / np.bincount(messages)[messages]


def propagate(parts: list[Any], features: Any, gather: SparseMatrix) -> tuple[list[Any], list[Any]]:
    """Each layer's inputs and outputs, `[..., nodes, width]`, given its weight and bias in `parts`.

    The first and last layers see one node each. Those between also see the node's neighbours.
    """
    inputs, outputs = [features], [features @ parts[0] + parts[1]]
    for index in range(2, len(parts), 2):
        values = outputs[-1] * (outputs[-1] > 0)
        if index < len(parts) - 2:
            values = (gather @ values).reshape(*values.shape[:-1], -1)
        inputs.append(values)
        outputs.append(values @ parts[index] + parts[index + 1])
    return inputs, outputs


@dataclass(frozen=True)
class GraphNetwork(ArrayNetwork):
    """Maps node features, flattened node by node, to the logits of each node's decisions.

    Features are standardised by a fixed `shift` and `scale` per feature, which stay with the policy
    when it moves to another graph.
    """

    topology: Topology
    shift: tuple[float, ...]
    scale: tuple[float, ...]
    hidden: tuple[int, ...]
    head: ActionHead
    portable = True

    @classmethod
    def standardised_on(
        cls, features: np.ndarray, topology: Topology, hidden: tuple[int, ...], head: ActionHead
    ) -> "GraphNetwork":
        """A network that sees these `[nodes, features]` with mean 0 and, where they vary, deviation 1."""
        deviation = features.std(axis=0, dtype=float)
        scale = 1 / np.where(deviation > 1e-6, deviation, 1)
        return cls(topology, tuple(features.mean(axis=0).tolist()), tuple(scale.tolist()), hidden, head)

    @cached_property
    def layout(self) -> Layout:
        return self.layout_for(self.head.outputs // self.topology.nodes)

    def layout_for(self, outputs_per_node: int) -> Layout:
        inputs = (len(self.shift), *(MESSAGES * width for width in self.hidden[:-1]), self.hidden[-1])
        return layered(zip(inputs, (*self.hidden, outputs_per_node), strict=True))

    @cached_property
    def standardisation(self) -> np.ndarray:
        """`shift` and `scale` as one array `[2, features]`."""
        return np.array([self.shift, self.scale], np.float32)

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        genome = initial_weights(self.layout, rng)
        # Each initial member favours one choice at every node, so that simple rules are tried first.
        preference = self.layout.views(genome)[-1]
        preference[:] = rng.standard_normal(preference.shape)
        return genome

    def forward(self, parts: list[np.ndarray], observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shift, scale = self.standardisation
        features = (observations.reshape(len(observations), self.topology.nodes, -1) - shift) * scale
        inputs, outputs = propagate(parts, features, self.topology.gather)
        return outputs[-1].reshape(len(observations), 1, -1), inputs[-1].reshape(len(observations), 1, -1)

    def describe(self) -> dict[str, Any]:
        standardisation = {"shift": list(self.shift), "scale": list(self.scale)}
        return {"kind": "graph", "hidden": list(self.hidden), **standardisation}

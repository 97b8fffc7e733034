"""Graph observations. The node features are encoded like any array; the links belong to the network."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector.utils import batch_space

from erl.errors import InputError
from populations.networks.graph import Topology


@dataclass(frozen=True)
class GraphShape:
    """`first_nodes` are the features that a reset showed; `constant` says that another showed the same."""

    topology: Topology
    first_nodes: list[Any]
    constant: bool

    @classmethod
    def of(cls, env: Env[Any, Any]) -> "GraphShape":
        """A Graph space does not say how many nodes and links there are, so this looks at two resets."""
        first = env.reset(seed=0)[0]
        if not isinstance(first, spaces.GraphInstance) or not np.size(first.nodes):  # type: ignore[arg-type]
            raise InputError("With a Graph space, reset must return a GraphInstance that has nodes.")
        nodes, links = np.array(first.nodes), _links(first)
        if links.size and not 0 <= links.min() <= links.max() < len(nodes):
            raise InputError(f"The graph's edge_links must hold node numbers from 0 to {len(nodes) - 1}.")
        topology = Topology(len(nodes), tuple(map(tuple, links.tolist())))
        other = cls(topology, [], False).nodes_of(env.reset(seed=1)[0])
        return cls(topology, nodes.tolist(), np.array_equal(nodes, other))

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "GraphShape":
        nodes, links = description["first_nodes"], tuple(map(tuple, description["links"]))
        return cls(Topology(len(nodes), links), nodes, description["constant"])

    def describe(self) -> dict[str, Any]:
        links = [list(link) for link in self.topology.links]
        return {"links": links, "first_nodes": self.first_nodes, "constant": self.constant}

    def nodes_space(self, space: spaces.Graph) -> spaces.Space[Any]:
        """The space of all the nodes' features as one array."""
        if not isinstance(space.node_space, spaces.Box | spaces.Discrete):
            raise InputError(f"A graph's node space must be a Box or Discrete, not {space.node_space}.")
        return batch_space(space.node_space, self.topology.nodes)

    @cached_property
    def first_observation(self) -> spaces.GraphInstance:
        links = np.array(self.topology.links, np.int64).reshape(-1, 2)
        return spaces.GraphInstance(np.array(self.first_nodes), None, links)

    def nodes_of(self, observation: Any) -> Any:
        same = isinstance(observation, spaces.GraphInstance) and len(observation[0]) == self.topology.nodes  # type: ignore[arg-type]
        if not same or not np.array_equal(_links(observation), _links(self.first_observation)):
            raise InputError(
                f"Every observation must be a GraphInstance with the same {self.topology.nodes} nodes and "
                "the same links; only the node features may change. To try a policy on another graph, name "
                "its environment with --transfer-env, or to `erl evaluate`."
            )
        return observation.nodes


def _links(observation: spaces.GraphInstance) -> np.ndarray:
    return np.reshape([] if observation.edge_links is None else observation.edge_links, (-1, 2))

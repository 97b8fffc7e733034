"""Graph observations. The node features are encoded like any array; the links belong to the network."""

from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector.utils import batch_space

from erl.envs.actions import ActionCodec
from erl.envs.spaces import ObservationCodec, integer_space
from erl.errors import InputError
from populations.networks.graph import Topology
from populations.networks.protocol import ActionHead


class GraphCodec(ObservationCodec):
    """Its leaf's `graph` has the links, a first reset's features, and whether a second showed the same."""

    network_kind, resizable = "graph", True

    def __init__(self, leaves: list[dict[str, Any]]) -> None:
        super().__init__(leaves)
        graph = leaves[0]["graph"]
        self.topology = Topology(len(graph["first_nodes"]), tuple(map(tuple, graph["links"])))
        self.constant, self.is_vector, self.is_state, self.states = graph["constant"], False, False, None
        self._is_copied = False
        self._links = np.array(graph["links"], np.int64).reshape(-1, 2)
        self.first = self.encode_parts([np.array(graph["first_nodes"])], batched=False)

    @classmethod
    def of_env(cls, env: Env[Any, Any], space: spaces.Graph) -> "GraphCodec":
        """A Graph space does not say how many nodes and links there are, so this looks at two resets."""
        first = env.reset(seed=0)[0]
        if not isinstance(first, spaces.GraphInstance) or not np.size(first.nodes):  # type: ignore[arg-type]
            raise InputError("With a Graph space, reset must return a GraphInstance that has nodes.")
        nodes, links = np.array(first.nodes), _links(first)
        if links.size and not 0 <= links.min() <= links.max() < len(nodes):
            raise InputError(f"The graph's edge_links must hold node numbers from 0 to {len(nodes) - 1}.")
        constant = np.array_equal(nodes, _nodes(env.reset(seed=1)[0], len(nodes), links))
        actions = ActionCodec.of(env.action_space)
        if not actions.head.discrete or actions.shape[:1] != (len(nodes),):
            raise InputError(
                "A Graph observation needs discrete actions per node: a MultiDiscrete or MultiBinary space "
                f"whose first axis is the {len(nodes)} nodes. This one has {env.action_space}."
            )
        if not isinstance(space.node_space, spaces.Box | spaces.Discrete):
            raise InputError(f"A graph's node space must be a Box or Discrete, not {space.node_space}.")
        features = batch_space(space.node_space, len(nodes))
        if isinstance(features, spaces.MultiDiscrete):
            leaf = {"kind": "one_hot", **integer_space(features)}
        else:
            leaf = {"kind": "box", "shape": list(features.shape or ())}
        graph = {"links": links.tolist(), "first_nodes": nodes.tolist(), "constant": constant}
        return cls([leaf | {"path": [], "graph": graph}])

    def mismatch(self, head: ActionHead, policy: ObservationCodec, policy_head: ActionHead) -> str:
        if not isinstance(policy, GraphCodec):
            return super().mismatch(head, policy, policy_head)
        own, wanted = self._node_layout(head), policy._node_layout(policy_head)
        remedy = "Use a graph with the same kind of node."
        return "" if own == wanted else f"its nodes have {own}, and the policy's have {wanted}. {remedy}"

    def _node_layout(self, head: ActionHead) -> str:
        features, decisions = self.size // self.topology.nodes, head.size // self.topology.nodes
        return f"{features} features and {decisions} decisions among {head.widest} choices"

    def resized_from(self, other: ObservationCodec) -> bool:
        return isinstance(other, GraphCodec) and self.topology != other.topology

    def all_observations(self) -> np.ndarray | None:
        return self.first if self.constant else None

    def typical(self, shift: np.ndarray) -> np.ndarray:
        return self.first[0]

    def continuous(self) -> np.ndarray:
        """None: a graph network standardises each feature alike at every node."""
        return np.zeros(self.size, bool)

    def is_batch(self, observations: Any) -> bool:
        return False

    def encode(self, observations: Any, batched: bool, dtype: Any = np.float32) -> np.ndarray:
        return super().encode(_nodes(observations, self.topology.nodes, self._links), batched, dtype)


def _nodes(observation: Any, count: int, links: np.ndarray) -> Any:
    same = isinstance(observation, spaces.GraphInstance) and len(observation[0]) == count  # type: ignore[arg-type]
    if not same or not np.array_equal(_links(observation), links):
        raise InputError(
            f"Every observation must be a GraphInstance with the same {count} nodes and the same links; only "
            "the node features may change. To try a policy on another graph, name its environment with "
            "--transfer-env, or to `erl evaluate`."
        )
    return observation.nodes


def _links(observation: spaces.GraphInstance) -> np.ndarray:
    return np.reshape([] if observation.edge_links is None else observation.edge_links, (-1, 2))

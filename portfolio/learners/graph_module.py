"""The message-passing network of `populations.networks.graph` as a torch module, for actors and critics."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from populations.networks.graph import MESSAGES, GraphNetwork
from populations.networks.layout import initial_weights
from populations.networks.protocol import Network
from portfolio.learners.networks import linear_from


class GraphModule(nn.Module):
    """With at least as many `outputs` as the policy has, the first ones are per node, as the policy's are.

    All other outputs, such as a state's value, describe the whole graph and are means over its nodes.
    """

    def __init__(
        self, policy: Network, hidden: tuple[int, ...], outputs: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        assert isinstance(policy, GraphNetwork)
        self.nodes = policy.topology.nodes
        self.node_outputs = policy.head.outputs // self.nodes if outputs >= policy.head.outputs else 0
        self.graph_outputs = outputs - self.node_outputs * self.nodes
        layout = replace(policy, hidden=hidden).layout_for(self.node_outputs + self.graph_outputs)
        parts = layout.views(initial_weights(layout, rng))
        layers = zip(parts[::2], parts[1::2], strict=True)
        self.layers = nn.ModuleList(linear_from(weight.T, bias[0]) for weight, bias in layers)

        messages, senders, shares = policy.topology.messages()
        self.register_buffer("edges", torch.tensor(np.stack([messages, senders])), persistent=False)
        self.register_buffer("shares", torch.tensor(shares[:, None], dtype=torch.float32), persistent=False)
        self.register_buffer("standardisation", torch.tensor(policy.standardisation), persistent=False)

    def aggregate(self, values: Tensor) -> Tensor:
        """Each node's values, and the means over its predecessors and successors."""
        (messages, senders), (nodes, batch, width) = self.edges, values.shape
        sent = values.flatten(1).index_select(0, senders) * self.shares
        received = sent.new_zeros(MESSAGES * nodes, batch * width).index_add_(0, messages, sent)
        return received.view(nodes, MESSAGES, batch, width).transpose(1, 2).flatten(2)

    def forward(self, observations: Tensor) -> Tensor:
        batch = len(observations)
        # Where the graph never changes, as in placement, one pass serves the whole batch.
        if torch.equal(observations[1:], observations[:-1]):
            observations = observations[:1]
        (shift, scale), (first, *middle, last) = self.standardisation, self.layers
        features = observations.unflatten(1, (self.nodes, -1)).transpose(0, 1)
        values = first((features - shift) * scale).relu()
        for layer in middle:
            values = layer(self.aggregate(values)).relu()
        outputs = last(values).transpose(0, 1)
        if not self.graph_outputs:
            return outputs.flatten(1).expand(batch, -1)
        per_node, per_graph = outputs.split([self.node_outputs, self.graph_outputs], dim=2)
        return torch.cat([per_node.flatten(1), per_graph.mean(1)], dim=1).expand(batch, -1)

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

        # Each message is the mean over a bag of senders: the node itself, its predecessors or its successors.
        messages, senders, _ = policy.topology.messages()
        order = np.argsort(messages, kind="stable")
        bag_starts = np.searchsorted(messages[order], np.arange(MESSAGES * self.nodes))
        constants = {"senders": senders[order], "bag_starts": bag_starts}
        constants["shift"], constants["scale"] = np.tile(policy.standardisation, self.nodes)
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def aggregate(self, values: Tensor, batch: int) -> Tensor:
        """From a row `[width]` for each node and sample to a row of its messages, `[MESSAGES * width]`."""
        means = nn.functional.embedding_bag(self.senders, values.view(self.nodes, -1), self.bag_starts)
        return means.view(self.nodes, MESSAGES, batch, -1).transpose(1, 2).reshape(len(values), -1)

    def forward(self, observations: Tensor) -> Tensor:
        # Where the graph never changes, as in placement, one pass serves the whole batch.
        is_constant = torch.equal(observations[1:], observations[:-1])
        features = ((observations[:1] if is_constant else observations) - self.shift) * self.scale
        batch, (first, *middle, last) = len(features), self.layers
        values = features.view(batch, self.nodes, -1).transpose(0, 1).flatten(0, 1)
        values = first(values).relu_()
        for layer in middle:
            values = layer(self.aggregate(values, batch)).relu_()
        outputs = last(values).view(self.nodes, batch, -1).transpose(0, 1)
        if self.graph_outputs:
            per_node, per_graph = outputs.split([self.node_outputs, self.graph_outputs], dim=2)
            outputs = torch.cat([per_node.flatten(1), per_graph.mean(1)], dim=1)
        return outputs.flatten(1).expand(len(observations), -1)

"""The message-passing network in NumPy and in torch, against a reference with adjacency matrices."""

import numpy as np
import pytest
import torch

import erl
from populations.networks.graph import GraphNetwork, Topology
from populations.networks.protocol import ActionHead
from portfolio.learners.graph_module import GraphModule
from tests.portfolio.learners import DEVICES
from tests.runs import UNPROBED, log, tiny

# A hub, a cycle, a self-loop and an isolated node.
LINKS = ((0, 1), (0, 2), (0, 3), (1, 3), (2, 3), (3, 0), (2, 2))
NODES, FEATURES = 5, 3


def network_on(nodes=NODES, links=LINKS):
    head = ActionHead(2 * nodes, (3, 3) * nodes)
    return GraphNetwork(Topology(nodes, links), (0.5, 0.0, -1.0), (2.0, 1.0, 0.5), (6, 5, 4), head)


def reference(weights, observations):
    """Outputs `[B, outputs]` for observations `[B, inputs]`, with adjacency matrices."""
    adjacency = torch.zeros(NODES, NODES)
    for source, target in LINKS:
        adjacency[target, source] = 1
    before, after = (each / each.sum(1, keepdim=True).clamp(min=1) for each in (adjacency, adjacency.T))
    parts = network_on().layout.views(weights)
    values = (observations.reshape(-1, NODES, FEATURES) - torch.tensor([0.5, 0, -1])) * torch.tensor(
        [2, 1, 0.5]
    )
    values = torch.relu(values @ parts[0] + parts[1])
    for weight, bias in (parts[2:4], parts[4:6]):
        values = torch.relu(torch.cat([values, before @ values, after @ values], dim=2) @ weight + bias)
    return (values @ parts[6] + parts[7]).flatten(1)


def flat(tensors):
    """Each layer's weight and bias, in the order of a genome."""
    return torch.cat([each.t().flatten() for each in tensors]).detach().cpu()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("distinct", [1, 4])
def test_the_module_has_the_outputs_and_gradients_of_the_reference_and_its_genome_acts_alike(
    device, distinct
):
    rng, network = np.random.default_rng(0), network_on()
    module = GraphModule(network, network.hidden, network.head.outputs, rng).to(device)
    for layer in module.layers:
        layer.bias.detach().copy_(torch.tensor(rng.normal(0, 0.3, len(layer.bias))))
    observations = torch.tensor(rng.standard_normal((distinct, NODES * FEATURES), np.float32)).repeat(
        4 // distinct, 1
    )
    output_gradient = torch.tensor(rng.standard_normal((4, network.head.outputs), np.float32))
    outputs = module(observations.to(device)).cpu()
    outputs.backward(output_gradient)

    genome = flat(module.parameters()).requires_grad_()
    expected = reference(genome, observations)
    expected.backward(output_gradient)
    torch.testing.assert_close(outputs, expected)
    torch.testing.assert_close(flat(each.grad for each in module.parameters()), genome.grad)
    acted = network.outputs_on(genome.detach().numpy(), observations.numpy())
    np.testing.assert_allclose(acted, expected.detach(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("node_outputs", [0, 6 * NODES])
def test_outputs_for_the_whole_graph_do_not_depend_on_how_its_nodes_are_numbered(node_outputs):
    features = torch.tensor(np.random.default_rng(0).standard_normal((2, NODES, FEATURES), np.float32))
    backwards = tuple((NODES - 1 - source, NODES - 1 - target) for source, target in LINKS)
    first, second = (
        GraphModule(network_on(links=links), (6, 5), node_outputs + 2, np.random.default_rng(0))(
            each.flatten(1)
        )
        for links, each in ((LINKS, features), (backwards, features.flip(1)))
    )
    assert first.shape == (2, node_outputs + 2) and not torch.allclose(first[0, -2:], first[1, -2:])
    torch.testing.assert_close(first[:, -2:], second[:, -2:])


def test_every_discrete_learner_trains_on_a_graph(tmp_path):
    learners = ["sac", "dqn,double=true", "rainbow,atoms=5", "a2c,critic_steps=1", "ppo,steps=2,epochs=1"]
    settings = {
        "learners": learners,
        "allocator": "uniform",
        "rollouts": 5,
        "population": 2,
        "warmup_frames": 5,
    }
    erl.train(
        tiny(tmp_path, env="erl/MemoryPlacement-v0", frames=60, updates_per_frame=0.5, **settings | UNPROBED)
    )
    rows = log(tmp_path, "learners").groupby("learner")
    assert len(rows) == 5 and rows.critic_loss.count().all() and not rows.resets.max().any()


def test_a_members_outputs_do_not_depend_on_the_other_members():
    rng, network = np.random.default_rng(1), network_on()
    genomes = np.stack([network.initial(rng) for _ in range(7)])
    observations = rng.standard_normal((7, 1, NODES * FEATURES), np.float32)
    together = network.forward(network.layout.views(genomes), observations)[0]
    for genome, observation, expected in zip(genomes, observations, together, strict=True):
        assert np.array_equal(network.outputs_on(genome, observation), expected)


def test_one_genome_serves_a_larger_renumbered_graph():
    rng, small = np.random.default_rng(2), network_on()
    genome, features = small.initial(rng), rng.standard_normal((NODES, FEATURES), np.float32)
    # Two copies of the graph, the second numbered backwards.
    large = network_on(2 * NODES, (*LINKS, *((9 - source, 9 - target) for source, target in LINKS)))
    alone = small.outputs_on(genome, features.reshape(1, -1)).reshape(NODES, -1)
    doubled = large.outputs_on(genome, np.concatenate([features, features[::-1]]).reshape(1, -1))
    np.testing.assert_allclose(
        doubled.reshape(2 * NODES, -1), np.concatenate([alone, alone[::-1]]), atol=1e-5
    )

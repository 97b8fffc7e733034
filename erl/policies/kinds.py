"""Which networks suit a task's spaces."""

from dataclasses import replace
from typing import Any

import numpy as np

from erl.envs.spaces import ActionCodec, ObservationCodec
from erl.errors import InputError
from populations.networks.acting import Actor
from populations.networks.graph import GraphNetwork
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import Network
from populations.networks.table import Table
from populations.species import BOLTZMANN, Species
from portfolio.learners.fast.blueprints import Blueprints, MlpBlueprints
from portfolio.learners.fast.graph_blueprints import GraphBlueprints


def policy_network(observations: ObservationCodec, actions: ActionCodec, hidden: tuple[int, ...]) -> Network:
    """The network that members and learners share."""
    if graph := observations.graph:
        nodes = observations.encode(graph.first_observation, batched=False).reshape(graph.topology.nodes, -1)
        return GraphNetwork.standardised_on(nodes, graph.topology, hidden, actions.head)
    return Mlp(observations.size, hidden, actions.head)


def on_graph(actor: Actor, observations: ObservationCodec, actions: ActionCodec) -> Actor:
    """A graph network's actor as it plays in these spaces. Any other actor is left as it is."""
    if observations.graph is None or not isinstance(actor.network, GraphNetwork):
        return actor
    network = replace(actor.network, topology=observations.graph.topology, head=actions.head)
    return Actor(network, actor.weights, Normaliser(observations.continuous()).scaling)


def learner_blueprints(network: Network, critic_hidden: tuple[int, ...]) -> Blueprints:
    """The trainable counterparts of `network`."""
    if isinstance(network, GraphNetwork):
        return GraphBlueprints(network, critic_hidden)
    assert isinstance(network, Mlp)
    return MlpBlueprints(network, critic_hidden)


def boltzmann_species(observations: ObservationCodec, network: Network) -> Species:
    """Table form where the states can be listed and the actions are discrete; else network form."""
    if (graph := observations.graph) and graph.constant:
        return Species(BOLTZMANN, Table(1, network.head), observations.encode(graph.first_observation, False))
    if observations.states and network.head.discrete:
        states = np.eye(observations.states, dtype=np.float32)
        return Species(BOLTZMANN, Table(observations.states, network.head), states)
    return Species(BOLTZMANN, network)


def described_network(
    description: dict[str, Any], observations: ObservationCodec, actions: ActionCodec
) -> Network:
    """The reverse of `Network.describe`."""
    if description["kind"] == "table":
        return Table(description["rows"], actions.head)
    if description["kind"] == "graph" and observations.graph:
        shift, scale, hidden = (tuple(description[name]) for name in ("shift", "scale", "hidden"))
        return GraphNetwork(observations.graph.topology, shift, scale, hidden, actions.head)
    if description["kind"] == "mlp":
        return policy_network(observations, actions, tuple(description["hidden"]))
    raise InputError(f"This erl-engine does not know the network kind {description['kind']!r}. Upgrade it.")

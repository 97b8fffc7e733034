"""The table of network kinds, and which of them suits a task's spaces."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from erl.envs.graphs import GraphCodec
from erl.envs.spaces import ObservationCodec
from erl.errors import InputError
from populations.networks.graph import GraphNetwork
from populations.networks.mlp import Mlp
from populations.networks.protocol import ActionHead, Network
from populations.networks.table import Table
from populations.species import BOLTZMANN, Species
from portfolio.learners.fast.blueprints import Blueprints, MlpBlueprints
from portfolio.learners.fast.graph_blueprints import GraphBlueprints


@dataclass(frozen=True)
class Kind:
    """`build` is the reverse of `Network.describe`. `blueprints` gives a network's trainable counterparts."""

    build: Callable[[dict[str, Any], Any, ActionHead], Network]
    blueprints: Callable[[Any, tuple[int, ...]], Blueprints] | None = None


def _mlp(description: dict[str, Any], observations: ObservationCodec, head: ActionHead) -> Network:
    return Mlp(observations.size, tuple(description["hidden"]), head)


def _graph(description: dict[str, Any], observations: GraphCodec, head: ActionHead) -> Network:
    topology, hidden = observations.topology, tuple(description["hidden"])
    if "shift" in description:
        return GraphNetwork(topology, tuple(description["shift"]), tuple(description["scale"]), hidden, head)
    return GraphNetwork.standardised_on(
        observations.first.reshape(topology.nodes, -1), topology, hidden, head
    )


KINDS = {
    "mlp": Kind(_mlp, MlpBlueprints),
    "graph": Kind(_graph, GraphBlueprints),
    "table": Kind(lambda description, _, head: Table(description["rows"], head)),
}


def described_network(
    description: dict[str, Any], observations: ObservationCodec, head: ActionHead
) -> Network:
    if description["kind"] not in KINDS:
        raise InputError(
            f"This erl-engine does not know the network kind {description['kind']!r}. Upgrade it."
        )
    return KINDS[description["kind"]].build(description, observations, head)


def policy_network(observations: ObservationCodec, head: ActionHead, hidden: tuple[int, ...]) -> Network:
    """The network that members and learners share."""
    return described_network({"kind": observations.network_kind, "hidden": hidden}, observations, head)


def learner_blueprints(network: Network, critic_hidden: tuple[int, ...]) -> Blueprints:
    blueprints = KINDS[network.describe()["kind"]].blueprints
    assert blueprints is not None
    return blueprints(network, critic_hidden)


def boltzmann_species(observations: ObservationCodec, network: Network) -> Species:
    """Table form where the states can be listed and the actions are discrete; else network form."""
    if network.head.discrete and (states := observations.listed()) is not None:
        return Species(BOLTZMANN, Table(len(states), network.head), states)
    return Species(BOLTZMANN, network)

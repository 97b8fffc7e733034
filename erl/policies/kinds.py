"""The table of network kinds, and which of them suits a task's spaces."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from erl.envs.graphs import GraphCodec
from erl.envs.spaces import ObservationCodec
from erl.errors import InputError
from erl.policies.module_factory import ModuleFactory
from populations.networks.graph import GraphNetwork
from populations.networks.mlp import Mlp
from populations.networks.protocol import ActionHead, Network
from populations.networks.table import Table
from populations.species import BOLTZMANN, Species
from portfolio.faults import ModuleFault

if TYPE_CHECKING:
    from portfolio.modules.network import ModuleNetwork


def _mlp(description: dict[str, Any], observations: ObservationCodec, head: ActionHead) -> Network:
    return Mlp(observations.size, tuple(description["hidden"]), head)


def _graph(description: dict[str, Any], observations: GraphCodec, head: ActionHead) -> Network:
    topology, hidden = observations.topology, tuple(description["hidden"])
    if "shift" in description:
        return GraphNetwork(topology, tuple(description["shift"]), tuple(description["scale"]), hidden, head)
    return GraphNetwork.standardised_on(
        observations.first.reshape(topology.nodes, -1), topology, hidden, head
    )


def module_network(
    factory: ModuleFactory, observations: ObservationCodec, head: ActionHead
) -> "ModuleNetwork":
    from portfolio.modules.network import ModuleNetwork

    return tried(ModuleNetwork(factory, json.dumps(observations.leaves), head))


def tried(network: "ModuleNetwork") -> "ModuleNetwork":
    try:
        _ = network.layout
    except ModuleFault as fault:
        raise InputError(f"The network {network.maker.describe()['name']} {fault}.") from fault
    return network


def factory_of(network: Network) -> ModuleFactory | None:
    return getattr(network, "maker", None)


def _module(description: dict[str, Any], observations: ObservationCodec, head: ActionHead) -> Network:
    """Whoever read the description has added its `factory`."""
    network = module_network(description["factory"], observations, head)
    return as_recorded(network, description)


def as_recorded(network: "ModuleNetwork", recorded: dict[str, Any]) -> "ModuleNetwork":
    """The network with the frozen tensors that it was trained with."""
    frozen = recorded.get("frozen", {})
    is_resized = any(
        frozen[name].shape != own.shape for name, own in network.frozen.items() if name in frozen
    )
    if is_resized or list(network.describe()["shapes"].items()) != list(recorded["shapes"].items()):
        raise InputError(
            f"The network {network.describe()['name']} no longer has the parameters that it was "
            "trained with. Restore the code as it was; a run keeps a copy in its folder code."
        )
    return network.with_frozen(frozen)


def require_same_frozen(network: Any, recorded: dict[str, Any]) -> None:
    """A resumed run makes its network anew, and the trained weights fit only the frozen ones of before."""
    if changed := replace(network, replaced_frozen=b"").changed_frozen(recorded.get("frozen", {})):
        raise InputError(
            f"The network {recorded['name']} now has other values in {changed[0]}, which training leaves "
            "alone. Put back the file that it loads them from, or start a new run."
        )


# For each kind, the reverse of `Network.describe`.
KINDS: dict[str, Callable[[dict[str, Any], Any, ActionHead], Network]] = {
    "module": _module,
    "mlp": _mlp,
    "graph": _graph,
    "table": lambda description, _, head: Table(description["rows"], head),
}


def described_network(
    description: dict[str, Any], observations: ObservationCodec, head: ActionHead
) -> Network:
    if description["kind"] not in KINDS:
        raise InputError(
            f"This erl-engine does not know the network kind {description['kind']!r}. Upgrade it."
        )
    return KINDS[description["kind"]](description, observations, head)


def policy_network(observations: ObservationCodec, head: ActionHead, hidden: tuple[int, ...]) -> Network:
    """The network that members and learners share."""
    return described_network({"kind": observations.network_kind, "hidden": hidden}, observations, head)


def boltzmann_species(observations: ObservationCodec, network: Network) -> Species:
    """Table form for listed states, discrete actions and no memory; else network form."""
    if (
        network.head.discrete
        and not network.memory
        and (states := observations.all_observations()) is not None
    ):
        return Species(BOLTZMANN, Table(len(states), network.head), states)
    return Species(BOLTZMANN, network)

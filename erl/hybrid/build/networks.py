"""The network that members and learners share, and the critics'."""

from dataclasses import replace
from typing import Any

from erl.envs.maps import is_clearly_a_map
from erl.envs.task import Task
from erl.errors import InputError
from erl.plugins.trust import Untrusted
from erl.policies.kinds import factory_of, module_network, policy_network
from erl.policies.module_factory import BUILT_IN, PER_PIXEL, PLAIN, ModuleFactory
from erl.policies.policy import Policy, load_policy, parts_of
from erl.settings.config import AUTO, Config
from erl.settings.specs import parse_spec
from populations.networks.protocol import Network
from portfolio.devices import require_device
from portfolio.learner_setup import CriticSpec


def initial_policy(config: Config) -> Policy:
    """A network that the user names replaces the code that the policy names, and so needs no trust."""
    is_own = callable(config.network) or ":" in parse_spec(config.network).name
    try:
        return load_policy(config.init_policy, config.network if is_own else None)
    except Untrusted as error:
        raise InputError(f"{error.cause} If you trust it, name it with --network FILE:NAME.") from None


def with_network(config: Config, start: Policy | None) -> Config:
    """The config with the network of the policy that it starts from."""
    if start is None:
        return config
    factory = factory_of(parts_of(start)[0].network)
    own = factory.setting() if factory else PLAIN
    if config.network == AUTO:
        return config.replace(network=own)
    given = None if config.network == PLAIN else ModuleFactory.chosen(config.network, ())
    if _short_name(given) != _short_name(factory):
        raise InputError(f"{config.init_policy} has the network {_short_name(factory)}. Leave --network out.")
    return config


def _short_name(factory: ModuleFactory | None) -> str:
    return factory.name.rpartition(":")[2].strip("<>") if factory else PLAIN


def as_seen_by_network(task: Task, config: Config) -> Task:
    """The plain network takes a picture as a flat vector. A module takes a small board as a picture."""
    codec = task.observations
    if config.network == PLAIN:
        return replace(task, observations=codec.without_pictures())
    name = parse_spec(config.network).name if isinstance(config.network, str) else ""
    takes_maps = name not in BUILT_IN and task.map_picture and is_clearly_a_map(task.actions.shape)
    if name == PER_PIXEL and not task.map_picture:
        raise InputError(
            f"The network {PER_PIXEL} needs a Box observation, and a MultiDiscrete action of its height and "
            "width with equally many choices for each pixel and no mask. Leave --network out."
        )
    if takes_maps or name == PER_PIXEL:
        return task.as_map()
    if config.network == AUTO and not codec.pictures:
        return task
    _require_no_graph(task, "--network")
    return replace(task, observations=codec.with_small_pictures())


def _require_no_graph(task: Task, flag: str) -> None:
    if task.observations.network_kind != "mlp":
        raise InputError(f"A graph has its own network. Leave {flag} out.")


def resolve_network(config: Config, task: Task) -> Any:
    if config.network != AUTO or not task.observations.pictures:
        return PLAIN if config.network == AUTO else config.network
    return PER_PIXEL if task.actions.head.grid else "cnn"


def make_network(config: Config, task: Task) -> Network:
    if config.network == PLAIN:
        return policy_network(task.observations, task.actions.head, config.hidden)
    return module_network(
        ModuleFactory.chosen(config.network, config.hidden), task.observations, task.actions.head
    )


def require_acting_device(config: Config, network: Network) -> None:
    if config.acting_device == "cpu":
        return
    if not factory_of(network):
        raise InputError("Only a torch --network acts on a device. Leave --acting-device out.")
    if config.ray:
        raise InputError("Ray's slots for rollouts have no GPU. Leave --acting-device out.")
    try:
        require_device(config.acting_device, "--acting-device cpu")
    except ValueError as error:
        raise InputError(str(error)) from None


def critic_spec(config: Config, task: Task, network: Network, resolved: dict[str, Any]) -> CriticSpec:
    policy_module, choice, codec = factory_of(network), config.critic_network, task.observations
    if choice == AUTO:
        is_vector = not codec.pictures and all(len(leaf["shape"]) < 2 for leaf in codec.leaves)
        choice = config.network if policy_module and (network.memory or not is_vector) else PLAIN
        choice = "cnn" if network.head.grid else choice  # a critic's outputs are not per pixel
    resolved["critic_network"] = choice
    if choice == PLAIN:
        return CriticSpec(config.critic_hidden, None, codec.leaves if policy_module else None)
    _require_no_graph(task, "--critic-network")
    module = (
        policy_module
        if choice == config.network
        else ModuleFactory.chosen(choice, config.hidden, "critic network")
    )
    return CriticSpec(config.critic_hidden, module, codec.leaves)

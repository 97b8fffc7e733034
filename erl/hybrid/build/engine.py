"""From a config to an engine. Whatever can be wrong with a config is found here, before any step."""

from dataclasses import replace
from typing import Any

from erl.champion.schedule import EvaluationSchedule
from erl.envs.spaces import ObservationCodec
from erl.envs.task import Task
from erl.errors import InputError
from erl.evolution.breeders import make_breeding, with_breeder_defaults
from erl.hybrid.best_action import BestAction
from erl.hybrid.build.behaviour import make_behaviour
from erl.hybrid.build.checks import build, require_room
from erl.hybrid.build.constraints import InfoKeys
from erl.hybrid.build.kernel import resolve_kernel
from erl.hybrid.build.lineages import make_lineages
from erl.hybrid.build.networks import (
    initial_policy,
    make_network,
    require_acting_device,
    resolve_network,
    with_network,
)
from erl.hybrid.build.portfolio import make_portfolio
from erl.hybrid.build.pricing import (
    affordable_updates,
    defaults_for_slow_frames,
    with_preset_price,
)
from erl.hybrid.build.settings import (
    given_settings,
    require_something_to_train,
    with_price_defaults,
    with_task_defaults,
)
from erl.hybrid.build.tasks import open_tasks, provenance
from erl.hybrid.demonstrations import Demonstrations
from erl.hybrid.engine import Engine
from erl.hybrid.evaluation.choosing import Chooser
from erl.hybrid.evaluation.evaluator import Evaluator
from erl.hybrid.learners import RolloutRules
from erl.hybrid.progress import ProgressRule
from erl.hybrid.scoring import Scoring
from erl.policies.kinds import factory_of
from erl.policies.policy import Policy, fitted, parts_of
from erl.probes.settings import ProbeFunction, probe_and_log, probed_settings
from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import TRAIN
from erl.seeds import Seeds
from erl.settings.config import Config
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import Network
from populations.strategies.genetic import Genetic
from portfolio.portfolio import Portfolio


def assemble(
    config: Config, probe: ProbeFunction = probe_and_log, seen_as: ObservationCodec | None = None
) -> Engine:
    """A new engine. Its `config` has every default resolved and spelt out, so it reruns the run.

    `seen_as` takes the place of the codec that the observations would get.
    """
    start = initial_policy(config) if config.init_policy else None
    typed, seeds, keys = config.model_fields_set, Seeds(config.seed), InfoKeys(probe)
    config = with_network(with_breeder_defaults(config, {}), start)
    tasks = open_tasks(config, start, seen_as)
    task = tasks[TRAIN]

    config = config.replace(network=resolve_network(config, task))
    given = given_settings(config)
    config = with_task_defaults(config, task, given, typed)
    if start:
        config = _inherit_shape(config, start, "hidden" in given)
    require_something_to_train(config)
    breeder = make_breeding(config).breeder
    first = _first_actor(config, task, start, breeder.linear, seeds) if start else None
    network = first.network if first else make_network(config, task)
    require_acting_device(config, network)
    require_room(config, network.layout.size)

    # The probes measure the price of a frame, from which the other defaults follow.
    config = config.replace(
        kernel=resolve_kernel(config, network), **probed_settings(config, tasks, keys.probe)
    )
    config, usual_updates = with_preset_price(config, given), config.updates_per_frame
    for_slow_frames = defaults_for_slow_frames(config, given)
    config = config.replace(**for_slow_frames)
    if "hidden" in for_slow_frames:
        network = make_network(config, task)
    config = with_price_defaults(config, task, network, given, isinstance(breeder, Genetic))
    tasks = {name: each.with_settings(config) for name, each in tasks.items()}
    return _make_engine(config, tasks, network, first, keys, usual_updates)


def _make_engine(
    config: Config,
    tasks: dict[str, Task],
    network: Network,
    first: Actor | None,
    keys: InfoKeys,
    usual_updates: float,
) -> Engine:
    """Each part enters in `resolved` the settings that it spells out."""
    seeds, wrapper_config = Seeds(config.seed), tasks[TRAIN].source.wrapper_config
    resolved: dict[str, Any] = {
        "action_mask": wrapper_config.action_mask,
        "frame_stack": wrapper_config.frame_stack,
    }
    rule, breeding = _rule(config, resolved), make_breeding(config)
    demonstrations, tasks = _demonstrations(config, tasks, network)
    task = tasks[TRAIN]
    portfolio = make_portfolio(config, task, network, seeds, first, resolved) if config.learners else None
    if portfolio:
        resolved["updates_per_frame"] = affordable_updates(config, usual_updates, portfolio.update_cost())
    scoring, rollout_rules, chooser = _criteria(config, tasks, keys, portfolio)
    behaviour, tasks[TRAIN] = make_behaviour(config, breeding, task, resolved)
    lineages = make_lineages(config, breeding, behaviour, task, network, seeds, first, scoring, resolved)
    normaliser = Normaliser(
        task.observations.continuous() & config.normalize_observations,
        first.scaling if first else None,
        task.observations.pictures,
        task.normaliser_rows,
    )
    episodes, info = (config.validation_episodes, config.test_episodes), provenance(config, tasks)
    return Engine(
        config.replace(**resolved),
        tasks,
        seeds,
        normaliser,
        lineages,
        portfolio,
        rule,
        Evaluator(tasks, seeds, *episodes, info, factory_of(network), first, chooser),
        EvaluationSchedule(
            config.eval_every, config.frame_cost, config.evaluation_share, config.brief_evaluations
        ),
        FrameBudget(config.frames, plays_ahead=task.plays_in_c or bool(task.lanes)),
        BestAction(task),
        scoring,
        rollout_rules,
        demonstrations,
    )


def _demonstrations(
    config: Config, tasks: dict[str, Task], network: Network
) -> tuple[Demonstrations, dict[str, Task]]:
    if not config.demonstrations:
        return Demonstrations(), tasks
    from erl.hybrid.build.demonstrations import make_demonstrations

    return make_demonstrations(config, tasks, network)


def _criteria(
    config: Config, tasks: dict[str, Task], keys: InfoKeys, portfolio: Portfolio | None
) -> tuple[Scoring, RolloutRules, Chooser]:
    """The parts that judge episodes, learners and candidates."""
    if not config.constraint:
        return Scoring(), _rollout_rules(config, portfolio), Chooser()
    if config.short_rollouts:
        raise InputError("A --constraint is measured on whole rollouts. Leave out --short-rollouts.")
    from erl.hybrid.build.constrained_parts import constrained_parts

    return constrained_parts(config, tasks, keys, portfolio)


def _rollout_rules(config: Config, portfolio: Portfolio | None) -> RolloutRules:
    if not (config.short_rollouts and portfolio):
        return RolloutRules()
    from erl.hybrid.short_rollouts import ShortRollouts

    return ShortRollouts(config.short_rollouts, max(each.settings.gamma for each in portfolio.learners))


def _rule(config: Config, resolved: dict[str, Any]) -> ProgressRule | None:
    """None for fixed shares. Without learners there is nothing to share out."""
    rule: ProgressRule | None = build(
        "split", config.split, {"adaptive": ProgressRule, "fixed": lambda: None}, resolved
    )
    if rule is None and config.allocator == "progress":
        raise InputError(
            "The allocator progress needs --split adaptive. With fixed shares, use ucb or uniform."
        )
    return rule if config.learners else None


def _inherit_shape(config: Config, start: Policy, hidden_was_given: bool) -> Config:
    hidden = parts_of(start)[0].network.describe().get("hidden")
    if hidden is None:
        raise InputError(
            f"{config.init_policy} is a table, which cannot seed networks. Start from a network policy."
        )
    if not hidden:
        return config
    if hidden_was_given and tuple(hidden) != config.hidden:
        raise InputError(
            f"{config.init_policy} has the hidden layers {hidden}. Set --hidden to those, or leave it out."
        )
    return config.replace(hidden=hidden)


def _first_actor(config: Config, task: Task, start: Policy, breeds_linear: bool, seeds: Seeds) -> Actor:
    """The initial policy as the run holds it."""
    first = fitted(start, task)[0]
    is_linear = isinstance(first.network, Mlp) and not first.network.hidden
    return _widened(first, config, seeds) if is_linear and (config.learners or not breeds_linear) else first


def _widened(linear: Actor, config: Config, seeds: Seeds) -> Actor:
    """A linear policy in the run's own network."""
    assert isinstance(linear.network, Mlp)
    network, needed = replace(linear.network, hidden=config.hidden), 2 * linear.network.head.outputs
    if min(config.hidden) < needed:
        raise InputError(
            f"{config.init_policy} is a linear policy, which needs hidden layers of {needed} or more to hold "
            "it. Raise --hidden."
        )
    return Actor(network, network.from_linear_policy(linear.weights, seeds.rng("widening")), linear.scaling)

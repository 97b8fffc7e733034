"""From a config to an engine. Whatever can be wrong with a config is found here, before any step."""

from dataclasses import replace
from typing import Any

from erl.champion.schedule import EvaluationSchedule
from erl.envs.spaces import ObservationCodec
from erl.errors import InputError
from erl.evolution.breeders import make_breeding, with_breeder_defaults
from erl.hybrid.best_action import BestAction
from erl.hybrid.build.behaviour import make_behaviour
from erl.hybrid.build.checks import build, require_room
from erl.hybrid.build.constraints import VALIDATION_EPISODES, InfoKeys, make_scoring
from erl.hybrid.build.defaults import defaults_for, lane_defaults, module_frame_cost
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
    defaults_for_price,
    defaults_for_slow_frames,
    with_preset_price,
)
from erl.hybrid.build.tasks import open_tasks, provenance
from erl.hybrid.build.teams import within_time_limit
from erl.hybrid.engine import Engine
from erl.hybrid.evaluator import Evaluator
from erl.hybrid.progress import ProgressRule
from erl.policies.kinds import factory_of
from erl.policies.policy import Policy, fitted, parts_of
from erl.probes.settings import ProbeFunction, probe_and_log, probed_settings
from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import TEST, TRAIN
from erl.seeds import Seeds
from erl.settings.config import AUTO, Config
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.strategies.genetic import Genetic


def assemble(
    config: Config, probe: ProbeFunction = probe_and_log, seen_as: ObservationCodec | None = None
) -> Engine:
    """A new engine. Its `config` has every default resolved and spelt out, so it reruns the run.

    `seen_as` takes the place of the codec that the observations would get.
    """
    start = initial_policy(config) if config.init_policy else None
    typed = config.model_fields_set
    config = with_network(with_breeder_defaults(config, {}), start)
    tasks = open_tasks(config, start, seen_as)
    task = tasks[TRAIN]
    config = config.replace(network=resolve_network(config, task))
    given = config.model_fields_set - ({"learners"} if config.learners == (AUTO,) else set())
    config = config.replace(
        **{name: value for name, value in defaults_for(task, config).items() if name not in given}
    )
    if task.lanes:
        config = config.replace(**lane_defaults(task, config, typed))
    if config.constraint and "validation_episodes" not in given and not task.is_one_decision:
        config = config.replace(validation_episodes=VALIDATION_EPISODES)
    wants_full_tests = config.eval_every != AUTO or "test_episodes" in given or config.stop_at is not None
    if wants_full_tests and "brief_evaluations" not in given:
        config = config.replace(brief_evaluations=False)
    if start:
        config = _inherit_shape(config, start, "hidden" in given)
    if not config.population and not config.learners:
        raise InputError(
            "With --population 0 and --learners none, nothing would train. Keep at least one of them."
        )
    if config.data_parallel > 1 and not config.learners:
        raise InputError(
            "--data-parallel splits the learners' batches, and this run has no learners. To play episodes in "
            "several processes, use --workers."
        )

    wrapper_config = task.source.wrapper_config
    resolved: dict[str, Any] = {
        "action_mask": wrapper_config.action_mask,
        "frame_stack": wrapper_config.frame_stack,
    }
    seeds = Seeds(config.seed)
    breeder = make_breeding(config).breeder
    first = fitted(start, task)[0] if start else None
    if first and isinstance(first.network, Mlp) and not first.network.hidden:
        first = first if breeder.linear and not config.learners else _widened(first, config, seeds)
    network = first.network if first else make_network(config, task)
    require_acting_device(config, network)
    require_room(config, network.layout.size)
    keys = InfoKeys(probe)
    config = config.replace(
        kernel=resolve_kernel(config, network), **probed_settings(config, tasks, keys.probe)
    )
    config, usual_updates = with_preset_price(config, given), config.updates_per_frame
    config = config.replace(**(for_slow_frames := defaults_for_slow_frames(config, given)))
    if "hidden" in for_slow_frames:
        network = make_network(config, task)
    constraints = make_scoring(
        config, {name: each.with_settings(config) for name, each in tasks.items()}, keys
    )
    config = config.replace(**defaults_for_price(config, task, given, isinstance(breeder, Genetic)))
    if task.agents and "learners" not in given:
        config = config.replace(learners=within_time_limit(config.learners, task))
    if factory_of(network) and "frame_cost" not in given:
        config = config.replace(frame_cost=max(config.frame_cost, module_frame_cost(network)))
    rule, breeding = _rule(config, resolved), make_breeding(config)
    tasks = {name: each.with_settings(config) for name, each in tasks.items()}
    demonstrations = None
    if config.demonstrations:
        from erl.hybrid.build.demonstrations import make_demonstrations

        demonstrations, tasks = make_demonstrations(config, tasks, network)
    task = tasks[TRAIN]
    portfolio = make_portfolio(config, task, network, seeds, first, resolved) if config.learners else None
    if portfolio:
        resolved["updates_per_frame"] = affordable_updates(config, usual_updates, portfolio.update_cost())
    behaviour, tasks[TRAIN] = make_behaviour(config, breeding, task, resolved)
    lineages = make_lineages(config, breeding, behaviour, task, network, seeds, first, resolved)
    normaliser = Normaliser(
        task.observations.continuous() & config.normalize_observations,
        first.scaling if first else None,
        task.observations.pictures,
        task.normaliser_rows,
    )
    evaluator = Evaluator(
        tasks,
        seeds,
        config.validation_episodes,
        config.test_episodes,
        provenance(config, tasks),
        factory_of(network),
    )
    evaluator.incumbent = first
    if constraints:
        from erl.champion.constrained_race import ConstrainedRace

        evaluator.constrained = ConstrainedRace(
            constraints.constraints, config.validation_episodes, config.frame_cost, TEST in tasks
        )
    return Engine(
        config.replace(**resolved),
        tasks,
        seeds,
        normaliser,
        lineages,
        portfolio,
        rule,
        evaluator,
        EvaluationSchedule(
            config.eval_every, config.frame_cost, config.evaluation_share, config.brief_evaluations
        ),
        FrameBudget(config.frames, plays_ahead=task.plays_in_c or bool(task.lanes)),
        BestAction(task),
        constraints,
        demonstrations,
    )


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

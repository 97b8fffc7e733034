"""From a config to an engine. Whatever can be wrong with a config is found here, before any step."""

from typing import Any

from erl.assembly.checks import build
from erl.assembly.defaults import defaults_for
from erl.assembly.population import make_population
from erl.assembly.portfolio import make_portfolio
from erl.assembly.tasks import open_tasks, provenance
from erl.champion.best_action import BestAction
from erl.champion.evaluator import Evaluator
from erl.champion.schedule import Schedule
from erl.errors import InputError, require_extra
from erl.loops.hybrid import Engine
from erl.loops.split import SPLITS
from erl.policies.kinds import policy_network
from erl.policies.policy import Policy, fitted, load_policy, parts_of
from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import TRAIN
from erl.seeds import Seeds
from erl.settings.config import AUTO, Config
from populations.networks.normaliser import Normaliser


def assemble(config: Config) -> Engine:
    """A new engine. Its `config` has every default settled and spelt out, so it reruns the run."""
    if config.tensorboard:
        require_extra("tensorboard", "--tensorboard", "tensorboard")
    start = load_policy(config.init_policy) if config.init_policy else None
    tasks = open_tasks(config, start)
    task = tasks[TRAIN]
    given = config.model_fields_set - ({"learners"} if config.learners == (AUTO,) else set())
    config = config.replace(
        **{name: value for name, value in defaults_for(task).items() if name not in given}
    )
    if start:
        config = _inherit_shape(config, start, "hidden" in given)
    if not config.population and not config.learners:
        raise InputError(
            "With --population 0 and --learners none, nothing would train. Keep at least one of them."
        )

    settled: dict[str, Any] = {}
    seeds = Seeds(config.seed)
    first = fitted(start, task)[0] if start else None
    network = first.network if first else policy_network(task.observations, task.actions.head, config.hidden)
    portfolio = make_portfolio(config, task, network, seeds, first, settled) if config.learners else None
    population, wants_context = make_population(config, task, network, seeds, first, settled)
    split = build("split", config.split, SPLITS, settled)
    normaliser = Normaliser(
        task.observations.continuous() & config.normalize_observations,
        first.scaling if first else None,
    )
    evaluator = Evaluator(
        tasks, seeds, config.validation_episodes, config.test_episodes, provenance(config, tasks)
    )
    evaluator.incumbent = first
    return Engine(
        config.replace(**settled),
        tasks,
        seeds,
        normaliser,
        population,
        portfolio,
        split,
        evaluator,
        Schedule(config.eval_every, config.frame_cost),
        FrameBudget(config.frames),
        BestAction(task),
        wants_context,
    )


def _inherit_shape(config: Config, start: Policy, hidden_was_given: bool) -> Config:
    hidden = parts_of(start)[0].network.describe().get("hidden")
    if hidden is None:
        raise InputError(
            f"{config.init_policy} is a table, which cannot seed networks. Start from a network policy."
        )
    if hidden_was_given and tuple(hidden) != config.hidden:
        raise InputError(
            f"{config.init_policy} has the hidden layers {hidden}. Set --hidden to those, or leave it out."
        )
    return config.replace(hidden=hidden)

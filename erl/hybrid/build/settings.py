"""The order in which a run's open settings are filled in: from its task, and then from its price."""

from collections.abc import Collection

from erl.envs.task import Task
from erl.errors import InputError
from erl.hybrid.build.defaults import defaults_for, lane_defaults, module_frame_cost
from erl.hybrid.build.discounts import within_time_limit
from erl.hybrid.build.pricing import defaults_for_price
from erl.policies.kinds import factory_of
from erl.settings.config import AUTO, Config
from erl.settings.constraints import VALIDATION_EPISODES
from populations.networks.protocol import Network


def given_settings(config: Config) -> set[str]:
    """Those that no default may replace."""
    return config.model_fields_set - ({"learners"} if config.learners == (AUTO,) else set())


def with_task_defaults(config: Config, task: Task, given: Collection[str], typed: set[str]) -> Config:
    """`typed` are the settings that the user or a preset named. `given` also has those of the breeder."""
    defaults = defaults_for(task, config)
    config = config.replace(**{name: value for name, value in defaults.items() if name not in given})
    if task.lanes:
        config = config.replace(**lane_defaults(task, config, typed))
    if config.constraint and "validation_episodes" not in given and not task.is_one_decision:
        config = config.replace(validation_episodes=VALIDATION_EPISODES)
    wants_full_tests = config.eval_every != AUTO or "test_episodes" in given or config.stop_at is not None
    if wants_full_tests and "brief_evaluations" not in given:
        config = config.replace(brief_evaluations=False)
    return config


def require_something_to_train(config: Config) -> None:
    if not config.population and not config.learners:
        raise InputError(
            "With --population 0 and --learners none, nothing would train. Keep at least one of them."
        )
    if config.data_parallel > 1 and not config.learners:
        raise InputError(
            "--data-parallel splits the learners' batches, and this run has no learners. To play episodes in "
            "several processes, use --workers."
        )


def with_price_defaults(
    config: Config, task: Task, network: Network, given: Collection[str], is_genetic: bool
) -> Config:
    config = config.replace(**defaults_for_price(config, task, given, is_genetic))
    if "learners" not in given:
        config = within_time_limit(config, task)
    if factory_of(network) and "frame_cost" not in given:
        config = config.replace(frame_cost=max(config.frame_cost, module_frame_cost(network)))
    return config

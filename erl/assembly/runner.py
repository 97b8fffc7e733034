"""Which runner a config asks for."""

from collections.abc import Mapping

from erl.envs.task import Task
from erl.rollout.child import usable_cores
from erl.rollout.jobs import Runner
from erl.rollout.lockstep import LocalRunner
from erl.rollout.pool import ProcessRunner
from erl.settings.config import AUTO, Config


def automatic_workers(config: Config) -> int:
    """One per core, as long as each can have about two episodes at a time."""
    # A Python callable may hold state that a copy in another process would lose.
    if usable_cores() == 1 or callable(config.env) or callable(config.test_env):
        return 0
    return min(usable_cores(), max(1, _episodes_at_once(config) // 2))


def _episodes_at_once(config: Config) -> int:
    return config.population * config.fitness_episodes + (config.rollouts if config.learners else 0)


def open_runner(config: Config, tasks: Mapping[str, Task]) -> Runner:
    if config.ray:
        from erl.cluster.ray_runner import RayRunner

        return RayRunner(
            tasks,
            config.ray,
            slots=None if config.workers in (AUTO, 0) else int(config.workers),
            most_useful=max(_episodes_at_once(config), config.test_episodes),
            episode_timeout=config.episode_timeout,
            patience=config.ray_wait,
        )
    workers = automatic_workers(config) if config.workers == AUTO else config.workers
    return ProcessRunner(tasks, workers, config.episode_timeout) if workers else LocalRunner(tasks)

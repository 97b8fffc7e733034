"""Choosing and starting the runner that a config asks for."""

import gc
import logging
from collections.abc import Mapping
from functools import partial

from erl.envs.play_modes import PERSISTENT_MODES, SINGLE_PROCESS_MODES
from erl.envs.task import Task
from erl.errors import InputError
from erl.rollout.child import usable_cores
from erl.rollout.jobs import Runner
from erl.rollout.local import LocalRunner
from erl.rollout.pool import ProcessRunner
from erl.settings.config import AUTO, Config

_log = logging.getLogger("erl")


def automatic_workers(config: Config) -> int:
    """One per core, as long as each can have about two episodes at a time."""
    # A Python callable may hold state that a copy in another process would lose.
    holds_objects = any(map(callable, (config.env, config.test_env, config.demonstrations, *config.wrapper)))
    if usable_cores() == 1 or holds_objects or config.play in PERSISTENT_MODES:
        return 0
    return min(usable_cores(), max(1, _episodes_at_once(config) // 2))


def _episodes_at_once(config: Config) -> int:
    return config.population * config.fitness_episodes + (config.rollouts if config.learners else 0)


def single_process_runner(tasks: Mapping[str, Task], timeout: float) -> Runner:
    """A runner that plays everything in one process, normally this one.

    Some simulators start only once per process, and reading the spaces has used that start. They get one
    worker.
    """
    if any(task.lanes for task in tasks.values()):
        from erl.rollout.vector_runner import VectorRunner

        return VectorRunner(tasks)
    for task in tasks.values():
        if task.play in ("single", "plain"):
            gc.collect()
            try:
                task.source.make().close()
            except Exception:
                return ProcessRunner(tasks, 1, timeout)
    return LocalRunner(tasks)


def open_runner(config: Config, tasks: Mapping[str, Task]) -> Runner:
    if any(task.lanes for task in tasks.values()):
        if config.ray or config.workers not in (AUTO, 0):
            _log.warning("A vector environment plays all episodes in this process, so no workers are used.")
        return single_process_runner(tasks, config.episode_timeout)
    if config.play in SINGLE_PROCESS_MODES:
        if config.ray or config.workers not in (AUTO, 0):
            _log.warning("With --play %s, one process plays all episodes, so no more are used.", config.play)
        return single_process_runner(tasks, config.episode_timeout)
    if config.ray:
        from erl.rollout.cluster.ray_runner import RayRunner

        return RayRunner(
            tasks,
            config.ray,
            slots=None if config.workers in (AUTO, 0) else int(config.workers),
            most_useful=max(_episodes_at_once(config), config.test_episodes),
            episode_timeout=config.episode_timeout,
            patience=config.ray_wait,
        )
    if config.workers != 0 and any(task.plays_in_c for task in tasks.values()):
        from erl.rollout.native.runner import open_native_runner

        # Even on one core a worker costs little, and keeps a crash of the user's C away from the run.
        count = max(automatic_workers(config), 1) if config.workers == AUTO else int(config.workers)
        open_other = partial(_process_runner, config, tasks)
        return open_native_runner(tasks, count, config.episode_timeout, open_other)
    return _process_runner(config, tasks)


def _process_runner(config: Config, tasks: Mapping[str, Task]) -> Runner:
    workers = automatic_workers(config) if config.workers == AUTO else config.workers
    # This process replaces one worker, which saves that worker's start-up and its messages.
    caller_plays = (
        workers > 1
        and config.workers == AUTO
        and all(each.is_standard and not each.slow for each in tasks.values())
    )
    try:
        if not workers:
            return LocalRunner(tasks)
        return ProcessRunner(tasks, workers - caller_plays, config.episode_timeout, caller_plays)
    except InputError:
        if config.workers != AUTO:
            raise
        return LocalRunner(tasks)  # its keywords hold an object that cannot be pickled

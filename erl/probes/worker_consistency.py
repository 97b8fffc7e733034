"""Checking that workers play the same environment as this process.

A script may have patched a module at run time. A worker imports that module anew, and does not see the
change.
"""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, closing

import numpy as np

from erl.envs import probe_steps
from erl.envs.play_modes import SINGLE_PROCESS_MODES
from erl.envs.task import Task
from erl.errors import RunError
from erl.plugins.user_code import is_command_line
from erl.policies.kinds import policy_network
from erl.rollout.jobs import Episode, Job, Runner, by_agent
from erl.rollout.local import LocalRunner
from erl.rollout.runners import open_runner
from erl.settings.config import Config
from populations.networks.acting import Actor, Exploration
from populations.networks.normaliser import Normaliser

INCONSISTENT_WORKERS_WARNING = (
    "In another process the environment behaves differently than in this script, which must have changed a "
    "module. So everything plays in this process. To use others, pass such values through env_kwargs."
)
_SEEDS, _STEPS = (1, 2, 4, 5, 7, 8), 30
_log = logging.getLogger("erl")


def open_consistent_runner(config: Config, tasks: Mapping[str, Task]) -> Runner:
    """The runner that the config asks for, or a local one if its workers would play another environment."""
    runner = open_runner(config, tasks)
    if (
        isinstance(runner, LocalRunner)
        or config.play in SINGLE_PROCESS_MODES
        or not workers_may_differ(tasks)
    ):
        return runner
    with ExitStack() as unless_kept:
        unless_kept.callback(runner.close)
        if workers_are_consistent(runner, tasks):
            unless_kept.pop_all()
            return runner
    _log.warning(INCONSISTENT_WORKERS_WARNING)
    return LocalRunner(tasks)


def workers_may_differ(tasks: Mapping[str, Task]) -> bool:
    return not is_command_line() and not all(task.is_standard or task.is_native for task in tasks.values())


def workers_are_consistent(runner: Runner, tasks: Mapping[str, Task]) -> bool:
    """Also True if there is no telling, because the environment fails here too or does not repeat."""
    jobs = [job for name, task in tasks.items() if not task.is_standard for job in _trial_jobs(name, task)]
    try:
        own, again = _play_locally(tasks, jobs), _play_locally(tasks, jobs)
    except RunError:
        return True
    if not _same(own, again):
        return True
    try:
        return _same(own, _play(runner, jobs))
    except RunError:
        return False


def _play_locally(tasks: Mapping[str, Task], jobs: list[Job]) -> list[Episode]:
    with closing(LocalRunner(tasks)) as runner:
        return _play(runner, jobs)


def _play(runner: Runner, jobs: list[Job]) -> list[Episode]:
    episodes = runner.start(jobs)()
    probe_steps.count("workers", sum(episode.length for episode in episodes))
    return episodes


def random_actor(task: Task) -> Actor:
    network = policy_network(task.observations, task.actions.head, (1,))
    weights, scaling = (
        np.zeros(network.layout.size, np.float32),
        Normaliser(task.observations.continuous()).scaling,
    )
    return Actor(network, weights, scaling, Exploration(action_noise=1.0))


def _trial_jobs(name: str, task: Task) -> list[Job]:
    actor = random_actor(task)
    seeds, steps = (_SEEDS[:1], 3) if task.slow else (_SEEDS, _STEPS)
    return [
        Job("random actions", actor, seed, min(steps, task.step_cap), name, seed, record=True)
        for seed in seeds
    ]


def _same(first: list[Episode], second: list[Episode]) -> bool:
    """With a tolerance, because another kind of processor may round differently."""
    if len(first := by_agent(first)) != len(second := by_agent(second)):
        return False
    for one, other in zip(first, second, strict=True):
        if one.length != other.length:
            return False
        if one.steps and other.steps:
            own, theirs = (np.append(each.observations, each.rewards) for each in (one.steps, other.steps))
            if own.shape != theirs.shape or not np.allclose(own, theirs, rtol=1e-4, atol=1e-6):
                return False
    return True

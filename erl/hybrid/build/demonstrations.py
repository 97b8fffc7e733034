"""From `--demonstrations` to a task's controller or a file's episodes, checked before any step."""

import logging

from erl.demonstrations.controllers import with_controller
from erl.demonstrations.sources import demonstrating_policy, kind_of, path_of, spec_of
from erl.envs.task import Task
from erl.errors import InputError
from erl.hybrid.given_demonstrations import GivenDemonstrations
from erl.policies.kinds import factory_of
from erl.policies.policy import Policy, parts_of
from erl.rollout.jobs import TEST, TRAIN
from erl.settings.config import Config
from populations.networks.acting import Actor
from populations.networks.protocol import Network

_MOST_EPISODES = 100_000
_log = logging.getLogger("erl")


def make_demonstrations(
    config: Config, tasks: dict[str, Task], network: Network
) -> tuple[GivenDemonstrations, dict[str, Task]]:
    """Also returns the tasks, of which those for training and testing have any controller."""
    source = config.demonstrations
    spec, path = spec_of(source), path_of(source)
    if path and kind_of(path) != "policy":
        from erl.demonstrations.files import read_episodes

        recorded = read_episodes(path, spec.options, tasks[TRAIN])
        if recorded[0].rewards is None:
            _log.warning("%s has no rewards, so it is only cloned. If it has, add ,reward=NAME.", path)
        elif config.constraint:
            _log.warning("A file has none of the costs that --constraint needs, so %s is only cloned.", path)
        return GivenDemonstrations(network, recorded), tasks

    options = dict(spec.options)
    episodes = options.pop("episodes", 1 if tasks[TRAIN].is_one_decision else None)
    if options:
        raise InputError(f"A controller has no option {min(options)!r}. Its only option is episodes.")
    if episodes is not None and not (type(episodes) is int and 1 <= episodes <= _MOST_EPISODES):
        raise InputError(f"A controller plays from 1 to {_MOST_EPISODES:,} episodes, not {episodes!r}.")
    controller = demonstrating_policy(path) if path else spec.name or source
    controlled = {name: with_controller(tasks[name], controller) for name in (TRAIN, TEST) if name in tasks}
    policy = _as_candidate(controller, tasks[TRAIN]) if isinstance(controller, Policy) else None
    return GivenDemonstrations(network, episodes=episodes, policy=policy), tasks | controlled


def _as_candidate(policy: Policy, task: Task) -> Actor | None:
    """The run can save a policy as its own if that reads the same spaces, and names no code."""
    actor, observations, actions = parts_of(policy)
    is_same = (
        observations.leaves == task.observations.leaves and actions.description == task.actions.description
    )
    return actor if is_same and not factory_of(actor.network) else None

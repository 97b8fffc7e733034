"""The environments of a run: training, test and transfer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from erl.envs.task import Task, open_task
from erl.errors import InputError
from erl.policies.policy import Policy, fitted
from erl.rollout.jobs import TEST, TRAIN
from erl.settings.config import Config
from erl.settings.specs import parse_spec
from erl.settings.stored import storable_keywords
from erl.user_code import reference_to


def open_tasks(config: Config, start: Policy | None) -> dict[str, Task]:
    def opened(target: Any, kwargs: dict[str, Any]) -> Task:
        return open_task(
            target,
            kwargs,
            max_episode_steps=config.max_episode_steps,
            frame_skip=config.frame_skip,
            reuse=config.reuse_envs,
            track_info=config.track_info,
        )

    train = opened(config.env, config.env_kwargs)
    if start:
        # The policy fixes the order of the observation's parts; the new task keeps its own action bounds.
        train = replace(fitted(start, train)[1], actions=train.actions)
    others = {}
    if config.test_env or config.test_env_kwargs:
        inherited = {} if config.test_env else config.env_kwargs
        others[TEST] = opened(config.test_env or config.env, inherited | config.test_env_kwargs)
        if others[TEST].observations.resized_from(train.observations):
            raise InputError(
                "The test environment has another graph than the training one. Use --transfer-env."
            )
    for text in config.transfer_env:
        spec = parse_spec(text)
        others[text] = opened(spec.name, spec.options)
    return {TRAIN: train} | {
        name: task.as_seen_by(train.observations, train.actions) for name, task in others.items()
    }


def provenance(config: Config, tasks: Mapping[str, Task]) -> dict[str, Any]:
    """What `evaluate` needs to play a saved policy as its test did."""
    source = tasks.get(TEST, tasks[TRAIN]).source
    kwargs, storable = storable_keywords(source.kwargs)
    return {
        "env": reference_to(source.target) if storable else f"<{source.name}>",
        "env_kwargs": kwargs,
        "max_episode_steps": config.max_episode_steps,
        "frame_skip": config.frame_skip,
        "track_info": list(config.track_info),
    }

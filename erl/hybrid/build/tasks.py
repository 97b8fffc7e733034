"""The environments of a run: training, test and transfer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from erl.envs.spaces import ObservationCodec
from erl.envs.task import DEFAULT_STEP_CAP, Task, open_task
from erl.envs.wrappers import WrapperConfig
from erl.errors import InputError
from erl.hybrid.build.constraints import with_constraints
from erl.hybrid.build.networks import as_seen_by_network
from erl.plugins.user_code import reference_to
from erl.policies.policy import Policy, fitted, wrapper_config_of
from erl.rollout.jobs import TEST, TRAIN
from erl.settings.config import Config
from erl.settings.keywords import storable_keywords
from erl.settings.secrets import hidden
from erl.settings.specs import parse_spec


def open_tasks(
    config: Config, start: Policy | None, seen_as: ObservationCodec | None = None
) -> dict[str, Task]:
    wrapper_config = WrapperConfig(
        config.wrapper,
        config.frame_skip,
        config.frame_stack,
        config.action_mask,
        lift_limits=True,
        raw_units=True,
    )
    if start:
        inherited = {"frame_stack", "action_mask"} - config.model_fields_set
        wrapper_config = replace(
            wrapper_config, **{name: getattr(wrapper_config_of(start), name) for name in inherited}
        )

    def opened(target: Any, kwargs: dict[str, Any]) -> Task:
        task = open_task(
            target,
            kwargs,
            wrapper_config,
            max_episode_steps=config.max_episode_steps,
            track_info=config.track_info,
        )
        return with_constraints(task, config.constraint)

    train = opened(config.env, config.env_kwargs)
    wrapper_config = replace(wrapper_config, action_mask=train.source.wrapper_config.action_mask)
    if start:
        # The policy fixes the order of the observation's parts; the new task keeps its own action bounds.
        train = replace(
            seen := fitted(start, train)[1], actions=(seen if seen.actions.head.grid else train).actions
        )
    else:
        train = as_seen_by_network(train, config)
    if seen_as:
        train = train.as_seen_by(seen_as, train.actions)
    others = {}
    if config.test_env or config.test_env_kwargs:
        keywords = ({} if config.test_env else config.env_kwargs) | config.test_env_kwargs
        others[TEST] = opened(config.test_env or config.env, keywords)
        if others[TEST].observations.resized_from(train.observations):
            raise InputError(
                "The test environment has another graph than the training one. Use --transfer-env."
            )
    # A transfer task's name appears in the logs.
    for name, text in zip(hidden("transfer_env", config.transfer_env), config.transfer_env, strict=True):
        spec = parse_spec(text)
        others[name] = opened(spec.name, spec.options)
    return {TRAIN: train} | {
        name: task.as_seen_by(train.observations, train.actions) for name, task in others.items()
    }


def provenance(config: Config, tasks: Mapping[str, Task]) -> dict[str, Any]:
    """What `evaluate` needs to play a saved policy as its test did. What a plain task lacks is left out."""
    task = tasks.get(TEST, tasks[TRAIN])
    source, wrapper_config = task.source, task.source.wrapper_config
    kwargs, storable = storable_keywords(source.kwargs)
    record = {
        "env": reference_to(source.target) if storable else f"<{source.name}>",
        "env_kwargs": kwargs,
        "max_episode_steps": task.step_cap
        if task.cap_is_guessed and task.step_cap != DEFAULT_STEP_CAP
        else config.max_episode_steps,
        "frame_skip": config.frame_skip,
        "track_info": list(config.track_info),
    }
    if config.constraint:
        record["constraint"] = list(config.constraint)
    wrapper_config = replace(
        wrapper_config,
        wrappers=tuple(map(reference_to, wrapper_config.wrappers)),
        raw_units=wrapper_config.raw_units or tasks[TRAIN].source.wrapper_config.raw_units,
    )
    record |= {
        name: value for name, value in vars(wrapper_config).items() if value != getattr(WrapperConfig(), name)
    }
    if task.is_standard and task.play == "together":
        return record
    return record | {"play": task.play} | ({"reuse_envs": True} if config.reuse_envs else {})

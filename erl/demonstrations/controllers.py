"""Giving a task the user's controller, or a saved policy that plays as one."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from erl.envs.task import Task
from erl.errors import InputError
from erl.plugins.user_code import file_of, load_object
from erl.policies.policy import Policy, fitted, wrapper_config_of
from erl.rollout.controller import require_controller


def with_controller(task: Task, controller: Any) -> Task:
    """`controller` is a reference such as my.py:act, the object itself, or a `Policy`."""
    found = load_object(controller) if isinstance(controller, str) else controller
    if isinstance(policy := getattr(found, "__self__", found), Policy):
        return replace(task, controller=PolicyController(policy, task))
    require_controller(found, controller)
    if isinstance(controller, str) and (file := file_of(controller)):
        # Workers then get the file as it is now, so that an edit does not reach a run that is under way.
        modules = {file: load_object(f"{file}:__name__")} | task.source.modules
        task = replace(task, source=replace(task.source, modules=modules))
    return replace(task, controller=controller)


class PolicyController:
    """It stacks its own frames, so the run need not stack as the policy's own run did."""

    def __init__(self, policy: Policy, task: Task) -> None:
        own, run = wrapper_config_of(policy), task.source.wrapper_config
        if own.frame_skip != run.frame_skip:
            raise InputError(
                f"The demonstrating policy holds each action for {own.frame_skip} steps. Give the run "
                f"--frame-skip {own.frame_skip} too."
            )
        if (own.frame_stack, own.action_mask) == (run.frame_stack, run.action_mask):
            fitted(policy, task)
        self._policy, self._frames = policy, deque[Any](maxlen=own.frame_stack)
        self._stack = own.frame_stack

    def reset(self) -> None:
        self._policy.reset()
        self._frames.clear()

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        if self._stack > 1:
            self._frames.extend([_stacked([observation])] * (1 if self._frames else self._stack))
            observation = _stacked(list(self._frames), np.concatenate)
        return self._policy.act(observation, action_mask)


def _stacked(frames: list[Any], join: Any = np.stack) -> Any:
    if isinstance(first := frames[0], dict):
        return {key: _stacked([each[key] for each in frames], join) for key in first}
    if isinstance(first, tuple):
        return tuple(_stacked(list(parts), join) for parts in zip(*frames, strict=True))
    return join(frames)

"""Goal environments, in Gymnasium-Robotics' convention, as hindsight relabelling needs them."""

import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from erl.envs.task import Task
from erl.envs.wrappers import Env
from erl.errors import InputError, RunError
from portfolio.replay.hindsight import GoalFunction, Goals

_NEEDS = (
    "Hindsight needs a Dict observation with achieved_goal and desired_goal from one space, and a "
    "method compute_reward(achieved_goal, desired_goal, info) that takes batches"
)


def goals_of(task: Task, reward_scale: float) -> Goals:
    """The task's goals. They keep one instance of the environment, which is reset once and never stepped."""
    name, codec = task.source.name, task.observations
    if task.lanes:
        raise InputError(
            f"{name} is a vector environment, for which hindsight cannot compute rewards. Give a single "
            "environment, or leave hindsight_share out."
        )
    if task.agents:
        raise InputError(f"{name} has several agents, and hindsight needs one. Leave hindsight_share out.")
    places = {tuple(leaf["path"]): place for place, leaf in enumerate(codec.leaves)}
    achieved, desired = places.get(("achieved_goal",)), places.get(("desired_goal",))
    if achieved is None or desired is None:
        raise InputError(f"{_NEEDS}. {name} has no such entries. Leave hindsight_share out.")
    leaf = codec.leaves[achieved]
    if leaf | {"path": None} != codec.leaves[desired] | {"path": None}:
        raise InputError(f"{_NEEDS}. In {name} their spaces differ. Give them the same one.")
    if task.source.wrapper_config.frame_skip * task.source.wrapper_config.frame_stack > 1:
        raise InputError(
            "Hindsight cannot recompute skipped frames' rewards, or stacked ones'. Leave --frame-skip and "
            "--frame-stack out."
        )
    env = task.source.make()
    if not env.has_wrapper_attr("compute_reward"):
        env.close()
        raise InputError(f"{_NEEDS}. {name} has no such method. Add it, or leave hindsight_share out.")

    reward = _goal_function(env, name, "compute_reward", leaf)
    ends = (
        _goal_function(env, name, "compute_terminated", leaf)
        if env.has_wrapper_attr("compute_terminated")
        else None
    )
    goals = Goals(
        codec.slices[achieved],
        codec.slices[desired],
        lambda reached, wanted: reward(reached, wanted) * reward_scale,
        (lambda reached, wanted: ends(reached, wanted) != 0) if ends else None,
    )
    close = weakref.finalize(reward, env.close)
    observations = codec.encode(env.reset(seed=0)[0], batched=False).repeat(3, axis=0)
    if task.play in ("serial", "single", "plain"):
        close()  # it may hold a resource that the training instance needs, and goal rewards seldom need it
    try:
        for function_of_goals in filter(None, (reward, ends)):
            function_of_goals(observations[:, goals.achieved], observations[:, goals.desired])
        reached = float(goals.reward(observations[:, goals.desired], observations[:, goals.desired])[0])
    except RunError as error:
        raise InputError(str(error)) from error
    return replace(goals, reached_reward=reached)


def _goal_function(env: Env, name: str, method: str, leaf: dict[str, Any]) -> GoalFunction:
    function, dtype = env.get_wrapper_attr(method), env.observation_space["achieved_goal"].dtype  # type: ignore[index]

    def function_of_goals(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        count = len(achieved)
        arguments = [_decoded(goals, leaf).astype(dtype) for goals in (achieved, desired)]
        try:
            values = np.asarray(function(*arguments, [{}] * count), np.float32)
            # A single flag for a whole batch is asked for again row by row. A single reward is refused below.
            if values.size == 1 != count and method == "compute_terminated":
                values = np.array([function(*pair, {}) for pair in zip(*arguments, strict=True)], np.float32)
            if values.size != count:
                raise ValueError(f"it gave {values.size} values for {count} pairs of goals")
            if not np.isfinite(values).all():
                raise ValueError("it gave NaN or infinity")
        except Exception as error:
            raise RunError(
                f"{method} of {name} failed with {type(error).__name__}: {error}. For hindsight it must map "
                "N achieved goals, N desired goals and N empty infos to N finite values."
            ) from error
        return values.ravel()

    return function_of_goals


def _decoded(encoded: np.ndarray, leaf: dict[str, Any]) -> np.ndarray:
    """`[N, *shape]` in the environment's units."""
    if leaf["kind"] == "one_hot":
        factors = np.split(encoded, np.cumsum(leaf["choices"])[:-1], axis=1)
        encoded = np.stack([factor.argmax(axis=1) for factor in factors], axis=1) + leaf["start"]
    return encoded.reshape(len(encoded), *leaf["shape"])

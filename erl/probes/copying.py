"""Checks that a copy of an environment behaves like the original, as tree search requires."""

import contextlib

import numpy as np

from erl.envs import generators, probe_steps
from erl.envs.copies import constants_of, copied
from erl.envs.results import first_observation, step_parts
from erl.envs.task import Task
from erl.envs.wrappers import Env
from populations.networks.acting import greedy_actions

_EPISODES, _SEGMENTS, _STEPS = 3, 4, 8


def copying_problem(task: Task) -> str:
    """Why tree search cannot use copies of it, or nothing.

    A copy plays ahead, and the original must match.
    """
    with generators.preserved(), contextlib.closing(task.source.make()) as env:
        for seed in range(_EPISODES):
            generators.seed_all(seed, env)
            observation = task.observations.encode(first_observation(env.reset(seed=seed)), batched=False)
            for segment in range(_SEGMENTS):
                try:
                    predicted = _segment(task, copied(env, constants_of(env)), observation, segment)
                except Exception as error:
                    return f"copying it, or a step of the copy, raised {type(error).__name__}: {error}"
                try:
                    actual = _segment(task, env, observation, segment)
                except Exception as error:
                    return f"after a copy had played, the original raised {type(error).__name__}: {error}"
                if not np.array_equal(predicted, actual, equal_nan=True):
                    return "a copy behaved differently from the original"
                if actual[-1, -2:].any():
                    break
                observation = actual[-1:, :-3]
    return ""


def _segment(task: Task, env: Env, observation: np.ndarray, seed: int) -> np.ndarray:
    """A row for each step: the observation, the reward, terminated and truncated."""
    rng, head, rows = np.random.default_rng(seed), task.actions.head, []
    for _ in range(_STEPS):
        action = greedy_actions(head, rng.standard_normal((1, head.outputs), np.float32), observation)
        seen, reward, *ends, _ = step_parts(env.step(task.actions.each(action)[0]))
        probe_steps.count("copies", 1)
        observation = observation if any(ends) else task.observations.encode(seen, batched=False)
        rows.append([*observation[0], reward, *map(bool, ends)])
        if any(ends):
            break
    return np.array(rows)

"""Environments for RLtools, written to cost it as little as they can."""

import itertools
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers.utils import RunningMeanStd

import benchmarks.suite.tasks  # noqa: F401  (it registers them)
from benchmarks.peers.settings import ACTIONS, OBSERVATIONS, STORED_STEPS

_STEPS_PER_REFRESH = 100


class Noise:
    """Random steps of HalfCheetah's sizes, drawn beforehand."""

    observation_space, action_space = Box(-np.inf, np.inf, (OBSERVATIONS,)), Box(-1, 1, (ACTIONS,))
    spec = SimpleNamespace(max_episode_steps=1000)

    def __init__(self) -> None:
        draws = np.random.default_rng(0).standard_normal((STORED_STEPS, OBSERVATIONS + 1), np.float32)
        self._steps = itertools.cycle([(row[1:], float(row[0]), False, False, {}) for row in draws])

    def reset(self) -> tuple[Any, ...]:
        return next(self._steps)[0], {}

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        return next(self._steps)


class Scaled:
    """A task with actions from -1 to 1 and standardised observations. Gymnasium's wrappers cost far more."""

    def __init__(self, task: str, seed: int, normalise: bool) -> None:
        self._env = env = gymnasium.make(task, disable_env_checker=True)
        env.reset(seed=seed)
        self.spec, self.observation_space, self.bound = env.spec, env.observation_space, env.action_space.high
        self.action_space = Box(-1, 1, env.action_space.shape)
        self._normalise, self._moments = normalise, RunningMeanStd(shape=env.observation_space.shape)
        self._seen: list[np.ndarray] = []
        self._shift, self._scale = 0.0, 1.0

    def scaled(self, observation: np.ndarray) -> np.ndarray:
        return (observation - self._shift) * self._scale if self._normalise else observation

    def reset(self) -> tuple[Any, ...]:
        return self.scaled(self._env.reset()[0]), {}

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        observation, reward, *rest = self._env.step(action * self.bound)
        if self._normalise:
            self._note(observation)
        return self.scaled(observation), reward, *rest

    def _note(self, observation: np.ndarray) -> None:
        self._seen.append(observation)
        if len(self._seen) == _STEPS_PER_REFRESH:
            self._moments.update(np.array(self._seen))
            self._shift, self._scale = self._moments.mean, 1 / np.sqrt(self._moments.var + 1e-8)
            self._seen.clear()

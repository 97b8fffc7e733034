"""Augmented random search, variant V2-t (Mania et al. 2018), in code that shares nothing with the engine."""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from benchmarks.scoring import score

DIRECTIONS, BEST, STEP, NOISE = 8, 4, 0.02, 0.03


class Ars:
    def __init__(self, task: str, seed: int) -> None:
        self._env, self._rng = gymnasium.make(task, disable_env_checker=True), np.random.default_rng(seed)
        self._env.reset(seed=seed)
        self._actions, (inputs,) = self._env.action_space, self._env.observation_space.shape
        self._is_discrete = isinstance(self._actions, gymnasium.spaces.Discrete)
        self._weights = np.zeros((self._actions.n if self._is_discrete else self._actions.shape[0], inputs))
        self._moments, self._scale = RunningMeanStd(shape=(inputs,)), np.ones(inputs)
        self.frames = 0

    def act(self, observation: np.ndarray, weights: np.ndarray | None = None) -> Any:
        weights = self._weights if weights is None else weights
        outputs = weights @ ((observation - self._moments.mean) * self._scale)
        if self._is_discrete:
            return int(outputs.argmax())
        return np.minimum(np.maximum(outputs, self._actions.low), self._actions.high)

    def _play(self, weights: np.ndarray, seen: list[np.ndarray]) -> float:
        observation, total, done = self._env.reset()[0], 0.0, False
        while not done:
            seen.append(observation)
            observation, reward, terminated, truncated, _ = self._env.step(self.act(observation, weights))
            total, done = total + reward, terminated or truncated
        return total

    def improve(self) -> None:
        noise, seen = self._rng.standard_normal((DIRECTIONS, *self._weights.shape)), []
        returns = np.array(
            [[self._play(self._weights + side * NOISE * each, seen) for side in (1, -1)] for each in noise]
        )
        best = np.argsort(-returns.max(axis=1))[:BEST]
        gaps = (returns[best, 0] - returns[best, 1]) / (returns[best].std() or 1)
        self._weights += STEP / BEST * np.tensordot(gaps, noise[best], 1)
        self._moments.update(np.array(seen))
        deviation = np.sqrt(self._moments.var)
        self._scale, self.frames = 1 / np.where(deviation > 1e-7, deviation, np.inf), self.frames + len(seen)


def ars_run(task: str, seed: int, seconds: float, episodes: int) -> dict[str, float]:
    search, start = Ars(task, seed), time.process_time()
    while (spent := time.process_time() - start) < seconds:
        search.improve()
    return {"seconds": spent, "frames": search.frames, "score": score(task, search.act, episodes)}

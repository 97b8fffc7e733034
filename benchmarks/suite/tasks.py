"""The suite's tasks. Importing this registers those of its own."""

import math
import os
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import FlattenObservation

import erl  # noqa: F401  (it registers the maze)


class PaidAtTheEnd(gymnasium.Wrapper):
    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._owed = 0.0
        return self.env.reset(**arguments)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._owed += float(reward)
        return observation, self._owed * (terminated or truncated), terminated, truncated, info


def late_cheetah() -> gymnasium.Env:
    return PaidAtTheEnd(gymnasium.make("HalfCheetah-v5", max_episode_steps=300, disable_env_checker=True))


class PaidWhenFar(gymnasium.Wrapper):
    """A step earns 1 if it ends more than five metres ahead of the start (Houthooft et al. 2016)."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(info["x_position"] > 5), terminated, truncated, info


def sparse_cheetah() -> gymnasium.Env:
    return PaidWhenFar(gymnasium.make("HalfCheetah-v5", max_episode_steps=300, disable_env_checker=True))


def sparse_cartpole() -> gymnasium.Env:
    """dm_control's cartpole swingup_sparse, with a flat observation."""
    os.environ.setdefault("MUJOCO_GL", "disable")  # or importing it looks for a display
    from dm_control import suite
    from shimmy import DmControlCompatibilityV0

    return FlattenObservation(DmControlCompatibilityV0(suite.load("cartpole", "swingup_sparse")))


class TwoHills(gymnasium.Env):
    """A point starts on the slope of a low, wide hill. A high, narrow one lies far off the other way.

    Staying on the low hill earns about 19, and on the high one over 50.
    """

    observation_space, action_space = Box(-1, 1, (2,)), Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._place = self.np_random.uniform(-0.02, 0.02, 2).tolist()
        return np.float32(self._place), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        pairs = zip(self._place, action.tolist(), strict=True)
        self._place = [min(max(place + 0.03 * push, -1), 1) for place, push in pairs]
        low = 0.2 * math.exp(-(math.dist(self._place, (0.2, 0.1)) ** 2) / 0.2)
        high = math.exp(-(math.dist(self._place, (-0.85, -0.7)) ** 2) / 0.05)
        return np.float32(self._place), low + high, False, False, {}


gymnasium.register("LateCheetah-v0", f"{__name__}:late_cheetah", max_episode_steps=300)
gymnasium.register("SparseCartpole-v0", f"{__name__}:sparse_cartpole", max_episode_steps=1000)
gymnasium.register("SparseCheetah-v0", f"{__name__}:sparse_cheetah", max_episode_steps=300)
gymnasium.register("TwoHills-v0", f"{__name__}:TwoHills", max_episode_steps=100)


@dataclass(frozen=True)
class Task:
    """Every arm gets `seconds` of one core. `rivals` play every seed, however they do."""

    env: str
    seconds: float
    is_discrete: bool = False
    is_in_c: bool = False
    rivals: tuple[str, ...] = ()


HALVES = ("GA alone", "learners alone")

TASKS = {
    task.env: task
    for task in (
        Task("HalfCheetah-v5", 30, rivals=("RLtools",)),
        Task("Hopper-v5", 30),
        Task("Walker2d-v5", 30),
        Task("Swimmer-v5", 30, rivals=HALVES),
        Task("Ant-v5", 30),
        Task("Humanoid-v5", 30),
        Task("Pusher-v5", 15),
        Task("LateCheetah-v0", 15),
        Task("LunarLander-v3", 15, is_discrete=True),
        Task("MountainCar-v0", 8, is_discrete=True, rivals=HALVES),
        Task("MountainCarContinuous-v0", 8, rivals=HALVES),
        Task("erl/Maze-v0", 8, rivals=HALVES),
        Task("TwoHills-v0", 8, rivals=HALVES),
        Task("erl/SparseSwingUp-v0", 8, is_in_c=True, rivals=HALVES),
        Task("SparseCartpole-v0", 30, rivals=HALVES),
        Task("SparseCheetah-v0", 15, rivals=HALVES),
    )
}

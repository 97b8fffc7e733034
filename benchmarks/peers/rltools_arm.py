"""RLtools as an arm. Its one call takes a step in the environment and then any update that is due."""

import itertools
from typing import Any

import numpy as np

from benchmarks.peers import settings
from benchmarks.peers.rltools_build import build
from benchmarks.peers.rltools_envs import Noise, Scaled
from benchmarks.peers.settings import STORED_STEPS, Shape
from benchmarks.peers.stopwatch import FRAMES_PER_LOOK, Goal, Stopwatch


class Updates:
    """Each update comes with one step of `Noise`, and one action."""

    def __init__(self, shape: Shape) -> None:
        module, self._compile_seconds = build(
            "noise", Noise, shape, 1, N_WARMUP_STEPS=STORED_STEPS, REPLAY_BUFFER_CAP=STORED_STEPS
        )
        self._state = module.State(0)
        self.take(STORED_STEPS)

    def compile_seconds(self) -> float:
        return self._compile_seconds

    def take(self, count: int) -> int:
        step = self._state.step
        for _ in range(count):
            step()
        return count


class Training:
    def __init__(self, task: str, seed: int, normalise: bool = True) -> None:
        self._env = Scaled(task, seed, normalise)
        module, self._compile_seconds = build(
            task,
            lambda: self._env,
            Shape(),
            settings.FRAMES_PER_UPDATE,
            N_WARMUP_STEPS=settings.WARMUP_FRAMES,
            REPLAY_BUFFER_CAP=settings.CAPACITY,
            OPTIMIZER_ALPHA=settings.LEARNING_RATE,
            CRITIC_POLYAK=1 - settings.TAU,
            ALPHA=settings.ALPHA,
        )
        self._state = module.State(seed)

    def _act(self, observation: np.ndarray) -> np.ndarray:
        return self._env.bound * self._state.action(self._env.scaled(observation).astype(np.float32))

    def until(self, goal: Goal) -> dict[str, Any]:
        step, stopwatch = self._state.step, Stopwatch(goal)
        for frames in itertools.count(FRAMES_PER_LOOK, FRAMES_PER_LOOK):
            for _ in range(FRAMES_PER_LOOK):
                step()
            updates = max(0, frames - settings.WARMUP_FRAMES) // settings.FRAMES_PER_UPDATE
            if stopwatch.is_done(frames, updates, self._act):
                return stopwatch.result | {"compile_seconds": self._compile_seconds}

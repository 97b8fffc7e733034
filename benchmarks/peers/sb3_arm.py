"""Stable-Baselines3 as an arm."""

from typing import Any

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger

from benchmarks.peers import settings
from benchmarks.peers.settings import Shape

torch.set_num_threads(1)


class Updates:
    def __init__(self, shape: Shape) -> None:
        self._batch, self._model = (
            shape.batch,
            self._make(
                shape,
                buffer_size=settings.STORED_STEPS,
                policy_kwargs={"net_arch": [shape.width] * 2},
                seed=0,
            ),
        )
        self._model.set_logger(Logger(None, []))
        buffer, rng = self._model.replay_buffer, np.random.default_rng(0)
        for array in (buffer.observations, buffer.next_observations, buffer.rewards):
            array[:] = rng.normal(size=array.shape)
        buffer.actions[:], buffer.full = rng.uniform(-1, 1, buffer.actions.shape), True

    def _make(self, shape: Shape, **options: Any) -> Any:
        if shape.algorithm == "td3":
            return stable_baselines3.TD3(
                "MlpPolicy", settings.TASK, policy_delay=shape.delay, device="cpu", **options
            )
        assert shape.delay == 1, "Its SAC has no policy delay."
        return stable_baselines3.SAC("MlpPolicy", settings.TASK, device="cpu", **options)

    def take(self, count: int) -> int:
        self._model.train(gradient_steps=count, batch_size=self._batch)
        return count

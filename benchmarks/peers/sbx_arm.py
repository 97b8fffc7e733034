"""SBX as an arm. Many of its updates are one jitted call."""

import os
import time
from typing import Any

import gymnasium
import jax
import numpy as np
import sbx
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from benchmarks.peers import sb3_arm, settings
from benchmarks.peers.settings import Shape
from benchmarks.peers.stopwatch import FRAMES_PER_LOOK, Goal, Stopwatch

# The fastest that were found on one core. XLA reads them at its first computation.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_prefer_vector_width=512 --xla_cpu_multi_thread_eigen=false "
    "--xla_cpu_experimental_ynn_fusion_type=dot",
)
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)


class Updates(sb3_arm.Updates):
    def _make(self, shape: Shape, **options: Any) -> Any:
        return getattr(sbx, shape.algorithm.upper())(
            "MlpPolicy", settings.TASK, policy_delay=shape.delay, **options
        )


class Training:
    def __init__(self, task: str, seed: int) -> None:
        start, shape = time.process_time(), Shape()
        plain = DummyVecEnv([lambda: gymnasium.make(task, disable_env_checker=True)])
        self._env = VecNormalize(plain, norm_reward=False)
        self._model = sbx.SAC(
            "MlpPolicy",
            self._env,
            learning_rate=settings.LEARNING_RATE,
            buffer_size=settings.CAPACITY,
            learning_starts=settings.WARMUP_FRAMES - 1,
            batch_size=shape.batch,
            tau=settings.TAU,
            gamma=settings.GAMMA,
            train_freq=FRAMES_PER_LOOK,
            gradient_steps=FRAMES_PER_LOOK // settings.FRAMES_PER_UPDATE,
            policy_delay=shape.delay,
            ent_coef=f"auto_{settings.ALPHA}",
            policy_kwargs={"net_arch": [shape.width] * 2},
            seed=seed,
        )
        self._model.set_logger(Logger(None, []))
        self._compile()
        self._compile_seconds = time.process_time() - start

    def _compile(self) -> None:
        """Make every jitted call with the types that training will use, and put the learner back."""
        model, policy, buffer = self._model, self._model.policy, self._model.replay_buffer
        first = policy.actor_state, policy.qf_state, model.ent_coef_state
        buffer.pos = FRAMES_PER_LOOK
        for _ in range(3):
            model.predict(np.zeros_like(self._env.reset()))
            model.train(model.gradient_steps, model.batch_size)
        policy.actor_state, policy.qf_state, model.ent_coef_state = first
        buffer.pos = model._n_updates = 0

    def _act(self, observation: np.ndarray) -> np.ndarray:
        return self._model.predict(self._env.normalize_obs(observation), deterministic=True)[0]

    def until(self, goal: Goal) -> dict[str, Any]:
        model, stopwatch = self._model, Stopwatch(goal)
        # A rollout starts just after its updates.
        callback = ConvertCallback(lambda *_: not stopwatch.result)
        callback._on_rollout_start = lambda: stopwatch.is_done(
            model.num_timesteps, model._n_updates, self._act
        )
        model.learn(10**9, callback=callback, log_interval=None)
        return stopwatch.result | {"compile_seconds": self._compile_seconds}

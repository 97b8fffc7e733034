"""A task of gymnax 1.1 as a Gymnasium vector environment. It needs: pip install gymnax

erl --env examples/gymnax_lanes.py:Gymnax --env-kwargs '{"task": "Acrobot-v1"}' --learners none
"""

from functools import partial

import gymnax
import jax
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnax.environments.spaces import gymnax_space_to_gym_space


class Gymnax(VectorEnv):
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, task="CartPole-v1", num_envs=256, max_episode_steps=None):
        env, params = gymnax.make(task)
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps or params.max_steps_in_episode
        params = params.replace(max_steps_in_episode=self.max_episode_steps)
        self.single_observation_space = gymnax_space_to_gym_space(env.observation_space(params))
        self.single_action_space = gymnax_space_to_gym_space(env.action_space(params))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._reset = jax.jit(jax.vmap(partial(reset_lane, env, params)))
        self._step = jax.jit(jax.vmap(partial(step_lane, env, params)))

    def reset(self, *, seed=None, options=None):
        """Each lane has its own key, so the engine can give all members the same start."""
        seeds = (
            seed
            if isinstance(seed, list)
            else np.random.default_rng(seed).integers(2**31, size=self.num_envs)
        )
        self._lanes, observations = self._reset(np.array(seeds, np.uint32))
        return observations, {}

    def step(self, actions):
        self._lanes, results = self._step(self._lanes, actions)
        return results


def reset_lane(env, params, seed):
    key, reset_key = jax.random.split(jax.random.PRNGKey(seed))
    observation, state = env.reset(reset_key, params)
    return (key, state), observation


def step_lane(env, params, lane, action):
    key, step_key = jax.random.split(lane[0])
    observation, state, reward, terminated, truncated, info = env.step(step_key, lane[1], action, params)
    return (key, state), (
        observation,
        reward,
        terminated,
        truncated,
        {"final_obs": info["final_observation"]},
    )

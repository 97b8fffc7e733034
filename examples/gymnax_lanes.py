"""A task of gymnax 1.1 as a Gymnasium vector environment. It needs: pip install gymnax

erl --env examples/gymnax_lanes.py:Gymnax --env-kwargs '{"task": "Acrobot-v1"}' --learners none
"""

from functools import cache

import gymnax
import jax
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnax.environments.spaces import gymnax_space_to_gym_space


class Gymnax(VectorEnv):
    def __init__(self, task="CartPole-v1", num_envs=256, max_episode_steps=None):
        env, params, self._reset, self._step = compiled(task, max_episode_steps)
        self.num_envs, self.max_episode_steps = num_envs, params.max_steps_in_episode
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = gymnax_space_to_gym_space(env.observation_space(params))
        self.single_action_space = gymnax_space_to_gym_space(env.action_space(params))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        """It takes a seed for each lane, so the engine can give all members the same start."""
        if not isinstance(seed, list):
            seed = np.random.default_rng(seed).integers(2**31, size=self.num_envs)
        self._lanes, observations = self._reset(np.array(seed, np.uint32))
        return observations, {}

    def step(self, actions):
        self._lanes, results = self._step(self._lanes, actions)
        return results


@cache  # a run makes several instances, and compiling takes seconds
def compiled(task, max_episode_steps):
    env, params = gymnax.make(task)
    params = params.replace(max_steps_in_episode=max_episode_steps or params.max_steps_in_episode)

    def reset(seed):
        key, reset_key = jax.random.split(jax.random.PRNGKey(seed))
        observation, state = env.reset(reset_key, params)
        return (key, state), observation

    def step(lane, action):
        key, step_key = jax.random.split(lane[0])
        observation, state, reward, terminated, truncated, info = env.step(step_key, lane[1], action, params)
        last = {"final_obs": info["final_observation"]}
        return (key, state), (observation, reward, terminated, truncated, last)

    return env, params, jax.jit(jax.vmap(reset)), jax.jit(jax.vmap(step))

"""A small environment of your own: erl --env examples/reach.py:Reach --frames 10k"""

import gymnasium
import numpy as np


class Reach(gymnasium.Env):
    """Steer a point to the origin. Each step costs the distance that is left."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, speed=0.1):
        self.speed = speed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.uniform(-1, 1, 2), 0
        return self.position.astype(np.float32), {}

    def step(self, action):
        self.position += self.speed * action
        self.steps += 1
        distance = float(np.linalg.norm(self.position))
        info = {"effort": float(action @ action)}
        return self.position.astype(np.float32), -distance, distance < 0.05, self.steps == 50, info

"""Small tasks, each built to go wrong in one way."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Hold(gymnasium.Env):
    """Each step costs a little, and drifting off costs 10 and ends the episode."""

    observation_space, action_space = spaces.Box(-2, 2, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.3, 0.3)
        return np.float32([self.x]), {}

    def step(self, action):
        self.x = 1.15 * self.x + 0.2 * float(action[0])
        is_out = abs(self.x) > 1
        return np.float32([self.x]), -10.0 if is_out else -0.1 - 0.1 * abs(self.x), is_out, False, {}


class Gauge(gymnasium.Env):
    """The action must match a reading, which has a huge offset."""

    observation_space, action_space = spaces.Box(900, 1100, (1,)), spaces.Box(-1, 1, (1,))

    def reading(self):
        self.x = self.np_random.uniform(-0.5, 0.5)
        return np.float32([1000 + 100 * self.x])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.reading(), {}

    def step(self, action):
        reward = -abs(float(action[0]) - self.x)
        return self.reading(), reward, False, False, {}


class Savings(gymnasium.Env):
    """Spending pays 0.3 at once, and saving pays 1 after the last of 40 steps."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.saved = 0
        return np.float32([0, 0]), {}

    def step(self, action):
        self.day, self.saved = self.day + 1, self.saved + action
        is_over = self.day == 40
        reward = 0.3 * (1 - action) + is_over * self.saved
        return np.float32([self.day / 40, self.saved / 40]), reward, is_over, False, {}

"""The environment of docs/tutorial.md: a DC motor that has to follow a target speed."""

import gymnasium
import numpy as np


class Motor(gymnasium.Env):
    """The action is the voltage. All quantities are shares of their rated values."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, inertia=10.0, trip_cost=5.0):
        self.inertia, self.trip_cost = inertia, trip_cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.speed, self.current, self.steps = 0.0, 0.0, 0
        self.target = self.np_random.uniform(-0.8, 0.8)
        return self.observe(), {}

    def step(self, action):
        self.current += 0.3 * (4 * (float(action[0]) - self.speed) - self.current)
        self.speed += self.current / self.inertia
        self.steps += 1
        if self.steps % 25 == 0:
            self.target = self.np_random.uniform(-0.8, 0.8)
        tripped = abs(self.current) > 2  # the fuse
        reward = -self.trip_cost if tripped else -abs(self.target - self.speed)
        return self.observe(), reward, tripped, self.steps == 100, {"current": abs(self.current)}

    def observe(self):
        return np.float32([self.target, self.speed, self.current])

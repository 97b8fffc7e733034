import gymnasium
import numpy as np


class Slide(gymnasium.Env):
    """Push a puck to the middle of a rail, in ten steps."""

    observation_space = gymnasium.spaces.Dict(
        place=gymnasium.spaces.Box(-9, 9, (1,)), side=gymnasium.spaces.Discrete(2)
    )
    action_space = gymnasium.spaces.Box(-2, 2, (1,))

    def __init__(self, push=0.1):
        self.push = push

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(-1, 1), 0
        return self.observe(), {}

    def step(self, action):
        self.place += self.push * float(action[0])
        self.steps += 1
        return self.observe(), -abs(self.place), False, self.steps == 10, {"effort": abs(float(action[0]))}

    def observe(self):
        return {"place": np.float32([self.place]), "side": int(self.place > 0)}

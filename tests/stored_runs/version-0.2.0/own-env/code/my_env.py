import gymnasium
import numpy as np


class Cards(gymnasium.Env):
    """Name the higher of two cards. The third choice is never allowed."""

    observation_space = gymnasium.spaces.MultiDiscrete([3, 3])
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, api_key, pay=1):
        assert api_key.startswith("made-up-")
        self.pay = pay

    def deal(self):
        self.cards = self.np_random.integers(3, size=2)
        return self.cards

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.deal(), {"action_mask": np.int8([1, 1, 0])}

    def step(self, action):
        won = float(action == self.cards.argmax())
        return self.deal(), self.pay * won, False, False, {"action_mask": np.int8([1, 1, 0]), "won": won}


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, on=False):
        super().__init__(env)
        self.on = on

    def reward(self, reward):
        return reward + bool(self.on)

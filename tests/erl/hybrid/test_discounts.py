"""The default learners' discounts on short episodes."""

import gymnasium
import numpy as np
import pytest

import erl
from erl.hybrid.build.engine import assemble

USUAL = [0.99, 0.997]


class Walk(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(-99, 99, (1,)), gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, steps=25, terminates=False, edge=99):
        self.limit, self.terminates, self.edge = steps, terminates, edge

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = 0.0, 0
        return np.float32([0]), {}

    def step(self, action):
        self.x, self.steps = self.x + float(action[0]), self.steps + 1
        is_last, is_out = self.steps == self.limit, abs(self.x) > self.edge
        return np.float32([self.x]), 0.0, is_last and self.terminates, is_last or is_out, {}


@pytest.mark.parametrize(
    ("settings", "gammas"),
    [
        ({}, [0.9, 0.9]),
        ({"play": "together"}, [0.9, 0.9]),
        ({"env_kwargs": {"steps": 500}, "max_episode_steps": 50}, [0.95, 0.95]),
        ({"env": "Pendulum-v1", "max_episode_steps": 50}, [0.95, 0.95]),
        ({"env": "Pendulum-v1", "max_episode_steps": 50, "preset": "sample-efficient"}, [0.95]),
        ({"env_kwargs": {"steps": 3}}, [0.8, 0.8]),
        ({"env_kwargs": {"steps": 100}}, USUAL),
        ({"env_kwargs": {"terminates": True}}, USUAL),
        ({"env_kwargs": {"steps": 500, "edge": 2}}, USUAL),
        ({"short_time_limit": 0}, USUAL),
        ({"learners": "sac"}, [0.99]),
    ],
)
def test_only_a_short_time_limit_shortens_the_default_discounts(settings, gammas):
    config = assemble(erl.Config(**{"env": Walk, "workers": 0} | settings)).config
    assert [each.settings.gamma for each in assemble(config).portfolio.learners] == gammas

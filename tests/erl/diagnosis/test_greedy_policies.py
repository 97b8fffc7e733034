"""A task that greedy policies cannot solve is pointed out."""

import numpy as np
import pytest
from gymnasium import spaces

import erl
from tests.quirky_envs import Copy
from tests.runs import tiny


class Alternating(Copy):
    """Every state looks the same, and only a change of action is paid."""

    action_space, length, last = spaces.Discrete(2), 20, 0

    def draw(self, seed):
        self.last = 0
        return 1.0

    def step(self, action):
        reward, self.last = float(action != self.last), action
        observation, _, *rest = super().step([action])
        return observation, reward, *rest


def test_a_task_that_needs_chance_is_warned_of_and_its_policy_can_sample(tmp_path, caplog):
    settings = {"env": Alternating, "frames": 600, "population": 0, "test_episodes": 5}
    run = erl.train(tiny(tmp_path / "sac", learners="sac", **settings))
    assert run.test_return <= 1 and "The task may need random actions" in caplog.text
    assert set(run.policy.predict(np.ones((100, 1)), deterministic=False)[0]) == {0, 1}
    assert len(set(run.policy.predict(np.ones((100, 1)))[0])) == 1

    greedy = erl.train(tiny(tmp_path / "dqn", learners="dqn", **settings)).policy
    with pytest.warns(UserWarning, match="no noise to sample from"):
        greedy.predict(np.ones(1), deterministic=False)

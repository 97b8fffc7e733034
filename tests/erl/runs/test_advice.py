"""What would spoil a run in silence is warned of, by name."""

import numpy as np
import pytest
from gymnasium import spaces

import erl
from tests.quirky_envs import Copy
from tests.runs import tiny


class Sensor(Copy):
    observation_space = spaces.Dict(level=spaces.Box(-np.inf, np.inf, (2,), np.float64))

    def __init__(self, unit=1.0, offset=0.0, glitch=0.0):
        self.unit, self.offset, self.glitch = unit, offset, glitch

    def _read(self):
        is_lost = self.glitch and self.np_random.random() < 0.005
        reading = self.glitch if is_lost else self.offset + self.unit * self.np_random.uniform(-1, 1)
        return {"level": np.array([self.target, reading])}

    def reset(self, **options):
        super().reset(**options)
        return self._read(), {}

    def step(self, action):
        return self._read(), *super().step(action)[1:]


def warnings_of(out, caplog, keywords, **changes):
    caplog.clear()
    settings = {"frames": 1000, "population": 30, "learners": "none", "env_kwargs": keywords}
    erl.train(tiny(out, env=Sensor, **settings | changes))
    return caplog.messages


@pytest.mark.parametrize(
    ("keywords", "fault"),
    [
        ({"unit": 1e-7}, "varies too little"),
        ({"offset": 1.7e9, "unit": 30}, "is so large that float32 loses"),
        ({"glitch": -9999}, "has rare values far from the rest"),
    ],
)
def test_an_entry_in_odd_units_is_named(tmp_path, caplog, keywords, fault):
    # Members share their starts, so a rare value needs many episodes each to show at all.
    (warning,) = warnings_of(tmp_path, caplog, keywords, population=4, fitness_episodes=20, frames=4000)
    assert warning.startswith(f"The entry observation['level'][1] {fault}")


def test_an_entry_that_a_frozen_normaliser_clips_is_named(tmp_path, caplog):
    assert warnings_of(tmp_path / "first", caplog, {"offset": 20}) == []
    (warning,) = warnings_of(tmp_path / "tuned", caplog, {"offset": 30}, init_policy=tmp_path / "first")
    assert warning.startswith("The entry observation['level'][1] is mostly outside the range")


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
    assert run.test_return <= 1 and "The task may need chance" in caplog.text
    assert set(run.policy.predict(np.ones((100, 1)), deterministic=False)[0]) == {0, 1}
    assert len(set(run.policy.predict(np.ones((100, 1)))[0])) == 1

    greedy = erl.train(tiny(tmp_path / "dqn", learners="dqn", **settings)).policy
    with pytest.warns(UserWarning, match="no spread to sample from"):
        greedy.predict(np.ones(1), deterministic=False)

"""A word such as no or off reaches an environment's or a wrapper's bool parameter as a bool."""

import gymnasium
import pytest

import erl
from erl.envs.task import open_task
from erl.envs.wrappers import WrapperConfig
from tests.quirky_envs import Copy
from tests.runs import UNPROBED, tiny


class Paying(Copy):
    """Each of its five steps pays 1 if the switch is on."""

    def __init__(self, pays=True, mode="on"):
        self.pays, self.mode = pays, mode

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(bool(self.pays)), *rest


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, on: bool = True):
        super().__init__(env)
        self.on = on

    def reward(self, reward):
        return reward + 10 * bool(self.on)


def test_training_test_and_transfer_environments_and_wrappers_obey(tmp_path):
    env = f"{__file__}:Paying"
    settings = {
        "env": env,
        "env_kwargs": {"pays": "no"},
        "test_env_kwargs": {"pays": "Off"},
        "transfer_env": [f"{env},pays=no", f"{env},pays=yes"],
        "wrapper": f"{__file__}:Bonus,on=off",
    }
    run = erl.train(tiny(tmp_path, frames=30, learners="none", **settings, **UNPROBED))
    assert run.test_return == erl.resume(tmp_path, frames=60).test_return == 0
    assert set(run.log("population").fitness.dropna()) == {0}
    assert run.log("transfer").test_return.tolist()[-2:] == [0, 5]
    assert erl.evaluate(tmp_path)["mean"] == 0
    assert erl.evaluate(tmp_path, env_kwargs={"pays": "on"})["mean"] == 5
    assert run.policy.wrap(Paying()).on is False


def test_the_entry_point_of_a_registered_id_is_read():
    assert open_task("CartPole-v1", {"sutton_barto_reward": "no"}).source.kwargs == {
        "sutton_barto_reward": False
    }


def test_text_stays_text_and_other_text_for_a_switch_is_refused():
    assert open_task(Paying, {"mode": "off"}).source.make().mode == "off"
    with pytest.raises(erl.InputError, match="pays of the environment Paying is a switch"):
        open_task(Paying, {"pays": "nein"})
    with pytest.raises(erl.InputError, match=r"^The option on of the wrapper .*Bonus is a switch"):
        open_task(Paying, {}, WrapperConfig((f"{__file__}:Bonus,on=nein",)))


def passing_on(**keywords):
    return Paying(**keywords)


def test_a_factory_that_only_passes_its_keywords_on_obeys_too(tmp_path):
    settings = {"env": f"{__file__}:passing_on", "env_kwargs": {"pays": "no"}, "learners": "none"}
    assert erl.train(tiny(tmp_path, frames=30, **settings, **UNPROBED)).test_return == 0
    assert erl.evaluate(tmp_path)["mean"] == 0
    assert open_task(passing_on, {"mode": "off"}).source.make().mode == "off"

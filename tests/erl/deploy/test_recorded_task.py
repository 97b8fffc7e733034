"""A saved policy is evaluated, and its run resumed, on the task that it had."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import erl
from tests.runs import UNPROBED, tiny

SMALL = UNPROBED | {"frames": 80, "learners": "none", "population": 2}


class Wage(gymnasium.Env):
    """`shop` is a folder with a file of the pay."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(4)

    def __init__(self, pay=1, bonus=0, shop=None):
        self.pay = float(np.sum(pay)) + bonus + (float(Path(shop, "pay").read_text()) if shop else 0)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.pay, True, False, {}


class Other(Wage):
    pass


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_naming_the_same_environment_keeps_its_keywords():
    erl.train(tiny("run", env=Wage, env_kwargs={"pay": 5}, **SMALL))
    assert erl.evaluate("run", env=Wage)["mean"] == erl.evaluate("run", env=f"{__name__}:Wage")["mean"] == 5
    assert erl.evaluate("run", env=Wage, env_kwargs={"bonus": 2})["mean"] == 7
    assert erl.evaluate("run", env=Other)["mean"] == 1


def test_naming_the_same_id_keeps_its_keywords():
    run = erl.train(tiny("run", env_kwargs={"g": 1.0}, **SMALL))
    assert erl.evaluate("run", env="Pendulum-v1")["mean"] == run.test_return


def test_a_keyword_that_no_file_could_hold_must_be_given_again():
    erl.train(tiny("run", env=Wage, env_kwargs={"pay": np.ones(3), "bonus": 2}, **SMALL))
    with pytest.raises(erl.InputError, match="a Python object as pay"):
        erl.evaluate("run", env=Wage)
    assert erl.evaluate("run", env=Wage, env_kwargs={"pay": np.ones(3)})["mean"] == 5


def test_a_bare_word_names_the_same_folder_from_anywhere(tmp_path, monkeypatch):
    for place, pay in (("start", "10"), ("elsewhere", "20")):
        Path(place, "north").mkdir(parents=True)
        Path(place, "north", "pay").write_text(pay)
    monkeypatch.chdir("start")
    erl.train(tiny(tmp_path / "run", env=Wage, env_kwargs={"shop": "north"}, **SMALL))
    monkeypatch.chdir(tmp_path / "elsewhere")
    folders = set()
    run = erl.resume("../run", frames=120, on_generation=lambda row: folders.add(Path.cwd()))
    assert set(run.log()["fitness_best"].dropna()) == {11} and erl.evaluate("../run")["mean"] == 11
    assert erl.evaluate("../run", env_kwargs={"shop": "./north"})["mean"] == 21
    assert folders == {Path.cwd()} == {tmp_path / "elsewhere"}


def test_weights_are_no_policy():
    with pytest.raises(erl.InputError, match=r"takes a Policy, .* not a dict"):
        erl.evaluate({"weights": [0.0]}, env="Pendulum-v1")


class Masked(Wage):
    observation_space = gymnasium.spaces.Dict(
        x=Wage.observation_space, action_mask=gymnasium.spaces.MultiBinary(4)
    )

    def reset(self, *, seed=None, options=None):
        return {"x": np.zeros(1, np.float32), "action_mask": np.int8([1, 1, 1, 0])}, {}

    def step(self, action):
        return self.reset()[0], 1.0, True, False, {}


@pytest.mark.parametrize("env", [Wage, Masked])
@pytest.mark.parametrize("is_greedy", [True, False])
def test_a_mask_that_is_passed_is_obeyed(env, is_greedy):
    policy = erl.train(tiny("run", env=env, **SMALL | {"population": 0, "learners": "sac"})).policy
    seen = env().reset()[0]
    for allowed, mask in enumerate(np.eye(4, dtype=bool)[:3]):
        assert policy.act(seen, action_mask=mask) == allowed
        assert policy.predict(seen, deterministic=is_greedy, action_masks=mask)[0] == allowed
    with pytest.raises(erl.InputError, match="leaves no choice"):
        policy.act(seen, action_mask=[0, 0, 0, env is Masked])
    with pytest.raises(erl.InputError, match="must have 4 entries"):
        policy.act(seen, action_mask=[1, 0])

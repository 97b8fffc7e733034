"""Unusual observations, rewards and behaviour of real environments, and the errors that they get."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import erl
from erl.cli import main
from erl.envs.task import open_task
from erl.hybrid.build.goals import goals_of
from tests.envs import Sampled
from tests.quirky_envs import Copy
from tests.runs import tiny
from tests.stopped_runs import command, is_running, linux_only, wait_for


class Blackout(Copy):
    """`last` is its terminal observation. One episode in `every` also has a NaN on the way."""

    def __init__(self, last, every=0):
        self.last, self.every = last, every

    def step(self, action):
        observation, reward, _, ended, info = super().step(action)
        if self.every and self.steps == 2 and self.np_random.integers(self.every) == 0:
            observation = observation * np.nan
        return self.last if ended else observation, reward, ended, False, info


@pytest.mark.parametrize("last", [[np.nan], [np.inf], None])
def test_a_terminal_observation_may_be_anything(tmp_path, last):
    run = erl.train(tiny(tmp_path, env=Blackout, env_kwargs={"last": last}, frames=300))
    assert run.log().faults.iloc[-1] == run.log("learners").resets.max() == 0
    assert run.log().updates.iloc[-1] > 0 and run.test_return < 0


def test_rare_faults_never_cost_the_policy(tmp_path):
    settings = {"env_kwargs": {"last": [0.0], "every": 6}, "test_episodes": 20, "validation_episodes": 20}
    run = erl.train(tiny(tmp_path, env=Blackout, frames=300, **settings))
    assert run.policy.info["test_faults"] > 0
    assert erl.evaluate(tmp_path)["mean"] == run.test_return < 0


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 1, (3, 3, 2), np.uint8),
        spaces.Box(0, 255, (7, 7, 3), np.uint8),
        spaces.Box(0, 1, (200, 30)),
    ],
)
def test_boards_and_tables_are_not_images(space):
    assert open_task(lambda: Sampled(space), {}).observations.size == space.low.size


@pytest.mark.parametrize(
    ("space", "remedy"),
    [
        (spaces.Text(9), "Convert it with a --wrapper"),
        (
            spaces.Dict(image=spaces.Box(0, 255, (7, 7, 3), np.uint8), mission=spaces.Text(9)),
            "'mission'.*FilterObservation",
        ),
    ],
)
def test_what_is_not_supported_gets_its_own_remedy(space, remedy):
    with pytest.raises(erl.InputError, match=remedy) as refusal:
        open_task(lambda: Sampled(space), {})
    assert "Atari" not in str(refusal.value)


class Bare(Copy):
    def reset(self, **options):
        return float(super().reset(**options)[0][0]), {}

    def step(self, action):
        observation, *rest = super().step(action)
        return observation[0], *rest


def test_a_bare_number_is_an_observation_of_one_entry(tmp_path):
    bare, boxed = (erl.train(tiny(tmp_path / env.__name__, env=env, frames=100)) for env in (Bare, Copy))
    assert bare.test_return == boxed.test_return and bare.policy.act(0.5) == boxed.policy.act([0.5])


def test_swapped_axes_are_refused_with_both_shapes(tmp_path):
    policy = erl.train(tiny(tmp_path, env=lambda: Sampled(spaces.Box(0, 1, (2, 3))), frames=20)).policy
    for call in (policy.act, policy.predict):
        with pytest.raises(erl.InputError, match=r"\(3, 2\).*\(2, 3\)"):
            call(np.zeros((3, 2)))


class Valve(Copy):
    def __init__(self, limit=10.0):
        self.action_space = spaces.Box(0, limit, (1,))

    def step(self, action):
        assert self.action_space.contains(action)
        observation, _, *rest = super().step(action)
        return observation, float(action[0]), *rest


def test_actions_stay_within_the_bounds_of_another_environment(tmp_path):
    run = erl.train(tiny(tmp_path, env=Valve, test_env_kwargs={"limit": 1}, frames=200))
    assert run.log().fitness_best.max() > 5 >= run.test_return
    assert 0 < erl.evaluate(tmp_path, env_kwargs={"limit": 0.5})["mean"] <= 2.5


def test_hindsight_asks_row_by_row_where_a_batch_gets_one_answer():
    env = Sampled(spaces.Dict(achieved_goal=spaces.Box(0, 1, (2,)), desired_goal=spaces.Box(0, 1, (2,))))
    env.compute_reward = lambda achieved, desired, info: -np.linalg.norm(achieved - desired, axis=-1)
    env.compute_terminated = lambda achieved, desired, info: bool(np.linalg.norm(achieved - desired) < 0.1)
    goals = goals_of(open_task(lambda: env, {}), 1)
    assert goals.terminated(np.eye(2), np.float32([[1, 0], [1, 0]])).tolist() == [True, False]


class Misbehaving(Copy):
    def __init__(self, behaviour, notes=""):
        self.behaviour = behaviour
        assert behaviour != "asserts"
        if behaviour == "moves":
            os.chdir(tempfile.gettempdir())
        if behaviour == "launches":
            self.simulator = subprocess.Popen(["sleep", "600"])
            Path(notes, f"simulator-{self.simulator.pid}").touch()

    def step(self, action):
        if self.behaviour == "exits":
            sys.exit(0)
        observation, reward, *rest = super().step(action)
        return observation, {"vector": np.ones(2), "huge": 1e39}.get(self.behaviour, reward), *rest

    def close(self):
        if self.behaviour == "launches":
            self.simulator.kill()
            self.simulator.wait()


def misbehaving(behaviour, *flags):
    return [
        "--env",
        f"{__file__}:Misbehaving",
        "--env-kwargs",
        f'{{"behaviour": "{behaviour}"}}',
        *map(str, flags),
    ]


NO_PROBES = ("--play", "together", "--frame-cost", 0.1)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (misbehaving("exits"), 1, "called sys.exit(0)"),
        (misbehaving("exits", *NO_PROBES), 1, "called sys.exit(0) at step 1"),
        (misbehaving("exits", *NO_PROBES, "--workers", 1), 1, "called sys.exit(0) at step 1"),
        (misbehaving("vector"), 1, "Scalarise it"),
        (misbehaving("huge"), 1, "a reward of 1e+39 is too large for float32"),
        (misbehaving("asserts"), 2, 'with AssertionError: assert behaviour != "asserts"'),
        (
            ["--env", "FetchReach-v4"],
            2,
            "'FetchReach-v4'. For an id from another package, give package:Fetch",
        ),
        (["--env", "tests.envs:Mini/Breakout-v1"], 2, "a function that registers its ids"),
        (["--env", "relative.py:Env"], 2, "package.module:Env"),
    ],
)
def test_a_failure_names_its_cause(tmp_path, monkeypatch, capsys, words, code, message):
    monkeypatch.chdir(tmp_path)
    Path("relative.py").write_text("from .physics import Env\n")
    assert main(["--workers", "0", "--frames", "500", *words]) == code
    assert message in capsys.readouterr().err


def test_an_id_with_ram_in_it_is_not_taken_for_atari(monkeypatch):
    monkeypatch.setitem(
        gymnasium.registry, "Skate-ramp-v0", gymnasium.envs.registration.EnvSpec("Skate-ramp-v0", Copy)
    )
    assert open_task("Skate-ramp-v0", {}).observations.size == 1


def test_paths_are_fixed_before_the_environment_changes_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(misbehaving("moves", "--out", "here", "--frames", 50, "--workers", 0)) == 0
    assert erl.resume("here", frames=100).finished and erl.evaluate("here")["episodes"] == 10
    assert Path.cwd() == tmp_path and (tmp_path / "here/policy.safetensors").is_file()


@linux_only
def test_no_simulator_outlives_a_run_that_is_killed(tmp_path):
    keywords = f'{{"behaviour": "launches", "notes": "{tmp_path}"}}'
    flags = ["--env-kwargs", keywords, "--workers", 2, "--reuse-envs", "--out", tmp_path / "run"]

    def living():
        return [note for note in tmp_path.glob("simulator-*") if is_running(note.name.partition("-")[2])]

    with command(*misbehaving("launches", *flags)):
        wait_for(lambda: (tmp_path / "run/policy.safetensors").exists() and len(living()) >= 2)
    wait_for(lambda: not living())

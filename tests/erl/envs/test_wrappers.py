"""Wrappers and stacked frames reach everything that plays, and tracked entries read as they are asked to."""

import gymnasium
import numpy as np
import pytest
from PIL import Image

import erl
from erl.cli import main
from erl.studies import compare
from tests.faulty_envs import Drift
from tests.quirky_envs import Copy, alone
from tests.runs import TINY, assert_same_run, tiny


class Paid(gymnasium.RewardWrapper):
    def __init__(self, env, times=1, plus=0):
        super().__init__(env)
        self.times, self.plus = times, plus

    def reward(self, reward):
        return self.times * reward + self.plus


# Innermost first, so each step pays 2 * (0 * reward + 3).
WRAPPERS = [f"{__file__}:Paid,times=0,plus=3", f"{__file__}:Paid,times=2", "TimeLimit,max_episode_steps=4"]
SHAPED = {
    "env": "tests.faulty_envs:Drift",
    "wrapper": WRAPPERS,
    "frame_stack": 3,
    "max_episode_steps": "auto",
}


def test_wrappers_reach_workers_resume_evaluation_video_and_the_saved_policy(tmp_path):
    flags = [word for each in WRAPPERS for word in ("--wrapper", each)]
    flags += ["--env", SHAPED["env"], "--frame-stack", "3", "--workers", "1", "--frames", "60"]
    assert main([*flags, "--out", str(tmp_path)]) == 0
    run = erl.resume(tmp_path, frames=200, workers=0)
    assert run.test_return == 24 and set(run.log("population").fitness.dropna()) == {24}
    assert erl.evaluate(tmp_path, video=tmp_path / "film.gif")["mean"] == 24
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == 5
    assert erl.evaluate(tmp_path, wrapper=[f"{__file__}:Paid,times=0,plus=1", WRAPPERS[2]])["mean"] == 4

    env = run.policy.wrap(Drift())
    assert env.observation_space.shape == (3, 2) and set(alone(run.policy, env, 2)) == {24}
    with pytest.raises(erl.InputError, match=r"play in policy\.wrap"):
        run.policy.act(np.zeros(2))


def test_wrappers_reach_a_study(tmp_path):
    variants = {"wrapped": {}, "halved": {"wrapper": [WRAPPERS[0], WRAPPERS[2]]}}
    result = compare(**TINY | SHAPED | {"frames": 60}, variants=variants, seeds=1, jobs=1, out=tmp_path)
    assert result.runs.set_index("variant").test_return.to_dict() == {"wrapped": 24, "halved": 12}


def test_options_may_be_written_as_python_writes_them(tmp_path):
    plain = erl.train(tiny(tmp_path / "plain", frames=100))
    shaped = erl.train(tiny(tmp_path / "shaped", frames=100, wrapper="ReshapeObservation,shape=(3, 1)"))
    assert shaped.policy.act(np.ones((3, 1))) == plain.policy.act(np.ones(3))


class Glimpse(Copy):
    """The target is shown once, and only the second step is paid."""

    length = 2

    def step(self, action):
        _, reward, _, truncated, info = super().step(action)
        return np.float32([0]), reward * truncated, truncated, False, info


def test_stacked_frames_give_a_memory(tmp_path):
    settings = {
        "env": Glimpse,
        "frames": 2000,
        "hidden": (16,),
        "critic_hidden": (32, 32),
        "test_episodes": 30,
    }
    settings |= {"learners": "td3", "population": 0, "updates_per_frame": 1, "validation_episodes": 10}
    scores = [erl.train(tiny(tmp_path / str(n), frame_stack=n, **settings)).test_return for n in (1, 2)]
    assert scores[0] < -0.35 and scores[1] > -0.2


class RunningMean(gymnasium.wrappers.NormalizeObservation):
    pass


@pytest.mark.parametrize("wrapper", [gymnasium.wrappers.NormalizeReward, RunningMean])
def test_a_wrapper_with_running_statistics_is_warned_of_by_name(tmp_path, caplog, wrapper):
    erl.train(tiny(tmp_path, env=lambda: gymnasium.wrappers.ClipReward(wrapper(Copy()), -9, 9), frames=50))
    assert f"wrapped in {wrapper.__name__}, whose running statistics cannot be saved" in caplog.text


@pytest.mark.parametrize("steps", [30, 500])
def test_a_cap_replaces_a_limit_inside_a_factory(tmp_path, steps):
    def make():
        return gymnasium.make("Pendulum-v1")

    run = erl.train(tiny(tmp_path, env=make, max_episode_steps=steps, frames=500, learners="none"))
    assert run.log("population").episode_length.iloc[0] == steps


class Succeeding(Copy):
    def step(self, action):
        return *super().step(action)[:4], {"is_success": None if self.steps == 1 else self.steps > 3}


@pytest.mark.parametrize("frame_skip", [1, 3])
def test_a_tracked_entry_reads_as_its_sum_last_value_mean_or_peak(tmp_path, frame_skip):
    keys = [f"is_success{how}" for how in ("", ":last", ":mean", ":max")]
    run = erl.train(tiny(tmp_path, env=Succeeding, track_info=keys, frames=50, frame_skip=frame_skip))
    expected = {"is_success": 2, "is_success_last": 1, "is_success_mean": 0.5, "is_success_max": 1}
    assert {name: run.log()[f"info_{name}"].iloc[-1] for name in expected} == expected
    assert erl.evaluate(tmp_path)["info"] == expected


def halved_cheetah():
    return Paid(gymnasium.make("HalfCheetah-v5", max_episode_steps=10), times=0.5)


def test_a_wrapped_mujoco_task_is_reused_and_leaves_no_file(tmp_path, monkeypatch, capfd):
    pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)
    runs = [erl.train(tiny(str(n), env=f"{__file__}:halved_cheetah", frames=200, workers=n)) for n in (0, 1)]
    assert_same_run("0", "1")
    assert runs[0].config.reuse_envs and "WARNING" not in capfd.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]

"""Wrappers and stacked frames apply wherever episodes are played, and running normalisers are removed."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

import erl
from erl.cli import main
from erl.envs.task import open_task
from erl.envs.wrappers import WrapperConfig
from erl.studies import compare
from tests.envs import Sampled
from tests.faulty_envs import Drift
from tests.quirky_envs import Copy, plain_loop_returns
from tests.runs import TINY, UNPROBED, assert_same_run, tiny


class Paid(gymnasium.RewardWrapper):
    def __init__(self, env, times=1, plus=0):
        super().__init__(env)
        self.times, self.plus = times, plus

    def reward(self, reward):
        return self.times * reward + self.plus


# Innermost first, so each step pays 2 * (0 * reward + 3).
WRAPPERS = [f"{__file__}:Paid,times=0,plus=3", f"{__file__}:Paid,times=2", "TimeLimit,max_episode_steps=4"]
WRAPPED = {
    "env": "tests.faulty_envs:Drift",
    "wrapper": WRAPPERS,
    "frame_stack": 3,
    "max_episode_steps": "auto",
}


def test_wrappers_reach_workers_resume_evaluation_video_and_the_saved_policy(tmp_path):
    flags = [word for each in WRAPPERS for word in ("--wrapper", each)]
    flags += ["--env", WRAPPED["env"], "--frame-stack", "3", "--workers", "1", "--frames", "60"]
    assert main([*flags, "--out", str(tmp_path)]) == 0
    run = erl.resume(tmp_path, frames=200, workers=0)
    assert run.test_return == 24 and set(run.log("population").fitness.dropna()) == {24}
    assert erl.evaluate(tmp_path, video=tmp_path / "film.gif")["mean"] == 24
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == 5
    assert erl.evaluate(tmp_path, wrapper=[f"{__file__}:Paid,times=0,plus=1", WRAPPERS[2]])["mean"] == 4

    env = run.policy.wrap(Drift())
    assert env.observation_space.shape == (3, 2) and set(plain_loop_returns(run.policy, env, 2)) == {24}
    with pytest.raises(erl.InputError, match=r"play in policy\.wrap"):
        run.policy.act(np.zeros(2))


def test_wrappers_reach_a_study(tmp_path):
    variants = {"wrapped": {}, "halved": {"wrapper": [WRAPPERS[0], WRAPPERS[2]]}}
    result = compare(**TINY | WRAPPED | {"frames": 60}, variants=variants, seeds=1, jobs=1, out=tmp_path)
    assert result.runs.set_index("variant").test_return.to_dict() == {"wrapped": 24, "halved": 12}


def test_options_may_be_written_as_python_writes_them(tmp_path):
    plain = erl.train(tiny(tmp_path / "plain", frames=100))
    reshaped = erl.train(tiny(tmp_path / "reshaped", frames=100, wrapper="ReshapeObservation,shape=(3, 1)"))
    assert reshaped.policy.act(np.ones((3, 1))) == plain.policy.act(np.ones(3))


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
    settings |= UNPROBED | {"rollouts": 25, "reuse_envs": True}
    scores = [erl.train(tiny(tmp_path / str(n), frame_stack=n, **settings)).test_return for n in (1, 2)]
    assert scores[0] < -0.35 and scores[1] > -0.2


class RunningMean(gymnasium.wrappers.NormalizeObservation):
    pass


def as_in_cleanrl():
    env = gymnasium.wrappers.TransformObservation(
        RunningMean(Copy()), lambda seen: seen.clip(-0.1, 0.1), None
    )
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.wrappers.NormalizeReward(env))
    return gymnasium.wrappers.ClipReward(env, -0.1, 0.1)


@pytest.mark.parametrize(
    "settings",
    [{"env": as_in_cleanrl}, {"env": Copy, "wrapper": ["NormalizeObservation", "NormalizeReward"]}],
)
def test_running_normalisers_change_neither_the_policy_nor_its_score(tmp_path, settings):
    plain = erl.train(tiny(tmp_path / "plain", env=Copy, frames=100))
    run = erl.train(tiny(tmp_path / "wrapped", frames=100, **settings))
    assert run.test_return == erl.evaluate(run.policy, env=settings["env"])["mean"] == plain.test_return
    assert (
        plain_loop_returns(run.policy, run.policy.wrap(settings["env"]()))
        == plain_loop_returns(plain.policy, Copy())
    ).all()


def test_a_frozen_normaliser_is_part_of_the_task():
    def make():
        env = RunningMean(Copy())
        env.update_running_mean = False
        return env

    assert isinstance(open_task(make, {}, WrapperConfig(raw_units=True)).source.make(), RunningMean)


CARDS = spaces.MultiDiscrete([5, 3], start=[1, -1])


@pytest.mark.parametrize(
    "wrapper_config",
    [WrapperConfig(frame_stack=2), WrapperConfig(wrappers=("FrameStackObservation,stack_size=2",))],
)
@pytest.mark.parametrize(
    "space",
    [
        CARDS,
        spaces.Discrete(4),
        spaces.MultiBinary(3),
        spaces.Dict(a=spaces.Tuple([CARDS, spaces.MultiBinary(2)])),
    ],
)
def test_stacked_choices_and_bits_are_coded_as_single_ones_are(space, wrapper_config):
    single, task = (open_task(lambda: Sampled(space), {}, each) for each in (WrapperConfig(), wrapper_config))
    assert task.observations.size == 2 * single.observations.size and not task.observations.continuous().any()
    one, both = (
        each.observations.encode(each.source.make().reset(seed=0)[0], batched=False)
        for each in (single, task)
    )
    assert set(both.ravel()) <= {0, 1} and both.sum() == 2 * one.sum()


def test_a_policy_that_reads_stacked_choices_as_a_box_still_does():
    box = open_task(lambda: Sampled(spaces.Box(-1, 5, (2, 2), np.int64)), {})
    task = open_task(lambda: Sampled(CARDS), {}, WrapperConfig(frame_stack=2))
    seen = task.as_seen_by(box.observations, box.actions).observations
    assert seen.encode([[5, -1], [2, 0]], batched=False).tolist() == [[5, -1, 2, 0]]


@pytest.mark.parametrize("count", [2, 1000])
def test_too_large_a_stack_is_refused_before_it_is_allocated(monkeypatch, count):
    monkeypatch.setattr("erl.envs.stacking.FrameStackObservation", None)
    with pytest.raises(erl.InputError, match=f"--frame-stack {count} makes .* limit is 100,000"):
        open_task(lambda: Sampled(spaces.Box(0, 1, (100_000,))), {}, WrapperConfig(frame_stack=count))


def test_another_librarys_vector_of_environments_is_refused_with_the_remedy():
    with pytest.raises(erl.InputError, match="makes a single environment"):
        open_task(lambda: SimpleNamespace(step_async=None, close=lambda: None), {})


@pytest.mark.parametrize("steps", [30, 500])
def test_a_cap_replaces_a_limit_inside_a_factory(tmp_path, steps):
    def make():
        return gymnasium.make("Pendulum-v1")

    run = erl.train(tiny(tmp_path, env=make, max_episode_steps=steps, frames=500, learners="none"))
    assert run.log("population").episode_length.iloc[0] == steps


def halved_cheetah():
    return Paid(gymnasium.make("HalfCheetah-v5", max_episode_steps=10), times=0.5)


def test_a_wrapped_mujoco_task_is_reused_and_leaves_no_file(tmp_path, monkeypatch, capfd):
    pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)
    runs = [erl.train(tiny(str(n), env=f"{__file__}:halved_cheetah", frames=200, workers=n)) for n in (0, 1)]
    assert_same_run("0", "1")
    assert runs[0].config.reuse_envs and "WARNING" not in capfd.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]


def test_another_environment_is_evaluated_without_its_running_normalisers(tmp_path):
    run = erl.train(tiny(tmp_path, env=Copy, frames=50, learners="none"))
    assert erl.evaluate(run.policy, env=as_in_cleanrl)["mean"] == run.test_return
    assert erl.evaluate(run.policy, env=Copy, wrapper="NormalizeReward")["mean"] == run.test_return

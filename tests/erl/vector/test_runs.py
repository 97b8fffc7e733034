"""Whole runs on vector environments, and what is refused."""

import logging

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec
from PIL import Image

import erl
from erl.cli import main
from erl.envs.task import open_task
from erl.envs.wrappers import WrapperConfig
from erl.hybrid.build.engine import assemble
from erl.studies import compare
from tests.runs import TINY, assert_same_run, log, tiny
from tests.vector_envs import Countdown, never_repeating, walks

CARTPOLES = {"env": "CartPole-v1", "env_kwargs": {"num_envs": 8}}
COUNTDOWN = "tests.vector_envs:Countdown"


def test_with_a_seed_for_each_lane_training_equals_that_on_one_environment(tmp_path):
    for name, keywords in [("one", {}), ("lanes", {"num_envs": 3})]:
        settings = {"learners": "sac", "split": "fixed", "frame_cost": 0.1, "eval_every": 10**6}
        erl.train(tiny(tmp_path / name, env_kwargs=keywords, frames=777, **settings))
    for name in ("population", "learners"):
        assert log(tmp_path / "one", name).equals(log(tmp_path / "lanes", name))


@pytest.mark.parametrize(
    "settings",
    [
        CARTPOLES | {"learners": "none", "population": 20},
        CARTPOLES | {"learners": "dqn", "frame_stack": 2},
        {
            "env": COUNTDOWN,
            "env_kwargs": {"mode": "SameStep"},
            "max_episode_steps": "auto",
            "learners": "none",
        },
        {"env": "tests.vector_envs:SeededWhenMade", "learners": "none"},
    ],
)
def test_the_limit_is_exact_and_a_run_resumes_and_scores_exactly(tmp_path, settings):
    whole = erl.train(tiny(tmp_path / "whole", **settings, frames=1501))
    assert whole.frames == log(whole.folder).frames.iloc[-1] == 1501
    assert erl.evaluate(whole.folder)["mean"] == whole.test_return

    def stop(row):
        if row["generation"] == 2:
            raise erl.Stop

    stopped = erl.train(tiny(tmp_path / "stopped", **settings, frames=1501), on_generation=stop)
    assert stopped.frames < 1501
    assert_same_run(erl.resume(stopped.folder).folder, whole.folder)


def test_a_policy_from_lanes_plays_one_environment_and_is_exported_and_filmed(tmp_path):
    run = erl.train(tiny(tmp_path / "run", **CARTPOLES, learners="none", frame_stack=2, frames=300))
    env = run.policy.wrap(gymnasium.make("CartPole-v1"))
    assert run.policy.act(env.reset(seed=0)[0]) in (0, 1)
    assert main(["export", str(run.folder), "--to", str(tmp_path / "policy.onnx")]) == 0
    erl.evaluate(run.folder, episodes=1, video=tmp_path / "film.gif")
    with Image.open(tmp_path / "film.gif") as film:
        assert film.size == (600, 400) and film.n_frames > 1


def test_a_network_with_memory_plays_in_lanes_as_in_one_environment(tmp_path):
    for name, keywords in [("one", {}), ("lanes", {"num_envs": 3})]:
        erl.train(tiny(tmp_path / name, env_kwargs=keywords, frames=250, network="gru", learners="none"))
    assert log(tmp_path / "one", "population").equals(log(tmp_path / "lanes", "population"))


def test_the_test_environment_may_be_a_single_one(tmp_path):
    run = erl.train(tiny(tmp_path, **CARTPOLES, test_env="CartPole-v1", learners="none", frames=300))
    assert erl.evaluate(tmp_path, env="CartPole-v1")["mean"] == run.test_return


def test_a_study_runs_on_lanes(tmp_path):
    settings = {name: TINY[name] for name in ("hidden", "max_episode_steps", "test_episodes")}
    result = compare(
        **CARTPOLES,
        **settings,
        learners="none",
        frames=300,
        seeds=2,
        jobs=1,
        out=tmp_path,
        selection=["tournament", "rank"],
    )
    assert result.runs.frames.tolist() == [300] * 4


def test_the_default_population_fills_the_lanes():
    def population(**settings):
        config = erl.Config(
            env="CartPole-v1", env_kwargs={"num_envs": 48}, learners="none", hidden=4, **settings
        )
        return assemble(config.replace(frame_cost=0.1)).config.population

    assert population() == 48 and population(fitness_episodes=2) == 24 and population(population=7) == 7
    assert population(evolution="es") == 48


def test_idle_lanes_count_as_a_cost_of_evaluating_but_not_as_its_steps(tmp_path):
    def evaluations(lanes):
        settings = {"env_kwargs": {"num_envs": lanes}, "learners": "none", "frames": 5000}
        return log(erl.train(tiny(tmp_path / str(lanes), **settings)).folder)

    narrow, wide = evaluations(2), evaluations(8)
    assert wide.test_return.count() < narrow.test_return.count()
    assert wide.evaluation_frames.iloc[-1] < narrow.evaluation_frames.iloc[-1]


def test_a_run_says_that_it_does_not_repeat_and_uses_no_workers(tmp_path, caplog):
    with caplog.at_level(logging.WARNING, "erl"):
        erl.train(tiny(tmp_path, env=never_repeating, learners="none", frames=100, workers=2))
    assert "neither repeat nor resume exactly" in caplog.text and "no workers are used" in caplog.text


def test_check_describes_the_lanes(capsys):
    assert main(["check", "CartPole-v1", "--env-kwargs", '{"num_envs": 32}']) == 0
    report = capsys.readouterr().out
    assert "32 lanes and NEXT_STEP autoreset" in report and "the limit is 500" in report


def test_an_id_with_only_a_vector_entry_point_is_a_vector(monkeypatch):
    for name, keywords in [("Own-v0", {}), ("Six-v0", {"num_envs": 6})]:
        monkeypatch.setitem(
            gymnasium.registry, name, EnvSpec(name, vector_entry_point=COUNTDOWN, kwargs=keywords)
        )
    assert [open_task(name, {}).lanes for name in ("Own-v0", "Six-v0")] == [4, 6]
    assert open_task("Six-v0", {"num_envs": 9}).lanes == open_task("Six-v0", {"num_envs": "9"}).lanes == 9


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_a_higher_step_cap_is_passed_to_the_simulator(mode):
    task = open_task("CartPole-v1", {"num_envs": 2, "vectorization_mode": mode}, max_episode_steps=700)
    with task.source.make() as env:
        observation, steps, ended = env.reset(seed=0)[0], 0, False
        while not ended:
            observation, _, terminated, truncated, _ = env.step(int(observation @ [0.1, 0.5, 10, 2] > 0))
            steps, ended = steps + 1, terminated or truncated
    assert steps == 700


def test_a_time_limit_that_cannot_be_raised_is_named():
    with pytest.raises(erl.InputError, match="after 500 steps, so they cannot last 700"):
        open_task(lambda: gymnasium.make_vec("CartPole-v1", 2), {}, max_episode_steps=700)


def test_gymnasiums_wrappers_are_taken_in_their_vector_form(tmp_path):
    run = erl.train(
        tiny(tmp_path, **CARTPOLES, wrapper="ClipReward,max_reward=0.25", learners="none", frames=1)
    )
    assert run.test_return == 0.25 * erl.evaluate(tmp_path, wrapper=[])["mean"]


def test_an_array_in_track_info_is_refused_before_the_run():
    with pytest.raises(erl.InputError, match="one number for each lane"):
        assemble(erl.Config(env=walks, env_kwargs={"mask": "info"}, track_info="action_mask"))


def without_mode():
    env = Countdown()
    env.metadata = {}
    return env


@pytest.mark.parametrize(
    ("env", "keywords", "wrapping", "message"),
    [
        (without_mode, {}, {}, "autoreset_mode"),
        (Countdown, {}, {"frame_skip": 2}, "Repeat the action inside"),
        (
            Countdown,
            {},
            {"wrappers": ("NormalizeObservation",)},
            "normalises observations and rewards by itself",
        ),
        (
            "Pendulum-v1",
            {"num_envs": 2, "wrappers": [gymnasium.wrappers.NormalizeReward]},
            {},
            "NormalizeReward in its lanes",
        ),
        (Countdown, {}, {"wrappers": ("TimeAwareObservation",)}, "is for one environment"),
        (Countdown, {}, {"wrappers": (lambda env: None,)}, "must return a VectorEnv"),
        ("CartPole-v1", {"num_envs": 0}, {}, "from 1 to 65,536"),
        ("Pendulum-v1", {"num_envs": 10**7}, {}, "from 1 to 65,536"),
        ("Pendulum-v1", {"num_envs": 2.5}, {}, "whole number"),
    ],
)
def test_what_lanes_cannot_do_is_refused_with_the_remedy(env, keywords, wrapping, message):
    with pytest.raises(erl.InputError, match=message):
        open_task(env, keywords, WrapperConfig(**wrapping))


@pytest.mark.parametrize("learner", ["exit", "muzero", "dqn,hindsight_share=0.5"])
def test_learners_that_need_one_environment_are_refused_before_the_run(learner):
    with pytest.raises(erl.InputError, match="is a vector environment"):
        assemble(erl.Config(**CARTPOLES, learners=learner))

"""A guessed step cap is raised for episodes that end by themselves."""

from types import SimpleNamespace

import pytest

import erl
from erl.envs.task import open_task
from erl.rollout.jobs import Episode, Job
from erl.rollout.step_caps import StepCap
from tests.quirky_envs import Copy, plain_loop_returns
from tests.runs import UNPROBED, assert_same_run, tiny
from tests.stopped_runs import crashed


class Lasting(Copy):
    """It pays 1 a step, and ends as `ending` says: at step `length`, at a random later step, or never."""

    def __init__(self, ending, length=70):
        self.ending, self.end = ending, length

    def step(self, action):
        observation = super().step(action)[0]
        is_over = self.steps == self.end + (self.ending == "late") * int(50 * abs(self.target))
        return (
            observation,
            1.0,
            is_over and self.ending in ("terminated", "late"),
            is_over and self.ending == "truncated",
            {},
        )


def settings(out, ending):
    env = {"env": f"{__file__}:Lasting", "env_kwargs": {"ending": ending}, "out": out, "frames": 2000}
    return (
        env
        | UNPROBED
        | {"max_episode_steps": "auto", "endless_cap": 20, "frame_cost": 1.9, "learners": "none"}
    )


@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_training_and_tests_reach_the_environments_own_limit_and_resume_so(tmp_path, ending):
    run = erl.train(tiny(**settings(tmp_path / "whole", ending)))
    assert (
        run.test_return
        == erl.evaluate(run.folder)["mean"]
        == plain_loop_returns(run.policy, Lasting(ending), 1)
        == 70
    )
    assert run.log("population").episode_length.max() == 70
    given = tiny(**settings(tmp_path / "stopped", ending), checkpoint_every=1).model_dump(exclude_unset=True)
    assert_same_run(run.folder, erl.resume(crashed(given, frames=1000)).folder)


def test_episodes_that_merely_end_late_are_tested_whole_and_trained_short(tmp_path):
    run = erl.train(tiny(**settings(tmp_path, "late")))
    lengths = [70 + int(50 * abs(Copy().reset(seed=seed)[0][0])) for seed in run.policy.info["test_seeds"]]
    assert run.test_return == erl.evaluate(tmp_path)["mean"] == sum(lengths) / 2
    assert run.log("population").episode_length.max() == 20


def test_evaluate_plays_episodes_that_are_longer_than_any_tested_one_to_their_end(tmp_path):
    policy = erl.train(tiny(**settings(tmp_path, "late") | {"frames": 200})).policy
    late = erl.evaluate(policy, episodes=3, env_kwargs={"ending": "late", "length": 400})
    assert late["returns"] == [400 + int(50 * abs(Copy().reset(seed=seed)[0][0])) for seed in late["seeds"]]
    assert erl.evaluate(policy, episodes=1, env=lambda: Lasting("truncated", 1200))["mean"] == 1200


class StuckOnce(Lasting):
    """The first episode that is followed past the cap never ends, as if that policy were stuck."""

    stuck_seed = None

    def reset(self, *, seed=None, options=None):
        self.seed = seed
        return super().reset(seed=seed)

    def step(self, action):
        if self.steps == 20 and StuckOnce.stuck_seed is None:
            StuckOnce.stuck_seed = self.seed
        observation, reward, terminated, *rest = super().step(action)
        falls_early = self.seed % 2 and self.steps == 5
        return observation, reward, falls_early or (terminated and self.seed != self.stuck_seed), *rest


def test_after_an_endless_episode_only_the_last_test_is_followed_past_the_cap(tmp_path):
    changes = {"env": StuckOnce, "eval_every": 300, "test_episodes": 6, "frames": 1000}
    run = erl.train(tiny(**settings(tmp_path, "terminated") | changes))
    seeds, scores = run.policy.info["test_seeds"], run.log().test_return.dropna()
    assert scores.iloc[-2] == pytest.approx(sum(5 if seed % 2 else 20 for seed in seeds) / 6)
    assert (
        scores.iloc[-1] == pytest.approx(sum(5 if seed % 2 else 70 for seed in seeds) / 6) != scores.iloc[-2]
    )


def test_an_endless_task_keeps_the_cap_and_says_so(tmp_path, caplog):
    assert erl.train(tiny(**settings(tmp_path, "never"))).test_return == 20
    assert "cut at 20 steps" in caplog.text


@pytest.mark.parametrize(
    ("frame_cost", "steps"),
    [(0.01, [100_000, 0, 0]), (1, [10_000, 0, 0]), (4, [2500, 5000, 0]), (16, [0, 5000, 0])],
)
def test_on_a_slow_simulator_the_trial_of_an_endless_episode_waits_for_a_long_run(frame_cost, steps):
    def start(jobs):
        return lambda: [Episode(0.0, job.step_cap, capped=True) for job in jobs]

    task, job, taken = open_task(Lasting, {"ending": "never"}), Job("member", None, 0, 1000), []
    cap = StepCap(task, frame_cost)
    for frames in (1000, 100_000, 1_000_000):
        taken.append(cap.review(SimpleNamespace(start=start), start([job])(), job, frames))
        assert cap.is_endless
        state, cap = cap.state(), StepCap(task, frame_cost)
        cap.restore(state)
    assert taken == steps

"""Long episodes get brief evaluations, and the last one is always full."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import erl
from erl.champion.racing import Candidate
from erl.envs.task import open_task
from erl.hybrid.evaluation.evaluator import Evaluator
from erl.hybrid.evaluation.plan import Plan
from erl.policies.policy import planner_of
from erl.probes.worker_consistency import random_actor
from erl.rollout.jobs import TRAIN
from erl.rollout.local import LocalRunner
from erl.seeds import Seeds
from populations.networks.acting import Exploration
from tests.runs import TINY, assert_same_run, log


class Endless(gymnasium.Env):
    """It does next to nothing, since these tests take many steps."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    observation = np.ones(1, np.float32)

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, -1 - abs(action.item()), False, False, {}


LONG = {name: value for name, value in TINY.items() if name != "test_episodes"} | {
    "env": f"{__name__}:Endless",
    "play": "together",
    "max_episode_steps": 750,
    "population": 2,
    "learners": "none",
    "frames": 45_000,
    "validation_episodes": 4,
}


def test_the_first_champion_costs_one_short_test_and_the_last_gets_a_whole_one(tmp_path):
    run = erl.train(erl.Config(**LONG, out=tmp_path / "whole"))
    tested = log(run.folder).dropna(subset="test_return")
    assert tested["test_episodes"].tolist() == [4, 4, 10][-len(tested) :]
    assert tested["evaluation_frames"].iloc[0] == 4 * 750
    assert len(run.policy.info["test_seeds"]) == 10

    erl.train(erl.Config(**LONG | {"frames": 6000}, out=tmp_path / "extended"))
    erl.resume(tmp_path / "extended", frames=LONG["frames"])
    assert_same_run(tmp_path / "whole", tmp_path / "extended")


def test_a_champion_that_stays_to_the_end_is_tested_again_in_full(tmp_path):
    run = erl.train(
        erl.Config(**LONG | {"frames": 3000}, mutation_rate=0, normalize_observations=False, out=tmp_path)
    )
    assert (run.policy.info["frames"], len(run.policy.info["test_seeds"])) == (1500, 10)
    (kept,) = tmp_path.glob("policies/frames-*")
    assert erl.load_policy(kept).info == run.policy.info


def test_a_stop_and_a_time_limit_end_with_a_whole_test(tmp_path, monkeypatch):
    monkeypatch.setattr("erl.hybrid.loop._PATIENCE", 600)  # however busy this machine is

    def stop(row):
        assert row["test_episodes"] == 4
        raise erl.Stop

    stopped = erl.train(erl.Config(**LONG, out=tmp_path / "stopped"), on_generation=stop)
    timed = erl.train(erl.Config(**LONG, out=tmp_path / "timed", time_limit=1e-6))
    for run in (stopped, timed):
        assert run.log()["test_episodes"].tolist() == [len(run.policy.info["test_seeds"])] == [10]


@pytest.mark.parametrize(
    "given", [{"test_episodes": 10}, {"eval_every": 1500}, {"stop_at": 1e9}, {"brief_evaluations": False}]
)
def test_a_user_who_sets_the_evaluations_gets_full_ones(tmp_path, given):
    run = erl.train(erl.Config(**LONG | {"frames": 3000}, **given, out=tmp_path))
    assert not run.config.brief_evaluations and log(tmp_path)["evaluation_frames"].iloc[0] >= 10 * 750


def test_a_champion_that_is_tested_again_keeps_its_spread_and_its_search():
    tasks = {TRAIN: open_task("Pendulum-v1", {})}
    noisy = replace(random_actor(tasks[TRAIN]), exploration=Exploration(np.zeros(1)), planner="the search")
    evaluator, runner = Evaluator(tasks, Seeds(0), 2, 3, {}), LocalRunner(tasks)
    evaluator.evaluate(runner, Plan([Candidate("one", "one", noisy.greedy(), noisy)], 1, 200, most_tests=1))
    champion = evaluator.evaluate(runner, Plan([], 2, 200)).champion
    assert len(champion.info["test_seeds"]) == 3 and planner_of(champion) == "the search"
    assert len(np.unique(champion.predict(np.ones((9, 3)), deterministic=False)[0])) == 9

"""NaNs from the environment, diverging learners, and the limits."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import erl
from erl.champion.racing import Candidate
from erl.cli import main
from erl.envs.task import open_task
from erl.hybrid.build.engine import assemble
from erl.hybrid.evaluation import testing
from erl.hybrid.evaluation.evaluator import Evaluator
from erl.hybrid.evaluation.plan import Plan
from erl.hybrid.sampler import FAULTY_GENERATIONS
from erl.probes.worker_consistency import random_actor
from erl.rollout.jobs import TRAIN, Episode, Job, was_avoidable
from erl.rollout.local import LocalRunner
from erl.seeds import Seeds
from tests.faulty_envs import drift
from tests.quirky_envs import Copy
from tests.runs import assert_same_run, log


@pytest.fixture
def flag(tmp_path):
    (tmp_path / "flag").touch()
    return tmp_path / "flag"


def engine_after(generations, **changes):
    engine = assemble(erl.Config(**drift(None, **changes)))
    with closing(LocalRunner(engine.tasks)) as runner:
        return engine, [engine.generation(runner) for _ in range(generations)]


def arrays_in(tree):
    if isinstance(tree, dict | list):
        return [
            array for part in (tree.values() if isinstance(tree, dict) else tree) for array in arrays_in(part)
        ]
    return [tree] if isinstance(tree, np.ndarray) else []


@pytest.mark.parametrize("what", ["reward", "observation"])
def test_faulty_episodes_are_counted_and_reach_nothing(flag, caplog, what):
    keywords = {"fault": what, "flag": str(flag), "every": 3}
    engine, reports = engine_after(8, env_kwargs=keywords, buffer_size=1000, eval_every=10**6)
    episodes = [episode for report in reports for episode in report.episodes]
    faulty = [episode for episode in episodes if episode.fault]
    assert 0 < len(faulty) == engine.counters.faults < len(episodes)
    assert f"{what} is NaN or infinite at step 5 of " in caplog.text
    assert engine.budget.frames == sum(episode.length for episode in episodes)
    replay = engine.portfolio.replay
    assert len(replay) == engine.budget.frames - 5 * len(faulty)
    kept = [replay.read(0, len(replay)), engine.normaliser.state(), engine.population.state()]
    assert all(np.isfinite(array).all() for array in arrays_in(kept))
    assert not engine.portfolio.resets.any()


@pytest.mark.parametrize("env", [drift(None)["env"], "CartPole-v1"])
def test_a_member_with_nan_actions_ranks_last_and_harms_no_other(env):
    engine, _ = engine_after(0, env=env, learners="none")
    runner, actors = LocalRunner(engine.tasks), engine.population.actors(engine.normaliser.scaling)
    jobs = [
        Job("sound", actors[1], 3, 12),
        Job("broken", replace(actors[0], weights=actors[0].weights * np.nan), 3, 12),
    ]
    sound, broken = runner.play(jobs)
    assert broken.fault == "an action is NaN or infinite at step 1 of broken, seed 3"
    assert sound == runner.play(jobs[:1])[0]

    state = engine.population.state()
    state["genomes"][engine.population.members[0].species][0] = np.nan
    engine.population.restore(state)
    report = engine.generation(runner).latest("population")
    assert np.isnan(report.fitness[0]) and np.isfinite(report.fitness[1:]).all()
    assert report.outcome.fates[0] == "discarded"
    assert all(np.isfinite(genomes).all() for genomes in engine.population.state()["genomes"].values())


def test_lasting_nans_stop_the_run_with_the_cause_until_they_are_mended(tmp_path, flag):
    flag.unlink()
    config = erl.Config(
        **drift(tmp_path / "run", checkpoint_every=1, env_kwargs={"fault": "reward", "flag": str(flag)})
    )
    with pytest.raises(erl.RunError, match=r"a reward is NaN or infinite at step 5 of member \d+, seed"):
        erl.train(config, on_generation=lambda row: row["generation"] == 4 and flag.touch())
    progress = log(tmp_path / "run")
    assert len(progress) == 4 + FAULTY_GENERATIONS - 1
    assert list(progress["faults"] > 0) == [False] * 4 + [True] * (FAULTY_GENERATIONS - 1)
    flag.unlink()
    whole = erl.train(config.replace(out=tmp_path / "whole"))
    assert_same_run(erl.resume(tmp_path / "run").folder, whole.folder)


class UnluckyStarts(Copy):
    """Most starts lead to a fault, whatever the policy does."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, np.nan if self.target > -0.4 else reward, *rest


def test_unlucky_starts_that_all_members_share_do_not_stop_the_run():
    _, records = engine_after(
        25, env=UnluckyStarts, env_kwargs={}, learners="none", fitness_episodes=1, eval_every=10**6
    )
    all_faulty = "".join("x" if all(each.fault for each in record.episodes) else "." for record in records)
    assert "x" * FAULTY_GENERATIONS in all_faulty and "." in all_faulty


class Daring(Copy):
    """The action 1 pays ten times as much, and in the last step it may blow the simulator up."""

    action_space, length = Discrete(2), 2

    def __init__(self, fault):
        self.fault = fault

    def step(self, action):
        observation, _, *rest = super().step([0])
        if action and self.np_random.random() < 0.1:
            return (
                (observation, np.nan, *rest)
                if self.fault == "reward"
                else (observation * np.nan, 10, False, False, {})
            )
        return observation, 1 + 9 * action, *rest


@pytest.mark.parametrize("kernel", ["compiled", "torch"])
@pytest.mark.parametrize("fault", ["reward", "observation"])
def test_learners_meet_a_crash_that_a_policy_can_avoid_as_the_worst_of_endings(fault, kernel):
    settings = {"env": Daring, "env_kwargs": {"fault": fault}, "learners": "dqn", "kernel": kernel}
    engine, _ = engine_after(30, **settings, eval_every=10**6, buffer_size=1000)
    steps = engine.portfolio.replay.read(0, len(engine.portfolio.replay))
    crashes = steps["rewards"] < -100
    assert crashes.any() and np.isfinite(steps["steps"]).all()
    assert steps["terminal"][crashes].all() and (steps["steps"][crashes, 1] == 1).all()


def test_a_policy_that_crashes_loses_to_one_that_does_not():
    tasks = {TRAIN: open_task(Daring, {"fault": "reward"})}
    actor = random_actor(tasks[TRAIN]).greedy()
    biases = {"bold": 1, "safe": -1}
    candidates = [
        Candidate(name, name, replace(actor, weights=np.float32([*actor.weights[:-1], bias])))
        for name, bias in biases.items()
    ]
    for seed in range(5):
        evaluator = Evaluator(tasks, Seeds(seed), 40, 2, {})
        plan = Plan(candidates, 1, tasks[TRAIN].step_cap, training_had_faults=True)
        assert evaluator.evaluate(LocalRunner(tasks), plan).champion.info["origin"] == "safe"


def test_a_safe_member_is_the_champion_if_every_candidate_crashes():
    settings = {"env": Daring, "env_kwargs": {"fault": "reward"}, "learners": "none", "population": 8}
    engine, (record,) = engine_after(1, **settings, eval_every=1, validation_episodes=40, seed=6)
    assert np.nanmax(record.latest("population").fitness) == 20 and engine.evaluator.episodes.faults
    assert engine.evaluator.champions[-1].info["test_return"] == 2


def test_a_policy_that_falls_before_a_fault_has_not_avoided_it():
    faulty = Episode(np.nan, 50, fault="NaN")
    assert was_avoidable(faulty, Episode(1.0, 50)) and not was_avoidable(faulty, Episode(1.0, 9))


@pytest.mark.parametrize(("returns", "earned", "mean"), [((10, 8), 3, 7), ((-10, -4), -1, -8)])
def test_a_faulty_test_counts_as_what_it_earned_and_never_beats_a_sound_one(returns, earned, mean):
    episodes = [*(Episode(each, 5) for each in returns), Episode(np.nan, 2, fault="NaN", earned=earned)]
    assert testing.tested(episodes)["mean"] == mean


def test_one_learners_nan_does_not_touch_the_others_in_its_stack():
    states = []
    for poisoned in (False, True):
        engine, _ = engine_after(2, learners=("td3,max_grad_norm=1", "td3,max_grad_norm=1"), overlap=False)
        portfolio = engine.portfolio
        if poisoned:
            portfolio.load(0, portfolio.genome(0) * np.nan)
        before = portfolio.genome(1).copy()
        portfolio.schedule_updates(100)
        portfolio.train(engine.normaliser.scaling, np.random.default_rng)
        assert list(portfolio.resets) == [poisoned, 0]
        assert np.isfinite(portfolio.genome(0)).all() and (portfolio.genome(1) != before).any()
        states.append(list(arrays_in(portfolio.state()["learners"][1])))
    for calm, poisoned in zip(*states, strict=True):
        np.testing.assert_array_equal(calm, poisoned)


@pytest.mark.parametrize("overlap", [True, False])
def test_a_diverging_learner_is_reset_logged_and_never_migrates(tmp_path, caplog, overlap):
    wild = "td3,learning_rate=1e30,actor_learning_rate=1e30"
    changes = {"learners": (wild, "td3"), "allocator": "uniform", "migrants": 2, "updates_per_frame": 0.3}
    run = erl.train(erl.Config(**drift(tmp_path, overlap=overlap, frames=600, **changes)))
    resets = run.log("learners").groupby("learner")["resets"].last()
    assert resets["td3-0"] > 1 and resets["td3-1"] == 0
    assert "The learner td3-0 diverged in generation" in caplog.text
    assert set(run.log("population")["ancestor"].dropna()) == {"td3-1"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--population", "10001"], "population"),
        (["--population", "10000", "--hidden", "8192", "8192", "--learners", "none"], "Lower --population"),
        (["--buffer-size", "1e12"], "Lower --buffer-size"),
        (["--workers", "1025"], "workers"),
        (["--config", "huge.toml"], "larger than 1 MB"),
    ],
)
def test_what_is_beyond_a_limit_is_refused_before_anything_is_made(
    tmp_path, monkeypatch, capsys, words, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "huge.toml").write_text("# padding\n" * 200_000)
    assert main(["--env", "Pendulum-v1", "--out", "run", *words]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()

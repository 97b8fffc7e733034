"""NaNs from the environment, diverging learners, and the limits."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import erl
from erl.assembly import assemble
from erl.cli import main
from erl.loops.hybrid import FAULTY_GENERATIONS
from erl.rollout.jobs import Job
from erl.rollout.local import LocalRunner
from tests.faulty_envs import drift
from tests.runs import log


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
    report = engine.generation(runner)
    assert np.isnan(report.fitness[0]) and np.isfinite(report.fitness[1:]).all()
    assert report.turnover.fates[0] == "discarded"
    assert all(np.isfinite(genomes).all() for genomes in engine.population.state()["genomes"].values())


def test_lasting_nans_stop_the_run_with_the_cause_until_they_are_mended(tmp_path, flag):
    flag.unlink()
    config = erl.Config(**drift(tmp_path / "run", env_kwargs={"fault": "reward", "flag": str(flag)}))
    with pytest.raises(erl.RunError, match=r"a reward is NaN or infinite at step 5 of member \d+, seed"):
        erl.train(config, on_generation=lambda row: row["generation"] == 4 and flag.touch())
    progress = log(tmp_path / "run")
    assert len(progress) == 4 + FAULTY_GENERATIONS - 1
    assert list(progress["faults"] > 0) == [False] * 4 + [True] * (FAULTY_GENERATIONS - 1)
    flag.unlink()
    assert np.isfinite(erl.resume(tmp_path / "run").test_return)


def test_one_learners_nan_does_not_touch_the_others_in_its_stack():
    states = []
    for poisoned in (False, True):
        engine, _ = engine_after(2, learners=("td3,max_grad_norm=1", "td3,max_grad_norm=1"), overlap=False)
        portfolio = engine.portfolio
        if poisoned:
            portfolio.load(0, portfolio.genome(0) * np.nan)
        before = portfolio.genome(1).copy()
        portfolio.earn(100)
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

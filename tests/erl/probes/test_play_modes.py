"""However an environment is written, a run learns the same task as a plain loop on one instance."""

import json
import random
import shlex

import numpy as np
import pytest

import erl
from erl.cli import main
from tests import quirky_envs as quirky
from tests.runs import ROOT, assert_same_run
from tests.stopped_runs import command, crashed, linux_only

QUICK = {
    "frames": 1500,
    "warmup_frames": 100,
    "updates_per_frame": 0.5,
    "hidden": (16,),
    "critic_hidden": (32, 32),
    "batch_size": 32,
    "learners": "td3",
    "population": 4,
    "validation_episodes": 14,
    "test_episodes": 14,
    "workers": 0,
}


def named(env):
    return f"{quirky.__file__}:{env}"


@pytest.mark.parametrize(
    ("env", "keywords"),
    [
        (quirky.NextLevel, {}),
        (quirky.Rewound, {}),
        (quirky.Deck, {}),
        (quirky.ClassCounter, {}),
        (quirky.Drawing, {"source": "numpy"}),
        (quirky.InAModule, {}),
        (quirky.OneConnection, {}),
        pytest.param(quirky.Locking, {"path": "lock"}, marks=linux_only),
        pytest.param(quirky.LockingAndRewound, {"path": "lock"}, marks=linux_only),
    ],
)
def test_the_logged_score_holds_in_a_plain_loop(tmp_path, monkeypatch, env, keywords):
    monkeypatch.chdir(tmp_path)
    run = erl.train(erl.Config(env=env, env_kwargs=keywords, **QUICK))
    returns = quirky.plain_loop_returns(run.policy, env(**keywords))
    assert returns.mean() > -0.8
    assert abs(run.test_return - returns.mean()) < 3 * returns.std() * np.sqrt(1 / 14 + 1 / 28)


@pytest.mark.parametrize("source", ["numpy", "python", "module", "helper", "space", "torch", "unseeded"])
def test_a_run_repeats_and_resumes_whichever_generator_it_draws_from(tmp_path, source):
    settings = QUICK | {"env": named("Drawing"), "env_kwargs": {"source": source}, "frames": 300}
    settings |= {"checkpoint_every": 50, "test_episodes": 4, "validation_episodes": 2}
    whole = erl.train(erl.Config(**settings, out=tmp_path / "whole"))
    assert whole.config.play == "seeded" and whole.log("population").fitness.nunique() > 6
    stopped = crashed(settings | {"out": tmp_path / "stopped"}, frames=150)
    erl.resume(stopped, workers=int(source in ("numpy", "module")))
    assert_same_run(whole.folder, stopped)
    assert erl.evaluate(stopped)["mean"] == whole.test_return


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "FrozenLake-v1", "env_kwargs": {"map_name": None, "is_slippery": False}, "learners": "dqn"},
        {"env": named("DrawnOnce")},
        {"env": named("DrawnOnce"), "play": "single"},
    ],
)
def test_a_task_that_the_constructor_draws_repeats_in_runs_and_evaluations(tmp_path, settings):
    runs = [erl.train(erl.Config(**QUICK | settings | {"frames": 200}, out=tmp_path / name)) for name in "ab"]
    assert_same_run(*(run.folder for run in runs))
    assert erl.evaluate(runs[0].folder)["mean"] == runs[0].test_return
    assert np.random.default_rng().random() != np.random.default_rng().random()
    assert np.random.bit_generator.randbits.__self__.__class__ is random.SystemRandom


def test_the_choice_is_reported_with_its_limitations_stored_and_can_be_overridden(tmp_path, caplog):
    settings = QUICK | {"env": named("NextLevel"), "frames": 100}
    run = erl.train(erl.Config(**settings | {"workers": 2}, out=tmp_path / "probed"))
    line, workers, findings = caplog.messages
    assert findings.startswith("Findings")  # the run ends in its warm-up
    assert "carries history" in line and "--play sequence" in line and "not exact" in line
    assert "one process plays all" in workers
    assert 'play = "sequence"' in (run.folder / "config.toml").read_text()
    assert erl.evaluate(run.folder)["mean"] == run.test_return
    caplog.clear()
    assert erl.train(erl.Config(**settings, play="together", out=tmp_path / "told")).config.play == "together"
    assert all(each.startswith("Findings") for each in caplog.messages)


@pytest.mark.parametrize(("frames", "workers"), [(600, 0), (1500, 1)])
def test_history_that_only_a_good_policy_reaches_changes_the_play_mode(tmp_path, frames, workers):
    settings = QUICK | {"env": named("Promoted"), "frames": frames, "workers": workers}
    run = erl.train(erl.Config(out=tmp_path, **settings))
    assert run.config.play == "together" and run.policy.info["play"] == "sequence"
    plain = quirky.plain_loop_returns(run.policy, quirky.Promoted(), 14).mean()
    assert run.test_return == run.log().test_return.iloc[-1] == pytest.approx(plain)
    assert erl.evaluate(tmp_path)["mean"] == run.test_return
    assert erl.resume(tmp_path, frames=frames + 50).policy.info["play"] == "sequence"


@linux_only
def test_a_simulator_that_starts_once_in_a_process_trains_and_is_evaluated(tmp_path):
    with command("--env", named("OncePerProcess"), "--frames", 100, "--out", tmp_path) as process:
        assert "--play single" in process.communicate()[1] and process.returncode == 0
    with command("evaluate", tmp_path, "--json") as process:
        assert json.loads(process.communicate()[0])["mean"] == erl.load_policy(tmp_path).info["test_return"]


def checked(capsys, *words):
    assert main(["check", *words]) == 0
    return {line[:18].strip(): line[18:] for line in capsys.readouterr().out.splitlines()}


def test_check_prints_the_findings_and_a_command_that_trains(tmp_path, capsys):
    lines = checked(capsys, named("EveryNth"), "--env-kwargs", '{"every": 1}', "--frame-stack", "2")
    assert "carries history: yes" in lines["Seeded reset"] and lines["Observation"] == "2 entries"
    assert lines["Episodes"].startswith("20 of random play: 5 to 5 steps")
    assert "ms a frame" in lines["Price"] and "The probes took" in lines["Price"]
    assert "100% not zero" in lines["Rewards"] and "ms a step" in lines["Cost"]
    assert lines["Gymnasium's check"].startswith("failed")
    assert (
        main([*shlex.split(lines["Command"])[1:], "--frames", "50", "--workers", "0", "--out", str(tmp_path)])
        == 0
    )
    info = erl.load_policy(tmp_path).info
    assert (info["play"], info["frame_stack"], info["env_kwargs"]) == ("sequence", 2, {"every": 1})


def test_check_gives_no_needless_advice_on_an_environment_with_its_own_time_limit(tmp_path, capsys):
    source = (ROOT / "examples/motor.py").read_text()
    source = source.replace("self.steps == 100", "self.steps == 2").replace("Box(-1, 1,", "Box(0, 0.5,")
    (tmp_path / "brief.py").write_text(source)
    assert main(["check", f"{tmp_path}/brief.py:Motor"]) == 0
    report = capsys.readouterr().out
    assert "2 to 2 steps, 0 cut short; the environment truncates them itself" in report
    assert "Gymnasium's check passed\nCommand" in report and "--short-time-limit" not in report


def test_check_passes_a_task_of_gymnasiums(capsys):
    lines = checked(capsys, "Pendulum-v1")
    assert (
        lines["Gymnasium's check"] == "passed" and lines["Command"] == "erl --env Pendulum-v1 --frames 100k"
    )

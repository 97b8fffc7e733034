"""Whole runs: what they log, how they close, and that the commands in their findings run and help."""

import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

import erl
from erl.cli import main
from erl.commands import plot
from erl.hybrid.episode_statistics import training_statistics
from erl.rollout.jobs import Episode, Steps
from erl.runs.folder import RunFolder
from tests.erl.diagnosis import envs
from tests.runs import ROOT, UNPROBED, log, tiny
from trackers.plots import plot_runs

QUICK = "--population 0 --play together --frame-cost 0.016 --workers 0"
CASES = {
    "actions_at_bounds": f"{envs.__name__}:Gauge --max-episode-steps 30 --frames 5k "
    "--learners ddpg,learning_rate=0.01 --no-normalize-observations",
    "discount_too_short": f"{envs.__name__}:Savings --frames 6k --learners dqn,gamma=0.5",
    "reward_never_seen": "erl/MountainCarContinuous-v0 --frames 20k --learners sac",
    "diverging_critic": "erl/CartPole-v1 --max-episode-steps 200 --frames 10k --learners dqn,tau=1,gamma=1 "
    "--updates-per-frame 1",
}


def kinds(folder):
    return [each.kind for each in erl.diagnose(folder).findings]


@pytest.mark.parametrize("kind", CASES)
def test_a_run_closes_with_its_findings_and_their_command_helps(tmp_path, monkeypatch, capsys, kind):
    monkeypatch.chdir(tmp_path)
    assert main([*f"--env {CASES[kind]} {QUICK}".split(), "--out", "my run"]) == 0
    closing = capsys.readouterr().out.partition("The run is in my run.\n")[2]
    assert main(["diagnose", "my run"]) == 0 and closing and capsys.readouterr().out.endswith(closing)
    assert main(["diagnose", "my run", "--json"]) == 0
    finding = json.loads(capsys.readouterr().out)["findings"][0]
    assert finding["kind"] == kind and finding["command"] in closing

    assert main([*shlex.split(finding["command"])[1:], "--out", "next"]) == 0
    after = log("next").iloc[-1]
    assert after.test_return > after.random_return + 2 * after.random_std
    assert set(kinds("next")) <= {"still_improving"}


@pytest.fixture(scope="module")
def crashing(tmp_path_factory):
    settings = {"frames": 8000, "population": 0, "learners": "sac,gamma=0.9", "max_episode_steps": 300}
    return erl.train(erl.Config(env=envs.Hold, out=tmp_path_factory.mktemp("hold"), **settings, **UNPROBED))


def test_a_run_that_ships_an_early_crash_says_so_and_keeps_the_policy_that_lasts(crashing):
    assert kinds(crashing.folder)[0] == "ending_early_pays"
    last = crashing.log().dropna(subset="train_length").iloc[-1]
    assert last.train_length == 300 and crashing.log().test_length.iloc[-1] < 50
    latest = crashing.folder / "policies" / "latest-sac-0.safetensors"
    assert erl.load_policy(latest).info["frames"] == 8000
    assert erl.evaluate(latest, episodes=2)["mean"] < -30  # 300 steps of 0.1 or more


def test_requiring_the_length_makes_a_lasting_policy_the_champion(crashing, tmp_path):
    changes = erl.diagnose(crashing.folder).findings[0].remedy.changes
    assert changes == {"constraint": ["episode_length>=300"], "validation_episodes": 200, "frames": 60_000}
    run = erl.train(crashing.config.replace(out=tmp_path, constraint=changes["constraint"]))
    assert run.log().test_length.iloc[-1] == 300 and set(kinds(tmp_path)) <= {"still_improving"}


def test_the_required_length_is_the_limit_that_the_environment_keeps_itself(tmp_path):
    settings = {"frames": 3000, "learners": "none", "workers": 0}
    erl.train(erl.Config(env=f"{ROOT}/examples/motor.py:Motor", out=tmp_path, **settings, **UNPROBED))
    assert erl.diagnose(tmp_path).findings[0].remedy.changes["constraint"] == ["episode_length>=100"]


def test_the_plot_shows_how_training_goes(crashing):
    panels = {axes.get_title(): axes for axes in plot_runs([crashing.folder]).axes}
    rows, last = crashing.log("learners"), crashing.log().iloc[-1]
    for title, column, random in [
        ("Training return", "rollout_return", [last.random_return]),
        ("Episode length", "rollout_length", [last.random_length]),
        ("Critic loss", "critic_loss", []),
    ]:
        first, *others = panels[title].lines
        assert list(first.get_ydata()) == rows[column].dropna().tolist()
        assert [each.get_ydata()[0] for each in others if each.get_label() == "random actions"] == random


def test_a_run_from_python_warns_with_a_command_in_python(tmp_path, caplog):
    run = erl.train(tiny(tmp_path, env=lambda: envs.Gauge(), frames=40, **UNPROBED))
    assert "No learner has had an update" in caplog.text
    command = caplog.text.partition("Give it more frames:")[2].split("\n")[1].strip()
    assert command == f"erl.resume({str(run.folder)!r}, frames=500, env=run.config.env)"
    assert eval(command).frames == 500


def test_a_live_run_is_diagnosed_and_followed(tmp_path, monkeypatch, capsys):
    summaries = []
    erl.train(tiny(tmp_path, frames=3000), on_generation=lambda _: summaries.append(erl.diagnose(tmp_path)))
    assert "is running" in summaries[0].summary and "too early" in summaries[0].summary
    assert not summaries[0].findings and not RunFolder(tmp_path).is_live()

    logged, drawn = [100, 100, 200], []
    monkeypatch.setattr(RunFolder, "is_live", lambda _: bool(logged))
    monkeypatch.setattr(RunFolder, "logged_frames", lambda _: (logged.pop(0), None))
    monkeypatch.setattr(plot, "_draw", lambda *_: drawn.append(len(logged)))
    monkeypatch.setattr(plot, "_SECONDS_BETWEEN_DRAWINGS", 0)
    monkeypatch.setattr(plot.time, "sleep", lambda _: None)
    monkeypatch.setattr(plot, "_CORE_SHARE", float("inf"))
    assert main(["plot", str(tmp_path), "--follow"]) == 0
    assert drawn == [2, 0, 0]  # not while nothing is new, and once more at the end


@pytest.mark.parametrize(
    ("frame_cost", "frames", "episodes"), [(0.001, 100, 100), (16, 1000, 0), (16, 4400, 2)]
)
def test_random_episodes_are_counted_and_a_slow_simulator_plays_few(tmp_path, frame_cost, frames, episodes):
    settings = {"frames": frames, "frame_cost": frame_cost, "play": "together", "learners": "none"}
    run = erl.train(tiny(tmp_path, env=envs.Gauge, eval_every=10_000, **settings))
    last = run.log().iloc[-1]
    assert run.log("probes").steps.sum() == 20 * episodes == 20 * np.nan_to_num(last.random_episodes)
    if episodes == 100:
        assert last.random_return == pytest.approx(20 * -13 / 24, rel=0.03)  # as uniform actions earn


def test_the_statistics_of_episodes():
    def episode(rewards, actions, terminated):
        steps = Steps(np.zeros((len(rewards) + 1, 1)), np.array(actions)[:, None], np.array(rewards))
        return Episode(sum(rewards), len(rewards), terminated, steps=steps)

    episodes = [
        episode([-1, -10], [1, 1], True),
        episode([-2] * 4, [1, -1] * 2, False),
        Episode(np.nan, 9, fault="NaN"),
    ]
    assert training_statistics(episodes, is_continuous=True) == {
        "train_return": -9.5,
        "train_length": 3,
        "terminated_share": 0.5,
        "final_reward": -10,
        "step_reward": -9 / 5,
        "highest_step_reward": -1,
        "action_bias": 2 / 6,
    }


def flat(genomes, rng):
    return np.ones(len(genomes))


@pytest.mark.parametrize(
    ("objective", "frames", "expected"),
    [
        ("sphere,genes=3", 3000, []),
        ("leadingones,genes=200", 1500, ["still_improving"]),
        (flat, 1000, ["never_improved"]),
    ],
)
def test_a_run_on_a_function(tmp_path, objective, frames, expected):
    options = {"genes": 2} if callable(objective) else {}
    erl.train(erl.Config(objective=objective, objective_kwargs=options, frames=frames, out=tmp_path))
    assert kinds(tmp_path) == expected


def test_every_stored_run_is_diagnosed_without_pandas_or_torch_and_stays_as_it_is():
    files = {path: path.stat().st_mtime_ns for path in (ROOT / "tests/stored_runs").rglob("*")}
    folders = [str(path.parent) for path in files if path.name == "config.toml"]
    script = "import erl, sys\nfor each in sys.argv[1:]: print(erl.diagnose(each).summary)\n"
    script += "assert not {'pandas', 'torch'} & sys.modules.keys()"
    done = subprocess.run([sys.executable, "-c", script, *folders], capture_output=True, text=True, cwd=ROOT)
    assert done.stderr == "" and done.stdout.count("frames. Its ") == len(folders) > 50
    assert files == {path: path.stat().st_mtime_ns for path in (ROOT / "tests/stored_runs").rglob("*")}


def test_what_is_no_run_or_is_damaged_is_refused(tmp_path, crashing):
    with pytest.raises(erl.InputError, match="holds no run"):
        erl.diagnose(tmp_path)
    shutil.copytree(crashing.folder, tmp_path / "run")
    (tmp_path / "run" / "progress.csv").write_text("notes")
    with pytest.raises(erl.InputError, match="Restore the original file"):
        erl.diagnose(tmp_path / "run")

"""The command line, and what it says to bad input."""

import json
import os
import pty
import re
import subprocess
import sys
import tomllib

import pytest

import erl
from erl.cli import COMMANDS, main
from erl.settings.config import settings_with
from erl.settings.traits import Trait
from tests.runs import ROOT, assert_same_run, log
from trackers.plots import plot_runs

SMALL = "--frames 600 --max-episode-steps 20 --hidden 8 --critic-hidden 8 --warmup-frames 50 --workers 0"
USER_CODE = """
import gymnasium
import numpy as np
from gymnasium import spaces
from tests.envs import Recorder
from tests.envs import Sampled

class Mine(Recorder):
    pass

instance = Mine()

def unbounded(bound=np.inf):
    return Sampled(spaces.Discrete(2), spaces.Box(-bound, bound, (1,)))

def text():
    return Sampled(spaces.Text(5))

def dict_actions():
    return Sampled(spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2)))

def needs_mujoco():
    raise gymnasium.error.DependencyNotInstalled("MuJoCo is not installed")

if "Mine-v0" not in gymnasium.registry:
    gymnasium.register("Mine-v0", Mine)
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_envs.py").write_text(USER_CODE)
    return tmp_path


def run(words):
    return main(words.split())


def test_train_evaluate_and_plot(here, capsys):
    assert run(f"--env Pendulum-v1 {SMALL} --out a") == 0
    printed = capsys.readouterr().out
    assert "600/600 frames" in printed and "\x1b" not in printed
    assert run("evaluate a --json") == 0
    assert json.loads(capsys.readouterr().out)["mean"] == log("a").test_return.iloc[-1]
    assert run(f"train --env Pendulum-v1 {SMALL} --learners none") == 0
    assert run(f"--env Pendulum-v1 {SMALL} --population 0") == 0
    others = [here / "runs/Pendulum-v1-seed0", here / "runs/Pendulum-v1-seed0-2"]
    assert run(f"plot {others[0]} {others[1]} a") == run(f"plot {others[1]} --to b.svg") == 0
    assert (others[0] / "plot.png").read_bytes().startswith(b"\x89PNG")
    drawn = plot_runs([here / "a"]).axes[0].lines[0].get_ydata()
    assert list(drawn) == log("a").test_return.dropna().tolist()


def test_a_terminal_gets_a_progress_bar(here):
    ours, theirs = pty.openpty()
    command = [sys.executable, ROOT / "run_erl.py", "--env", "Pendulum-v1", *SMALL.split()]
    subprocess.run(command, stdout=theirs, check=True, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"})
    shown = re.sub(r"\x1b\[[\d;?]*\w", "", os.read(ours, 100_000).decode())
    os.close(ours), os.close(theirs)
    assert re.search(r"━.* 600/600 frames  [\d,]+/s 0:00:00 left  score -\d", shown)
    assert re.search(r"\ntraining return -\d+  length \d+  random return -\d+  critic loss \d", shown)


def test_flags_override_the_file_and_the_stored_config_reruns_the_run(here):
    (here / "run.toml").write_text('env = "Pendulum-v1"\nseed = 5\npopulation = 4\nupdates-per-frame = 0.1\n')
    assert run(f"--config run.toml {SMALL} --seed 7 --out a") == 0
    stored = tomllib.loads((here / "a/config.toml").read_text())
    assert (stored["seed"], stored["population"], stored["updates_per_frame"]) == (7, 4, 0.1)
    assert stored.keys() == erl.Config.model_fields.keys() - set(settings_with(Trait.TRANSIENT))
    assert run("--config a/config.toml --out b") == 0
    assert_same_run("a", "b")


@pytest.mark.parametrize(
    "env", ["own_envs.py:Mine", "own_envs:Mine", "own_envs:Mine-v0", "own_envs.py:Mine-v0"]
)
def test_the_users_environment_by_file_module_or_id(here, env):
    assert main([*f"--env {env} {SMALL} --out a --env-kwargs".split(), '{"terminal_at": 3}']) == 0
    assert set(log("a", "population").episode_length.dropna()) == {3}
    assert erl.evaluate("a")["mean"] == log("a").test_return.iloc[-1]


@pytest.mark.parametrize("typed", ["1500000", "1_500_000", "1500k", "1.5e6", "1.5M", 1.5e6])
def test_frames_as_people_type_them(typed):
    assert erl.Config(env="x", frames=typed).frames == 1_500_000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--env Pendulm-v1", "Did you mean Pendulum-v1?"),
        ("--env Pendulum-v0", "Use Pendulum-v1"),
        ("--env LunarLander-v2", "Use LunarLander-v3"),
        ("--env Hopper-v2", "Use Hopper-v5"),
        ("--env missing.py:Env", "no file"),
        ("--env own_envs.py", "own_envs.py:MyEnv"),
        ("--env own_envs.py:Mina", "Did you mean Mine?"),
        ("--env own_envs.py:needs_mujoco", 'pip install "gymnasium[mujoco]" "mujoco>='),
        ("--env own_envs.py:unbounded", "must be finite"),
        ('--env own_envs.py:unbounded --env-kwargs {"bound":3.4e38}', "must be finite"),
        ("--env own_envs.py:text", "Text is not supported. Supported:"),
        ("--env own_envs.py:dict_actions", "Dict is not supported. Supported:"),
        ('--env-kwargs {"gravity":1}', "Check --env-kwargs"),
        ('--env own_envs.py:unbounded --env-kwargs {"bond":1}', "unbounded failed with TypeError"),
        ("--env-kwargs g=1", "not JSON"),
        ("--populaton 5", "Did you mean --population?"),
        ("--config typo.toml", "Did you mean population?"),
        ("--popsize 5", "Use --population"),
        ("--steps 5", "Use --frames"),
        ("--learning-rate 1e-3", "--learners sac,learning_rate=VALUE"),
        ("--learners PPO", "Did you mean ppo?"),
        ("--frames 1.5", "add an M"),
        ("--frames 0", "frames cannot be"),
        ("--population many", "population cannot be 'many'"),
        ("--population 4 --migrants 4", "Raise --population"),
        ("--population 1 --migrants 4", "Raise --population"),
        ("--population 1 --learners none", "nothing would evolve. Raise --population"),
        ("--elite-share 1", "nothing would evolve. Lower --elite-share"),
        ("--env own_envs.py:instance", "is an instance of Mine"),
        ("--population 0 --learners none", "nothing would train"),
        ("--buffer-size 900000M", "Lower --buffer-size"),
        ("--learners sack", "Did you mean sac?"),
        ("--learners td3,gama=0.9", "Did you mean gamma?"),
        ("--learners td3,gamma=2", "gamma cannot be 2"),
        ("--selection tournament,sise=2", "Did you mean size?"),
        ("--selection tournament,size=0", "selection operator tournament"),
        ("--mutation gaussian,sigma=-1", "sigma must be a positive"),
        ("--crossover distillation --learners none", "needs a critic"),
        ("--allocator ucb,floor=3", "floor <= 1"),
        ("--preset crel", "Did you mean cerl?"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_folder(here, capsys, words, message):
    (here / "typo.toml").write_text("populaton = 5\n")
    assert run(f"--env Pendulum-v1 {SMALL} --out a {words}") == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.startswith("error: ") and error.count("\n") == 1
    assert not (here / "a").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check --env Pendulum-v1", "Leave out --env"),
        ("resume a --seed 2", "--seed cannot change when a run resumes"),
        ("Pendulum-v1 --frames 1k", "put --env before it"),
        ("--objective own_envs.py:unbounded,genes=2", "write def f(genomes, rng)"),
        ("--env Pendulum-v1 --config usual.toml", 'learners = "sac,gamma=VALUE"'),
    ],
)
def test_a_misplaced_argument_is_told_where_it_belongs(here, capsys, words, message):
    (here / "usual.toml").write_text("gamma = 0.9\n")
    assert run(words) == 2
    assert message in capsys.readouterr().err


def test_a_used_folder_is_refused_and_left_alone(here, capsys):
    assert run(f"--env Pendulum-v1 {SMALL} --out a") == 0
    before = (here / "a/progress.csv").read_bytes()
    assert run(f"--env Pendulum-v1 {SMALL} --out a --seed 1") == 2
    assert "erl resume a" in capsys.readouterr().err
    assert (here / "a/progress.csv").read_bytes() == before


@pytest.mark.parametrize("words", ["evaluate nowhere", "plot nowhere", "resume nowhere", "trian", "--seed 1"])
def test_other_mistakes_exit_with_2(here, capsys, words):
    assert run(words) == 2
    assert capsys.readouterr().err.startswith("error: ")
    assert not (here / "nowhere").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert f"usage: erl {command}" in capsys.readouterr().out


@pytest.mark.parametrize("words", [[], ["--help"], ["--env", "Pendulum-v1", "-h"]])
def test_the_first_page_of_help_fits_a_screen(words, capsys):
    with pytest.raises(SystemExit) as stop:
        main(words)
    lines = capsys.readouterr().out.splitlines()
    assert stop.value.code == 0 and len(lines) <= 23 and max(map(len, lines)) < 80
    assert set(COMMANDS) <= {line.split()[0] for line in lines if line}

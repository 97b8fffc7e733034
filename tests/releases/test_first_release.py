"""What the first release stored, and programs written against it. See tests/stored_runs/README.md."""

import argparse
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import erl
from erl.cli import main
from tests.runs import ROOT, log

STORED = ROOT / "tests" / "stored_runs" / "first-release"
RUNS = ["continuous", "discrete", "cem", "graph", "own-code"]
RETURNS = json.loads((STORED / "returns.json").read_text())
INTERFACE = json.loads((STORED / "interface.json").read_text())


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "project"))
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("name", RETURNS)
def test_a_stored_policy_scores_as_it_did_and_exports(project, name):
    assert erl.evaluate(name, trust=True)["returns"] == pytest.approx(RETURNS[name], rel=1e-4)
    assert main(["export", name, "--to", "policy.onnx"]) == 0
    assert Path("policy.onnx").stat().st_size > 0


def test_stored_runs_are_plotted_and_a_stored_map_is_exported(project):
    assert main(["plot", *RUNS, "--to", "runs.svg"]) == 0
    assert all(name in Path("runs.svg").read_text() for name in RUNS)
    assert "speed-up 1.128" in Path("runs-placement-4.svg").read_text()
    assert main(["export", "graph", "--to", "map.csv"]) == 0
    assert Path("map.csv").read_bytes() == Path("graph-placement.csv").read_bytes()


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_is_extended_from_its_checkpoint(project, name):
    before, rows = log(name), []
    frames = int(before["frames"].iloc[-1]) + 200
    run = erl.resume(name, frames=frames, on_generation=rows.append, trust=True)
    assert run.frames == frames and run.test_return == erl.evaluate(name, trust=True)["mean"]
    assert rows[0]["generation"] == len(before) > 1
    assert rows[-1]["updates"] > before["updates"].iloc[-1] > 0
    for table in ("progress", "learners", "population"):
        count = len(log(STORED / name, table).query(f"generation < {len(before)}"))
        old, new = (pd.read_csv(each / f"{table}.csv", nrows=count) for each in (STORED / name, Path(name)))
        pd.testing.assert_frame_equal(new, old, check_dtype=False)


def test_a_lone_policy_starts_a_run(project):
    run = erl.train(
        erl.Config(env="FrozenLake-v1", init_policy="lone-policy.safetensors", frames=100, workers=0)
    )
    assert run.finished and run.config.hidden == (4,)


def test_the_stored_study_is_continued_with_more_seeds(project, capsys):
    before = pd.read_csv("study/runs.csv")
    assert main(["compare", "study.toml", "--seeds", "3", "--jobs", "1", "--rerun-changed"]) == 0
    assert "6 runs: 4 already finished, 2 to do" in capsys.readouterr().out
    after = pd.read_csv("study/runs.csv")
    kept = ["variant", "seed", "test_return", "auc", "seconds", "folder"]
    assert after.query("seed < 2")[kept].to_numpy().tolist() == before[kept].to_numpy().tolist()
    assert list(after["status"]) == ["finished"] * 6 and set(before) <= set(after)
    for name in ("summary", "pairs", "overall", "improvement", "curves"):
        assert set(log(STORED / "study", name)) <= set(log("study", name))


def test_a_script_that_calls_every_public_name_still_runs(tmp_path):
    script, environment = tmp_path / "script.py", {"PYTHONPATH": str(ROOT)}
    # It takes a row of the logs for a generation of the population, so it needs that step of CHANGELOG.md.
    text = Path(__file__).with_name("first_release_script.py").read_text()
    script.write_text(text.replace('frames="0.3k", ', 'frames="0.3k", split="fixed", '))
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.stdout.endswith("ran to the end\n"), done.stderr


@pytest.mark.parametrize("command", INTERFACE["flags"])
def test_every_flag_is_still_there(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"erl.commands.{command}").add_arguments(parser)
    assert set(INTERFACE["flags"][command]) <= set(parser._option_string_actions)


@pytest.mark.parametrize("name", ["continuous", "graph"])
def test_a_new_run_has_every_log_column_in_the_same_order(project, name):
    assert main(["--config", f"{name}/config.toml", "--frames", "30", "--out", "new"]) == 0
    for table in ("progress", "learners", "population", "transfer"):
        columns = list(log(name, table))
        assert [column for column in log("new", table) if column in columns] == columns

"""Every kind of run, as each release stored it. See tests/stored_runs/README.md."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import erl
from erl.cli import main
from erl.runs.folder import RunFolder
from tests.make_stored_run import TUNING, interface
from tests.run_kinds import API_KEY
from tests.runs import ROOT, log

STORED = ROOT / "tests" / "stored_runs"
RELEASES = {"second-release": "0.1.0", "commit-2260831": "0.1.0", "version-0.2.0": "0.2.0"}
SCORES = {
    (release, name): score
    for release in RELEASES
    for name, score in json.loads((STORED / release / "scores.json").read_text()).items()
}
# This score changes on purpose. The wrapper's `on=no` was read as true, and paid 1 in each of the 20 steps.
SCORES["commit-2260831", "own-env"] -= 20
# CHANGELOG.md has the upgrade step for each.
REMOVED = {
    "--sparse-scaling",
    "--no-sparse-scaling",
    "sparse_scaling",
    "--replace-limits",
    "--no-replace-limits",
    "replace_limits",
}
DATA = dict.fromkeys(["gan", "supervised", "hypernetwork", "compressed.safetensors"], "flowers.csv")
DATA |= dict.fromkeys(["mixed-gan", "regression"], "shop.csv")


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Goes into a copy of a stored project, which has its loose files and the folders that are named."""

    def copy(release, *folders):
        for each in (STORED / release).iterdir():
            if each.is_file():
                shutil.copy(each, tmp_path)
            elif each.name in folders:
                shutil.copytree(each, tmp_path / each.name)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ERL_API_KEY", API_KEY)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return copy


@pytest.mark.parametrize(("release", "name"), SCORES)
def test_a_stored_result_scores_as_it_did_and_its_run_is_extended(enter, release, name):
    enter(release, name)
    score = erl.evaluate(name, data=DATA.get(name), trust=True)["mean"]
    assert score == pytest.approx(SCORES[release, name], rel=1e-3)
    if not Path(name).is_dir():
        return
    before, rows = log(name), []
    moved = {"objective": _objective(name).replace("/project/", "")} if name in DATA else {}
    run = erl.resume(
        name, frames=int(before["frames"].iloc[-1]) + 30, on_generation=rows.append, trust=True, **moved
    )
    assert run.finished and np.isfinite(run.test_return)
    assert RunFolder(Path(name)).releases() == sorted({RELEASES[release], erl.__version__})
    assert rows[0]["generation"] == len(before) + (name == "stopped") > 1
    pd.testing.assert_frame_equal(log(name).iloc[: len(before) - 1], before.iloc[:-1], check_dtype=False)


def _objective(name):
    return tomllib.loads(Path(name, "config.toml").read_text())["objective"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_archive_and_a_stored_population_open(enter, release):
    enter(release, "map-elites")
    archive = erl.load_archive("map-elites")
    assert archive.policy(archive.cells[0]).act([0.1, 0.1]).shape == (2,)
    evolution = erl.Evolution(genes=3, evolution="es")
    evolution.load("population.safetensors")
    assert (evolution.generation, evolution.best_fitness) == (1, 15)


@pytest.mark.parametrize("release", ["commit-2260831", "version-0.2.0"])
@pytest.mark.parametrize(
    ("folder", "command"),
    [
        ("study", "study.toml"),
        (
            "function-study",
            "--objective sphere,genes=3 --selection rank random --frames 100",
        ),
    ],
)
def test_a_stored_study_keeps_its_runs_and_takes_another_seed(enter, capsys, release, folder, command):
    enter(release, folder)
    before = pd.read_csv(f"{folder}/runs.csv")
    assert main(["compare", *command.split(), "--seeds", "3", "--jobs", "1", "--out", folder]) == 0
    printed = capsys.readouterr()
    assert "6 runs: 4 already finished, 2 to do" in printed.out
    version = RELEASES[release]
    mixed = f"different releases of erl-engine (4 by {version}, 2 by {erl.__version__})"
    for text in (printed.err, Path(folder, "report.html").read_text()):
        assert (mixed in text) == (version != erl.__version__)
    assert pd.read_csv(f"{folder}/runs.csv").query("seed < 2")["engine_version"].tolist() == [version] * 4
    kept = ["variant", "seed", "test_return", "seconds"]
    after = pd.read_csv(f"{folder}/runs.csv").query("seed < 2")
    assert after[kept].to_numpy().tolist() == before[kept].to_numpy().tolist()


def test_a_stored_tuning_keeps_its_trials_and_takes_another(enter):
    enter("version-0.2.0", "tuning")
    before = pd.read_csv("tuning/trials.csv", index_col="trial")
    assert main([*TUNING.split(), "--trials", "3"]) == 0
    after = pd.read_csv("tuning/trials.csv", index_col="trial")
    assert len(after) == len(before) + 1
    kept = ["score", "population", "crossover_rate"]
    pd.testing.assert_frame_equal(after.loc[before.index, kept], before[kept])


@pytest.mark.parametrize("release", RELEASES)
def test_every_flag_and_public_name_is_still_there(release):
    now = interface()
    for part, lists in json.loads((STORED / release / "interface.json").read_text()).items():
        missing = {name for key, names in lists.items() for name in names if name not in now[part][key]}
        assert missing <= REMOVED

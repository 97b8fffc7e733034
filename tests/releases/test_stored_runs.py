"""Runs made by other releases. Arithmetic differs between machines, so no stored result is recomputed."""

import json
import shutil

import numpy as np
import pytest

import erl
from erl import storage
from erl.hybrid import log_rows
from tests.faulty_envs import drift
from tests.runs import ROOT, log
from tests.stopped_runs import checkpoints, crashed

STORED_RUNS = ROOT / "tests" / "stored_runs"
OBSERVATIONS = [[1.0, 0.0, 0.0], [0.0, -1.0, 3.0], [-0.6, 0.8, -5.0]]


@pytest.mark.parametrize(
    "version", [folder.name.partition("-")[2] for folder in STORED_RUNS.glob("format-*")]
)
def test_a_stored_run_of_each_format_opens_and_resumes(tmp_path, version):
    folder = shutil.copytree(STORED_RUNS / f"format-{version}", tmp_path / "run")
    actions = json.loads((folder / "actions.json").read_text())
    np.testing.assert_allclose(erl.load_policy(folder).predict(OBSERVATIONS)[0], actions, atol=1e-4)

    assert "has stopped after" in erl.diagnose(folder).summary

    before, members, rows = log(folder), log(folder, "population"), []
    run = erl.resume(folder, on_generation=rows.append)
    assert run.finished and np.isfinite(run.test_return)
    assert rows[0]["generation"] == len(before) + 1
    assert rows[0]["updates"] >= before["updates"].iloc[-1] > 0
    assert (
        (folder / "progress.csv")
        .read_bytes()
        .startswith((STORED_RUNS / f"format-{version}" / "progress.csv").read_bytes())
    )
    elites = members.query(f"generation == {len(before)} and fate == 'elite'")["member"]
    next_members = log(folder, "population")[len(members) :].head(run.config.population)
    carried = next_members.query("origin == 'elite'")["member"]
    assert set(elites) == set(carried) != set()


def test_a_stored_run_keeps_its_own_log_columns(tmp_path, monkeypatch):
    folder = crashed(drift(tmp_path), 300)
    columns = list(log(folder))
    monkeypatch.setitem(
        log_rows._COLUMNS, "progress", log_rows._COLUMNS["progress"].replace("updates", "novel updates")
    )
    assert erl.resume(folder).finished
    assert list(log(folder)) == columns and log(folder)["updates"].notna().all()


def test_a_checkpoint_of_another_layout_is_named(tmp_path):
    path = checkpoints(crashed(drift(tmp_path), 300))[-1]
    state = storage.load(path, "checkpoint")
    del state["engine"]["lineages"][0]["population"]["members"]
    storage.save(path, "checkpoint", state)
    with pytest.raises(erl.InputError, match=r"does not fit this erl-engine.*versions\.json"):
        erl.resume(tmp_path)

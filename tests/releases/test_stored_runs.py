"""Runs made by other releases. Arithmetic differs between machines, so no stored result is recomputed."""

import json
import re
import shutil
import tomllib

import numpy as np
import pytest
import tomli_w

import erl
from erl import assembly, storage
from erl.loops import log_rows as logs
from tests.faulty_envs import drift
from tests.make_stored_run import OBSERVATIONS, STORED_RUNS
from tests.runs import log
from tests.stopped_runs import Crash, checkpoints, crash_after, crashed


@pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
def test_a_stored_run_of_each_format_opens_and_resumes(tmp_path, version):
    folder = shutil.copytree(STORED_RUNS / f"format-{version}", tmp_path / "run")
    actions = json.loads((folder / "actions.json").read_text())
    np.testing.assert_allclose(erl.load_policy(folder).predict(OBSERVATIONS)[0], actions, atol=1e-4)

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
    carried = log(folder, "population").query(f"generation == {len(before) + 1} and origin == 'elite'")[
        "member"
    ]
    assert set(elites) == set(carried) != set()


def test_a_run_resumes_in_a_release_with_more_settings_options_and_columns(tmp_path, monkeypatch):
    folder = crashed(drift(tmp_path, checkpoint_every=1, keep_checkpoints=100), 300)

    def as_an_older_release_wrote(settings):
        del settings["crossover_rate"]
        settings["learners"] = [re.sub(",tau=[^,]*", "", spec) for spec in settings["learners"]]
        return settings

    config = folder / "config.toml"
    complete = tomllib.loads(config.read_text())
    config.write_text(tomli_w.dumps(as_an_older_release_wrote(dict(complete))))
    state = storage.load(oldest := checkpoints(folder)[-1], "checkpoint")
    as_an_older_release_wrote(state["settings"])
    storage.save(oldest, "checkpoint", state)
    columns = list(log(folder))
    monkeypatch.setitem(
        logs._COLUMNS, "progress", logs._COLUMNS["progress"].replace("updates", "novel updates")
    )
    defaults = assembly.defaults_for
    monkeypatch.setattr(assembly, "defaults_for", lambda task: defaults(task) | {"crossover_rate": 0.625})

    with pytest.raises(Crash):
        erl.resume(folder, on_generation=crash_after(600))
    assert tomllib.loads(config.read_text()) == complete | {"crossover_rate": 0.625}
    for path in checkpoints(folder):
        if path > oldest:
            path.unlink()
    assert erl.resume(folder).finished
    assert list(log(folder)) == columns and log(folder)["updates"].notna().all()


def test_a_checkpoint_of_another_layout_is_named(tmp_path):
    path = checkpoints(crashed(drift(tmp_path), 300))[-1]
    state = storage.load(path, "checkpoint")
    del state["engine"]["population"]["members"]
    storage.save(path, "checkpoint", state)
    with pytest.raises(erl.InputError, match=r"does not fit this erl-engine.*versions\.json"):
        erl.resume(tmp_path)

"""Expected running times, the ECDF over targets, and the export to IOHanalyzer."""

import json
import math
import zipfile

import numpy as np
import pandas as pd
import pytest

from tests.trackers.test_studies_results import log
from trackers.studies.fixed_target import mean_ecdf
from trackers.studies.iohanalyzer import write_iohanalyzer
from trackers.studies.results import Problem, RunResult
from trackers.studies.tables import compare_runs

BBOB = Problem(precision=1e-8, genes=5, bbob_function=8)


def run(seed, errors, used=1000, variant="a", env="task"):
    """`errors` are by the evaluation at which each was reached."""
    improvements = pd.DataFrame({"frames": list(errors), "fitness": [-each for each in errors.values()]})
    progress = log([used], improvements["fitness"].iloc[-1:].to_numpy())
    return RunResult(
        variant, env, seed, "", progress, limit=1000, improvements=improvements, instance=seed + 1
    )


RUNS = [run(0, {1: 500, 30: 1, 200: 1e-9}, used=250), run(1, {1: 50, 70: 0.5}), run(2, {1: 500, 9: 20})]


def test_the_running_time_charges_the_misses_to_the_successes():
    comparison = compare_runs(RUNS, problems={"task": BBOB}, thresholds={"task": -1})
    ert = comparison.ert.set_index("target")
    assert len(ert) == 51 and ert.loc[[-100, -1, -1e-8], "successes"].tolist() == [3, 2, 1]
    assert ert.loc[[-100, -1, -1e-8], "ert"].tolist() == [40 / 3, 1100 / 2, 2200]
    assert comparison.summary["ert"].item() == 550 and list(comparison.runs["restricted_frames"]) == [
        30,
        70,
        1000,
    ]
    assert compare_runs(RUNS[1:], problems={"task": BBOB}).ert["ert"].iloc[-1] == math.inf


def test_the_ecdf_counts_pairs_of_a_run_and_a_target():
    shares = compare_runs(RUNS, problems={"task": BBOB}).ecdf.set_index("frames")["share"]
    assert shares[[1, 10, 100, 1000]].tolist() == pytest.approx(np.array([2, 6, 27, 67]) / 153)


def test_problems_count_equally_in_the_mean_ecdf_and_a_short_one_keeps_its_last_share():
    rows = [("short", "a", 1, 0.2), ("short", "a", 5, 0.4), ("long", "a", 1, 0), ("long", "a", 10, 1)]
    shares = mean_ecdf(pd.DataFrame(rows, columns=["env", "variant", "frames", "share"]), ["short", "long"])
    assert shares["a"].to_dict() == {1: 0.1, 5: 0.2, 10: 0.7}


def test_without_a_log_of_improvements_in_every_run_all_are_timed_by_their_evaluations():
    runs = [RUNS[0], RunResult("old", "task", 0, "", log([250], [-1e-9]), limit=1000)]
    assert list(compare_runs(runs, thresholds={"task": -1}).summary["ert"]) == [250, 250]


def test_the_export_has_a_folder_per_variant_and_names_stay_text(tmp_path):
    runs = [*RUNS, run(0, {1: 3.5}, variant='../"b"', env="mine")]
    write_iohanalyzer(runs, {"task": BBOB, "mine": Problem(genes=2)}, path := tmp_path / "runs.zip")
    with zipfile.ZipFile(path) as archive:
        assert not any(".." in name for name in archive.namelist())
        first, second = (
            json.loads(archive.read(name)) for name in archive.namelist() if name.endswith("json")
        )
        data = archive.read(f"a/{first['scenarios'][0]['path']}").decode()
    assert (first["function_id"], second["function_name"], second["algorithm"]["name"]) == (
        8,
        "mine",
        '../"b"',
    )
    assert [(each["instance"], each["evals"]) for each in first["scenarios"][0]["runs"]] == [
        (1, 250),
        (2, 1000),
        (3, 1000),
    ]
    assert data.split("evaluations raw_y\n")[1] == "1 500.0\n30 1.0\n200 1e-09\n250 1e-09\n"
    write_iohanalyzer([], {}, path)
    assert not path.exists()

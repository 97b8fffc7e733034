"""From progress logs to tables, words and the page, on made-up runs whose right answers are known."""

import base64
import io
import math
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from scipy import stats

from trackers.studies.curves import COLUMNS, area_under_curve, curve, measured
from trackers.studies.overview import print_comparison
from trackers.studies.page import write_report
from trackers.studies.results import Problem, RunResult
from trackers.studies.tables import compare_runs


def log(frames, returns):
    columns = {"seconds": 1.5, "selection_intensity": 0.8, "diversity": math.nan}
    return pd.DataFrame({"frames": frames, "test_return": returns, **columns})


def results(scores, env="task"):
    """Runs that rise from 0 to the given final scores; None is a failed run."""
    return [
        RunResult(variant, env, seed, "folder", None, "it broke")
        if score is None
        else RunResult(variant, env, seed, "folder", log([100, 1000], [0.0, score]))
        for variant, finals in scores.items()
        for seed, score in enumerate(finals)
    ]


def printed(comparison):
    console = Console(file=io.StringIO(), width=200)
    print_comparison(comparison, console)
    return console.file.getvalue()


def test_area_and_threshold_use_only_evaluated_generations():
    trace = measured(log([100, 200, 300, 500], [10, math.nan, 30, 20]), "test_return")
    assert area_under_curve(trace, 500) == (100 * 10 + 200 * 20 + 200 * 25) / 500
    assert list(trace.frames_to(np.array([30, 31]))) == [300, math.inf]


def test_runs_evaluated_at_different_frames_meet_on_one_grid():
    logs = [log([90, 1000], [90, 1000]), log([130, 470, 1000], [390, 1410, 3000])]
    points = pd.DataFrame(curve([measured(each, "test_return") for each in logs], 1000), columns=COLUMNS)
    assert list(points["frames"]) == list(range(140, 1001, 20))
    assert list(points["mean"]) == pytest.approx(list(2 * points["frames"]))


def test_pairs_are_a_minus_b_by_seed_and_corrected_over_the_whole_table():
    a, b = [11, 52, 93, 131.5], [10, 50, 90, 130]  # the seeds differ far more than the variants
    comparison = compare_runs(results({"a": a, "b": b}) + results({"a": b, "b": b}, env="other"))
    first, second = comparison.pairs.to_dict("records")
    expected = stats.ttest_rel(a, b)
    assert (first["difference"], first["low"], first["high"]) == pytest.approx(
        (1.875, *expected.confidence_interval())
    )
    assert first["p"] == pytest.approx(2 * expected.pvalue) and first["verdict"] == "a is better"
    assert (second["difference"], second["p"], second["verdict"]) == (0, 1, "no detectable difference")


def test_the_winner_is_named_whichever_side_it_is_on():
    assert "strong is better" in printed(compare_runs(results({"weak": [1, 2, 3], "strong": [11, 13, 12]})))


def test_an_undetected_difference_says_how_many_seeds_it_would_take():
    comparison = compare_runs(results({"a": [9.5, 10.5, 11.5], "b": [10, 10, 10]}))
    assert comparison.pairs["seeds_needed"].item() == 34
    assert "no detectable difference; about 34 seeds" in printed(comparison)


def test_the_seeds_needed_never_read_as_those_already_run():
    scores = stats.zscore(stats.norm.ppf(np.linspace(0.001, 0.999, 1200))) + 0.05
    comparison = compare_runs(results({"a": scores, "b": np.zeros(1200)}))
    assert 3100 < comparison.pairs["seeds_needed"].item() < 3150
    assert "about 3,200 seeds" in printed(comparison)


def test_one_seed_has_scores_and_no_interval():
    comparison = compare_runs(results({"a": [123], "b": [100]}))
    assert comparison.pairs["difference"].item() == 23
    assert comparison.pairs[["low", "high", "p"]].isna().all(axis=None)
    output = printed(comparison)
    assert "123" in output and "no interval" in output and "nan" not in output and "[" not in output


def test_a_failed_run_is_listed_and_drops_only_its_own_pairs():
    comparison = compare_runs(results({"a": [1, None, 5], "b": [0, 100, 3], "c": [None] * 3}))
    assert list(comparison.summary["seeds"]) == [2, 3, 0]
    assert list(comparison.pairs["seeds"]) == [2, 0, 0]
    assert comparison.pairs["difference"][0] == 1.5
    assert list(comparison.overall["variant"]) == ["a", "b"]
    assert printed(comparison).count("it broke") == 4


def test_runs_that_miss_the_threshold_count_as_slowest():
    summary = compare_runs(results({"a": [9, 9, 1], "b": [9, 1, 1]}), thresholds={"task": 5}).summary
    assert list(summary["reached_threshold"]) == [2, 1]
    assert list(summary["frames_to_threshold"]) == pytest.approx([1000, math.nan], nan_ok=True)


def test_environments_count_equally_whatever_their_scale():
    runs = results({"a": [1, 1], "b": [0, 0]}) + results({"a": [-9000, -9000], "b": [50, 50]}, env="large")
    comparison = compare_runs(runs)
    assert list(comparison.overall["iqm"]) == [0.5, 0.5]
    assert comparison.improvement["probability"].item() == 0.5


def test_the_metric_can_be_the_area_under_the_curve():
    comparison = compare_runs(results({"a": [100, 100], "b": [0, 0]}), metric="auc")
    assert comparison.pairs["difference"].item() == 45


def test_names_stay_text_in_the_csv_files(tmp_path):
    risky = ["=1+1", "@sum", "-x", "NA", "None", "1e3", "true"]
    plain = ["tournament,size=5", 'say "hi"', "none", "选择"]
    compare_runs(results(dict.fromkeys(risky + plain, (1.0,)))).save(tmp_path)
    expected = [f"'{name}" for name in risky] + plain
    assert list(pd.read_csv(tmp_path / "runs.csv")["variant"]) == expected
    assert list(pd.read_csv(tmp_path / "pairs.csv")["b"].unique()) == expected[1:]


@pytest.mark.filterwarnings("error")
def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    names = ["<script>alert(1)</script>", r"$\oops$ [/red] 选择"]
    scores = np.random.default_rng(0).normal(size=(2, 3))
    comparison = compare_runs(results(dict(zip(names, scores, strict=True)), env='"><b>task'))
    write_report(comparison, tmp_path / "report.html", title="<i>study")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page and not re.search("<(script|b|i)>", page)
    source, ecdf = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert ecdf.startswith("data:image/svg+xml;base64,")
    chart = ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
    assert {*names, "Selection intensity"} <= set(chart.itertext())
    assert "Diversity" not in chart.itertext() and "Not measured in these runs: takeover, diversity." in page
    assert all(name in printed(comparison) for name in names)


def test_it_says_where_the_champions_came_from_unless_all_were_members():
    def study(origins):
        logs = [log([100], [1.0]).assign(operator_share=0.25, champion_origin=each) for each in origins]
        return compare_runs([RunResult("a", "task", seed, "", each) for seed, each in enumerate(logs)])

    origins = ["sac-0", "td3-1", "network from sac-0", "es-island-0", "network"]
    assert list(study(origins).runs["champion_origin"]) == origins
    assert re.search(
        r"(?s)island +learner +member +migrant's descendant.*a +25% +1 +2 +1 +1", printed(study(origins))
    )
    assert "champions" not in printed(study(["network", "boltzmann"]))


def test_the_area_under_errors_that_span_decades_is_not_decided_by_the_first():
    errors = {"fast": [1e6, 1e-8, 0], "slow": [1e2, 1, 1e-2]}
    runs = [
        RunResult(
            name, "f", 0, "", progress=pd.DataFrame({"frames": [0, 50, 100], "test_return": -np.array(own)})
        )
        for name, own in errors.items()
    ]
    comparison = compare_runs(runs, problems={"f": Problem(precision=1e-8, genes=3)})
    assert list(comparison.runs["auc"]) == pytest.approx([-(10**-4.5), -1])

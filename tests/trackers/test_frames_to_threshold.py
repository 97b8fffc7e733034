"""Studies whose runs stop at a threshold, on made-up runs whose right answers are known."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.trackers.test_studies_results import log, printed
from trackers.studies.results import RunResult
from trackers.studies.tables import compare_runs


def race(waits, metric="frames_to_threshold", limit=1000):
    """Runs that score 0 until they stop with 10 at the given frames; None never gets there."""
    results = []
    for variant, stops in waits.items():
        for seed, stop in enumerate(stops):
            frames = np.arange(100, (stop or 1000) + 1, 100)
            progress = log(frames, 10.0 * (frames == stop))
            results.append(RunResult(variant, "task", seed, "folder", progress, limit=limit))
    return compare_runs(results, metric=metric, thresholds={"task": 10})


@pytest.mark.parametrize("order", [("quick", "slow"), ("slow", "quick")])
def test_fewer_frames_win_in_every_table(order):
    waits = {"quick": [100, 200, 300, 200], "slow": [700, 900, 800, 600]}
    comparison = race({name: waits[name] for name in order})
    pair, expected = comparison.pairs.iloc[0], stats.ttest_rel(*(waits[name] for name in order))
    assert pair[pair["verdict"][0]] == "quick"
    assert (pair["low"], pair["high"], pair["p"]) == pytest.approx(
        (*expected.confidence_interval(), 2 * 0.25**4)  # the least p that four seeds allow
    )
    assert comparison.overall.set_index("variant")["iqm"].to_dict() == {"quick": 0.875, "slow": 0.1875}
    assert comparison.improvement["probability"].item() == (order[0] == "quick")
    output = printed(comparison)
    assert output.index("quick") < output.index("slow") and "quick is better" in output


def test_a_variant_that_is_quick_but_rarely_gets_there_loses():
    comparison = race({"lucky": [100] + [None] * 9, "steady": [400] * 10})
    assert list(comparison.summary["restricted_frames"]) == [910, 400]
    assert comparison.pairs[["difference", "seeds", "verdict"]].values.tolist() == [[510, 10, "b is better"]]
    assert comparison.runs["frames_to_threshold"].isna().sum() == 9
    output = printed(comparison)
    assert "(1/10)" in output and "(10/10)" in output and "counts as the limit, 1,000" in output


def test_getting_there_on_the_last_frame_outranks_never_getting_there():
    assert race({"a": [1000] * 2, "b": [None] * 2}).improvement["probability"].item() == 1


def test_it_says_when_nobody_got_there():
    assert "neither reached the threshold" in printed(race({"a": [None] * 3, "b": [None] * 3}))


def test_getting_there_after_the_limit_is_a_miss():
    runs = race({"a": [400, 800]}, limit=500).runs
    assert list(runs["restricted_frames"]) == [400, 500] and list(runs["auc"]) == [3, 0]
    assert list(runs["frames_to_threshold"].isna()) == [False, True]


def test_a_failed_run_is_not_a_miss():
    results = [RunResult("a", "task", 0, "", log([100], [1.0]), limit=500)]
    results.append(RunResult("a", "task", 1, "", None, "it broke", limit=500))
    comparison = compare_runs(results, metric="frames_to_threshold", thresholds={"task": 1})
    assert comparison.summary[["seeds", "failed", "restricted_frames"]].values.tolist() == [[1, 1, 100]]


def test_a_stopped_run_keeps_its_last_values_up_to_the_limit():
    comparison = race({"early": [200, 200], "late": [400, 800]}, metric="auc")
    assert list(comparison.runs["auc"]) == [8.5, 8.5, 6.5, 2.5]
    curves = comparison.curves.set_index(["variant", "measure", "frames"])["mean"]
    assert (curves["late", "test_return", 600], curves["late", "test_return", 1000]) == (5, 10)
    assert curves["early", "selection_intensity", 1000] == 0.8


def test_a_measure_that_a_whole_run_lacks_at_its_end_is_not_held():
    progress = pd.DataFrame({"frames": [50, 80, 100], "test_return": 1.0, "seconds": 1.0})
    progress["takeover"] = [0.2, 0.5, math.nan]
    curves = compare_runs([RunResult("a", "task", 0, "", progress, limit=100)]).curves
    assert curves.groupby("measure")["frames"].max().to_dict() == {"takeover": 80, "test_return": 100}


def test_an_unknown_metric_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="test_return, auc, frames_to_threshold"):
        race({"a": [100]}, metric="speed")

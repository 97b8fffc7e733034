"""Which scale and test a study's scores get, and what it then finds."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.significance import SCORES, false_findings, findings, power
from tests.trackers.test_studies_results import log, printed, results
from trackers.studies.results import Problem, RunResult
from trackers.studies.scales import choose_scale
from trackers.studies.tables import compare_runs

RANDOM_SEARCH = -np.array([326, 11755, 540, 410, 2900.5])
SOLVED = -np.array([1.1e-10, 3e-10, 0.7e-10, 2e-10, 9e-11])
KNOWN_OPTIMUM = {"task": Problem(precision=1e-8, genes=5)}


def pair(a, b, **options):
    return compare_runs(results({"a": a, "b": b}), **options).pairs.iloc[0]


@pytest.mark.parametrize(
    ("scores", "scale"),
    [
        ([-1500, -900, -150, -140], "linear"),
        ([9, 20, 500, 500], "linear"),
        ([0, 0, 0.9, 2.2], "linear"),
        ([0, 0, -1, -3], "linear"),
        ([-0.001, -2, -3, -4], "linear"),
        ([-1e-9, -1e-7, -3, -4], "log"),
        ([0, 0, -0.5, -3], "log"),
        ([1e9, 1e7, 3, 4], "log"),
        ([5 - 1e-9, 5 - 2e-9, 5 - 3e-9, -300], "ranks"),
        ([1, 2, -math.inf], "ranks"),
        ([0, 0, math.nan], "linear"),
        ([math.nan], "linear"),
    ],
)
def test_the_scale_follows_from_the_scores(scores, scale):
    assert choose_scale(np.array(scores, dtype=float)).name == scale


@pytest.mark.parametrize("problems", [None, KNOWN_OPTIMUM])
@pytest.mark.parametrize("solved", [SOLVED, np.zeros(5), np.full(5, -1e-12), SOLVED * [0, 1, 1, 1, 1]])
def test_solving_beats_random_search_with_five_seeds(solved, problems):
    assert stats.ttest_rel(solved, RANDOM_SEARCH).pvalue > 0.05
    assert pair(solved, RANDOM_SEARCH, problems=problems)["verdict"] == "a is better"
    assert pair(RANDOM_SEARCH, solved, problems=problems)["verdict"] == "b is better"


@pytest.mark.parametrize("optimum", [79.48, -1000])
def test_it_does_so_whatever_the_value_of_the_optimum(optimum):
    for solved in (SOLVED * 100, np.zeros(5)):
        assert pair(optimum + solved, optimum + RANDOM_SEARCH)["verdict"] == "a is better"


def test_errors_over_decades_get_medians_scientific_notation_and_a_ratio():
    comparison = compare_runs(results({"a": SOLVED, "b": RANDOM_SEARCH}))
    row, expected = comparison.pairs.iloc[0], stats.ttest_rel(np.log(-SOLVED), np.log(-RANDOM_SEARCH))
    assert (row["scale"], row["test"], row["effect"]) == ("log", "paired t", 1)
    assert np.log(row[["ratio_low", "ratio_high"]].astype(float)).tolist() == pytest.approx(
        expected.confidence_interval()
    )
    assert list(comparison.summary["median"]) == [-1.1e-10, -540]
    assert "1.10e-10 [9.00e-11, 2.00e-10]" in printed(comparison)


def test_an_exact_zero_has_no_ratio():
    assert math.isnan(pair(np.zeros(5), RANDOM_SEARCH)["ratio"])


def test_errors_below_the_precision_and_rounding_are_no_difference():
    tiny = np.linspace(1, 2, 10)
    assert pair(-1e-15 * tiny, -1e-10 * tiny, problems=KNOWN_OPTIMUM)["p"] == 1
    assert pair(1e-15 * tiny, -1e-10 * tiny, problems=KNOWN_OPTIMUM)["p"] == 1
    assert pair(-1e-15 * tiny, -1e-10 * tiny)["verdict"] == "a is better"
    assert pair(np.nextafter(tiny, 3), tiny)["p"] == 1


def test_a_ceiling_gets_a_rank_test_though_the_t_test_gives_a_smaller_p():
    a, b = np.full(10, 500.0), np.array([500, 500, 400, 380, 300, 310, 250, 420, 200, 330.0])
    row = pair(a, b)
    assert row["test"] == "signed-rank" and row["p"] == 2 / 2**8 > stats.ttest_rel(a, b).pvalue
    assert row["effect"] == 0.9


def test_the_verdict_follows_the_ranks_where_one_outlier_turns_the_mean():
    row = pair(np.append(np.arange(19) / 10 + 5, -900), np.arange(20) / 20)
    assert row["difference"] < 0 < row["median_difference"] and row["verdict"] == "a is better"


@pytest.mark.parametrize(("seeds", "variants"), [(2, 2), (3, 3), (4, 5)])
def test_it_says_when_no_difference_could_be_detected(seeds, variants):
    scores = np.random.default_rng(0).normal(100 * np.arange(variants), 1, (seeds, variants)).T
    comparison = compare_runs(results({f"v{index}": own for index, own in enumerate(scores)}))
    assert set(comparison.pairs["verdict"]) == {"too few seeds"}
    assert (comparison.pairs["seeds_needed"] > seeds).all() and "too few seeds to tell" in printed(comparison)


def test_runs_that_found_nothing_feasible_rank_last_by_their_violation():
    def infeasible(run, violation):
        return replace(run, progress=log([100], [math.nan]), violation=violation, limit=1000)

    runs = results({"steady": np.arange(1, 11.0), "lucky": [99] * 10, "far": [0] * 10})
    runs[11:20] = [infeasible(run, 0.1 + run.seed / 100) for run in runs[11:20]]
    runs[20:] = [infeasible(run, 5 + run.seed) for run in runs[20:]]
    comparison = compare_runs(runs)
    assert list(comparison.pairs["effect"]) == [0.9, 1, 1] and comparison.failures.empty
    assert set(comparison.pairs["verdict"]) == {"a is better"}
    summary = comparison.summary
    assert list(summary["infeasible"]) == [0, 9, 10] and list(summary["seeds"]) == [10] * 3
    assert summary[["test_return", "median"]][1:].isna().all(axis=None)
    assert set(comparison.curves.query("measure == 'test_return'")["variant"]) == {"steady"}
    assert "10 (9 infeasible)" in printed(comparison)


def test_the_time_before_a_feasible_vector_adds_nothing_to_the_area():
    logs = {"early": log([100, 1000], [0, 10]), "late": log([100, 900, 1000], [math.nan, 10, 10])}
    runs = [RunResult(name, "task", 0, "", each.assign(violation=0.0)) for name, each in logs.items()]
    assert list(compare_runs(runs).runs["auc"]) == [4.5, 1]


def test_several_objectives_are_compared_by_hypervolume():
    runs = results({"one point": [9, 8, 9.5, 8.5], "front": [1, 2, 1.6, 2.3]})
    runs = [replace(run, progress=run.progress.eval("hypervolume = 10 - test_return")) for run in runs]
    comparison = compare_runs(runs, problems={"task": Problem(measure="hypervolume", genes=3)})
    assert comparison.pairs["verdict"].item() == "b is better"
    assert comparison.summary["hypervolume"][0] == 1.25 and "final hypervolume" in printed(comparison)


@pytest.mark.parametrize("kind", SCORES)
def test_equal_variants_rarely_differ(kind):
    assert (
        np.mean([false_findings(kind, seeds, variants, 1, 700) for seeds, variants in ((4, 4), (10, 2))])
        <= 0.06
    )


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_normal_scores_keep_the_power_of_the_t_test(seeds):
    assert power(seeds, 2, 3, 500)["ratio"] >= 0.9


@pytest.mark.parametrize("kind", SCORES)
def test_the_simulation_finds_what_a_study_finds(kind):
    scores = SCORES[kind](np.random.default_rng(1), (1, 2, 8, 3))
    scores[..., 0] += 2 * abs(scores).max()
    runs = [run for env in "01" for run in results(dict(zip("abc", scores[0, int(env)].T, strict=True)), env)]
    found = compare_runs(runs).pairs["p"] < 0.05
    assert found.any() and pd.Series(findings(scores)[0][0]).equals(found.rename(None))

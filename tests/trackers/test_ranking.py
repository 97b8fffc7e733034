"""Variants ranked over several problems."""

import math

import numpy as np
import pytest
from scipy import stats

from tests.trackers.test_studies_results import printed, results
from trackers.studies.ranking import Ranking, rank_variants
from trackers.studies.tables import compare_runs

NAMES = ["a", "b", "c", "d"]


def test_the_ranks_the_test_and_the_critical_difference_are_the_textbooks():
    scores = np.random.default_rng(0).normal([2, 1, 0.8, 0], size=(14, 1, 4))
    ranking = rank_variants(list(scores * np.logspace(-6, 7, 14)[:, None, None]), NAMES, differ=True)
    assert list(ranking.mean_ranks.values()) == pytest.approx(
        stats.rankdata(-scores[:, 0], axis=1).mean(axis=0)
    )
    assert ranking.p == pytest.approx(stats.friedmanchisquare(*scores[:, 0].T).pvalue)
    assert ranking.critical_difference == pytest.approx(1.25, abs=0.005)  # Demšar's example, of this size


def test_two_variants_get_the_sign_test_without_the_problems_on_which_they_tie():
    ranking = rank_variants([np.array([[1.0, 0]])] * 9 + [np.zeros((1, 2))] * 3, NAMES[:2], differ=False)
    assert (ranking.test, ranking.p, ranking.beats("a", "b")) == ("sign", 2 / 2**9, True)


def test_variants_that_tie_everywhere_form_one_group():
    ranking = rank_variants([np.zeros((3, 4))] * 9, NAMES, differ=False)
    assert ranking.p == 1 and ranking.groups() == [NAMES]


def test_bars_join_the_longest_runs_that_cannot_be_told_apart():
    ranks = {"d": 3.9, "a": 1.1, "b": 2.3, "c": 2.7}
    assert Ranking(ranks, 14, "Friedman", 0.001, 0.05, 1.25).groups() == [["a", "b"], ["b", "c"], ["c", "d"]]
    assert Ranking(ranks, 14, "Friedman", 0.2, 0.05, 1.25).groups() == [NAMES]


def test_failed_runs_cost_every_variant_the_seed_and_a_problem_without_a_whole_seed_is_left_out():
    easy_seed_only = np.array([[10.0, 11], [math.nan, 0], [math.nan, 1]])
    ranking = rank_variants([easy_seed_only] * 2 + [np.array([[math.nan, 1.0]])], NAMES[:2], differ=False)
    assert (ranking.mean_ranks, ranking.problems) == ({"a": 2, "b": 1}, 2)


@pytest.mark.parametrize(("problems", "words"), [(2, "too few problems"), (9, "Mean ranks differ if")])
def test_a_study_of_several_problems_reports_its_ranks(problems, words):
    scores = {"low": [1, 2], "middle": [3, 4], "top": [5, 6]}
    comparison = compare_runs([run for env in range(problems) for run in results(scores, f"task {env}")])
    assert list(comparison.ranks["mean_rank"]) == [3, 2, 1] and words in printed(comparison)
    assert ("Median final test return on each problem" in printed(comparison)) == (problems > 6)

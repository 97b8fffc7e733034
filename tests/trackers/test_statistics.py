import itertools
import math
import tracemalloc

import numpy as np
import pytest
from scipy import stats

from trackers.studies import statistics


def coverage(estimates, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


def test_the_interval_agrees_with_scipy():
    a, b = np.random.default_rng(0).normal([[1.0], [0.0]], size=(2, 7))
    expected = stats.ttest_rel(a, b)
    assert statistics.mean_interval(a - b) == pytest.approx((np.mean(a - b), *expected.confidence_interval()))


def test_t_intervals_cover_95_percent_with_five_seeds():
    samples = np.random.default_rng(0).normal(30, 90, (3000, 5))
    assert 0.93 <= coverage(map(statistics.mean_interval, samples), 30) <= 0.97


def test_interquartile_mean_intervals_cover_95_percent_with_five_seeds(monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 200)
    studies = np.random.default_rng(0).normal([[0.0], [0.5], [1.0]], size=(1500, 3, 5))
    assert 0.93 <= coverage(map(statistics.interquartile_mean, studies), 0.5) <= 0.97


def test_improvement_intervals_cover_95_percent_with_five_seeds(monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 200)
    studies = np.random.default_rng(0).normal(size=(1500, 2, 3, 5))
    estimates = [statistics.probability_of_improvement(a + 0.7, b) for a, b in studies]
    assert 0.93 <= coverage(estimates, stats.norm.cdf(0.7 / math.sqrt(2))) <= 0.97


@pytest.mark.parametrize(("envs", "seeds"), [(1, 3), (1, 5), (1, 10), (2, 3), (2, 5), (3, 3)])
def test_interquartile_mean_intervals_cover_solved_or_not_scores_at_every_rate(envs, seeds):
    outcomes = np.array(list(itertools.product(range(seeds + 1), repeat=envs)))
    estimates = [statistics.interquartile_mean(np.arange(seeds) < solved[:, None]) for solved in outcomes]
    _, low, high = np.array(estimates).T
    for rates in itertools.product(np.linspace(0.01, 0.99, 99 if envs == 1 else 9), repeat=envs):
        truth = np.clip(2 * np.mean(rates) - 0.5, 0, 1)
        chances = stats.binom.pmf(outcomes, seeds, rates).prod(axis=1)
        assert chances[(low - 1e-9 <= truth) & (truth <= high + 1e-9)].sum() >= 0.93


@pytest.mark.parametrize("seeds", [3, 5, 10, 30])
def test_solving_every_time_gives_the_exact_binomial_bound(seeds):
    rate = stats.binomtest(seeds, seeds).proportion_ci().low
    estimate = statistics.interquartile_mean([np.linspace(0.999, 1, seeds)])
    assert estimate.low == pytest.approx(min(1, 2 * rate - 0.5), abs=0.06)


def test_allowing_for_an_unseen_failure_costs_nothing_once_there_are_many_runs():
    scores = np.random.default_rng(0).normal(0.5, 0.1, (3, 20))
    bounded, unbounded = statistics.interquartile_mean(scores), statistics.interquartile_mean(scores + 5)
    assert bounded.high - bounded.low == pytest.approx(unbounded.high - unbounded.low, rel=0.15)


def test_memory_grows_in_proportion_to_the_seeds(monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 50)
    peaks = []
    for seeds in (250, 1000):
        a, b = np.random.default_rng(0).random((2, 1, seeds))
        tracemalloc.start()
        statistics.probability_of_improvement(a, b), statistics.interquartile_mean(a)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 5 * peaks[0]


def test_one_seed_gives_a_value_and_no_interval():
    for estimate, value in [
        (statistics.mean_interval([3.0]), 3),
        (statistics.interquartile_mean([[3.0], [5.0]]), 4),
        (statistics.probability_of_improvement([[3.0]], [[1.0]]), 1),
    ]:
        assert estimate.value == value and math.isnan(estimate.low) and math.isnan(estimate.high)


def test_equal_scores_give_exact_answers_not_nan():
    assert statistics.mean_interval([0.0] * 5) == (0, 0, 0)
    assert statistics.seeds_needed([0.0] * 5) == math.inf
    assert statistics.interquartile_mean([[2.0] * 4, [2.0] * 4]) == (2, 2, 2)
    assert statistics.probability_of_improvement([[1, 5, 2]], [[1, 5, 2]]) == (0.5, 0.5, 0.5)


def test_quartiles_are_numpys_and_count_an_infinity_only_where_it_has_weight():
    samples = np.random.default_rng(0).normal(size=(6, 4))
    assert statistics.quartiles(samples) == pytest.approx(np.quantile(samples, [0.25, 0.5, 0.75], axis=0))
    assert statistics.quartiles(np.array([1, 2, math.inf])) == pytest.approx([1.5, 2, math.nan], nan_ok=True)


def test_a_constant_difference_needs_the_seeds_of_the_sign_test():
    assert statistics.seeds_needed([0.1] * 3) == 6


def test_holm_steps_down_keeps_order_and_ignores_untested_rows():
    corrected = statistics.holm([0.04, math.nan, 0.01, 0.03, 0.9, 0.6])
    assert corrected == pytest.approx([0.12, math.nan, 0.05, 0.12, 1, 1], nan_ok=True)


@pytest.mark.parametrize(("effect", "seeds"), [(0.2, 199), (0.5, 34), (0.8, 15), (1.0, 10)])
def test_seeds_needed_matches_power_tables_for_the_paired_t_test(effect, seeds):
    differences = effect + np.array([-1.0, 0.0, 1.0])
    assert statistics.seeds_needed(differences) == statistics.seeds_needed(-differences) == seeds
    assert statistics.seeds_needed(differences, tests=10) > 1.4 * seeds


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    scores = np.random.default_rng(0).exponential(size=(2, 6))
    assert statistics.interquartile_mean(scores).value == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))
    assert statistics.interquartile_mean([[-99, 0, 1, 10, 99]]).value == pytest.approx((1 + 0.75 * 10) / 2.5)


def test_the_bootstrap_resamples_within_environments():
    assert statistics.interquartile_mean([[2.0] * 4, [3.0] * 4]) == (2.5, 2.5, 2.5)


def test_probability_of_improvement_is_mann_whitney_averaged_over_environments():
    a, b = np.random.default_rng(0).integers(5, size=(2, 3, 6))
    expected = np.mean([stats.mannwhitneyu(x, y).statistic / 36 for x, y in zip(a, b, strict=True)])
    assert statistics.probability_of_improvement(a, b).value == pytest.approx(expected)


def test_winning_every_time_with_few_seeds_is_not_certainty():
    estimate = statistics.probability_of_improvement([[5, 6, 7]], [[1, 2, 3]])
    assert estimate.value == 1 and estimate.low < 0.5


def test_the_interval_of_scaled_scores_stays_within_their_range():
    scores = np.array([[1, 1, 1, 0.1, 0.2], [1, 1, 1, 1, 0]])
    assert statistics.interquartile_mean(scores).high == pytest.approx(1)
    assert statistics.interquartile_mean(1 - scores).low == pytest.approx(0)

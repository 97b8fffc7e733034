"""Estimates, intervals and tests for the handful of seeds that an RL study can afford.

Everything is two-sided at 95%. Whatever needs a variance is NaN when there is only one seed.

The interquartile mean, the probability of improvement and the stratified bootstrap are from Agarwal et al.
2021, "Deep reinforcement learning at the edge of the statistical precipice". Their percentile intervals
are too narrow with few seeds, so here the bootstrap supplies a standard error and Student's t the width.
Time and memory grow in proportion to the seeds, apart from sorting.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]

ALPHA = 0.05
POWER = 0.8
RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value and its 95% confidence interval."""

    value: float
    low: float = math.nan
    high: float = math.nan


def mean_interval(values: ArrayLike) -> Estimate:
    """The mean with Student's t interval. For a paired comparison, pass the differences."""
    sample = np.asarray(values, dtype=np.float64)
    return Estimate(*map(float, mean_intervals(sample))) if len(sample) else Estimate(math.nan)


def mean_intervals(samples: Floats) -> tuple[Floats, Floats, Floats]:
    """The same for each column: the means, and the two ends of their intervals."""
    means, seeds = samples.mean(axis=0), len(samples)
    if seeds < 2:
        return means, means * math.nan, means * math.nan
    deviations = samples.std(axis=0, ddof=1) * (np.ptp(samples, axis=0) > 0)
    margins = _critical_t(seeds - 1) * deviations / math.sqrt(seeds)
    return means, means - margins, means + margins


def quartiles(samples: Floats) -> Floats:
    """The lower quartile, the median and the upper one of each column; NaN where an infinity decides it."""
    if not len(samples):
        return np.full(3, math.nan)
    ordered, places = np.sort(samples, axis=0), (len(samples) - 1) * np.array([0.25, 0.5, 0.75])
    # np.quantile gives NaN next to an infinity too, even where that has no weight.
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    with np.errstate(invalid="ignore"):
        values = below + ((above - below).T * (places % 1)).T
    return np.where(np.isfinite(values) & ~np.isnan(ordered[-1]), values, math.nan)


def share_of_wins(ours: Floats, theirs: Floats) -> float:
    """Vargha and Delaney's A: the chance that one of `ours` beats one of `theirs`, a tie being half."""
    return float(_share_of_wins(ours, theirs, np.arange(len(ours))[None])[0])


def holm(p_values: ArrayLike) -> Floats:
    """Holm's step-down correction. A NaN is a test that was not made: it stays, and is not counted."""
    corrected = np.array(p_values, dtype=np.float64)
    tests = int(np.count_nonzero(~np.isnan(corrected)))
    order = np.argsort(corrected)[:tests]  # NaN sorts last
    corrected[order] = np.minimum(1.0, np.maximum.accumulate(corrected[order] * np.arange(tests, 0, -1)))
    return corrected


def seeds_needed(differences: ArrayLike, tests: int = 1) -> float:
    """Seeds for an 80% chance of detecting an effect of the observed size, among `tests` comparisons.

    Infinite when the observed effect is zero.
    """
    sample = np.asarray(differences, dtype=np.float64)
    if len(sample) < 2:
        return math.nan
    alpha = ALPHA / tests  # the strictest of Holm's steps
    mean, deviation = abs(float(sample.mean())), _std(sample)
    if mean <= 1e-9 * deviation:
        return math.inf
    if deviation == 0:
        return math.floor(2 - math.log2(alpha))  # those of the sign test
    effect = mean / deviation
    # The normal approximation is a few seeds short of what the t test needs, so count up from it.
    seeds = max(2, math.floor(((special.ndtri(1 - alpha / 2) + special.ndtri(POWER)) / effect) ** 2))
    while seeds < 10_000:
        misses = special.nctdtr(seeds - 1, effect * math.sqrt(seeds), _critical_t(seeds - 1, alpha))
        if not misses > 1 - POWER:  # also stops on the NaN that scipy gives far out in the tail
            break
        seeds += 1
    return seeds


def interquartile_mean(scores: Sequence[ArrayLike]) -> Estimate:
    """The mean of the middle half of all runs. `scores` has an array per environment, on one scale.

    Scores within [0, 1] are taken to be scaled to that range, so that the next run might score either end.
    """
    strata = [np.asarray(stratum, dtype=np.float64) for stratum in scores]
    pooled = np.concatenate(strata)
    value = float(_middle_half_mean(pooled))
    sizes = np.array([len(stratum) for stratum in strata])
    if sizes.min() < 2:
        return Estimate(value)
    rng = np.random.default_rng(0)
    resampled = np.concatenate([stratum[_resample(len(stratum), rng)] for stratum in strata], axis=1)
    error = _std(_middle_half_mean(resampled))
    # An environment whose runs all lie outside the middle half says little about this mean's error.
    winsorised = [np.clip(stratum, *np.quantile(pooled, [0.25, 0.75])) for stratum in strata]
    freedom = _degrees_of_freedom(np.array([len(each) * _std(each) ** 2 for each in winsorised]), sizes)
    margin = _critical_t(freedom) * error
    low, high = value - margin, value + margin
    if pooled.min() >= 0 and pooled.max() <= 1:
        # A few runs that all solved a task, or all failed, show no noise, and the t interval has no width.
        low = min(max(low, 0.0), _pessimistic_bound(strata, rng))
        high = max(min(high, 1.0), 1 - _pessimistic_bound([1 - stratum for stratum in strata], rng))
    return Estimate(value, low, high)


def probability_of_improvement(a: Sequence[ArrayLike], b: Sequence[ArrayLike]) -> Estimate:
    """The chance that a run of `a` beats a run of `b` on an environment picked at random; a tie is half.

    Each holds one array per environment, and ``a[e][s]`` and ``b[e][s]`` come from the same seed.
    """
    pairs = [(np.asarray(ours), np.asarray(theirs)) for ours, theirs in zip(a, b, strict=True)]
    value = float(np.mean([share_of_wins(*pair) for pair in pairs]))
    sizes = np.array([len(ours) for ours, _ in pairs])
    if sizes.min() < 2:
        return Estimate(value)
    rng = np.random.default_rng(0)
    # One draw for both sides keeps the pairs together.
    variances = [_std(_share_of_wins(*pair, _resample(len(pair[0]), rng))) ** 2 for pair in pairs]
    # Wilson's interval stays inside [0, 1], and keeps a width when one side wins every time.
    variance = sum(variances) / len(pairs) ** 2
    bernoulli_variance = value * (1 - value)
    if bernoulli_variance and not variance:
        trials = math.inf if all(np.array_equal(x, y) for x, y in zip(a, b, strict=True)) else sizes.sum()
    else:
        trials = bernoulli_variance / variance if variance else sizes.sum()
    width = float(special.ndtri(1 - ALPHA / 2)) ** 2 / trials
    centre = (value + width / 2) / (1 + width)
    margin = math.sqrt(width * bernoulli_variance + width**2 / 4) / (1 + width)
    return Estimate(value, max(0.0, centre - margin), min(1.0, centre + margin))


def _critical_t(freedom: float, alpha: float = ALPHA) -> float:
    return float(special.stdtrit(freedom, 1 - alpha / 2))


def _std(sample: Floats) -> float:
    """The sample standard deviation; exactly 0 for equal values, where NumPy's can be 1e-17."""
    return float(sample.std(ddof=1)) if np.ptp(sample) else 0.0


def _resample(size: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Bootstrap indices. Drawing one fewer than `size` removes the small-sample bias in variance."""
    return rng.integers(size, size=(RESAMPLES, size - 1))


def _middle_half_mean(scores: Floats) -> Floats:
    """Along the last axis. A run that straddles a quartile counts in part, so exactly half is kept."""
    edges = np.clip(np.linspace(0, 1, scores.shape[-1] + 1), 0.25, 0.75)
    return np.asarray(np.sort(scores, axis=-1) @ (2 * np.diff(edges)))


def _pessimistic_bound(strata: Sequence[Floats], rng: np.random.Generator) -> float:
    """A lower 97.5% bound on the interquartile mean: a Bayesian bootstrap with one more run, which scores 0.

    For scores of 0 or 1 in one environment it is Clopper and Pearson's exact bound. With several, each
    gets only part of a run, or a study of many would never narrow; an even share would cover too rarely.
    """
    runs = sum(map(len, strata))
    scores, weights = [], []
    for stratum in strata:
        share = len(stratum) / runs
        scores.append(np.append(stratum, 0))
        weights.append(share * rng.dirichlet(np.append(np.ones(len(stratum)), share**0.75), RESAMPLES))
    pooled = np.concatenate(scores)
    order = np.argsort(pooled, kind="stable")
    edges = np.clip(np.concatenate(weights, axis=1)[:, order].cumsum(axis=1), 0.25, 0.75)
    return float(np.quantile(2 * np.diff(edges, prepend=0.25) @ pooled[order], ALPHA / 2))


def _share_of_wins(ours: Floats, theirs: Floats, seeds: NDArray[np.int64]) -> Floats:
    """For each row of `seeds`, the share of all its pairings that `ours` wins, counted by rank."""
    order = np.argsort(theirs)
    cells = seeds + len(ours) * np.arange(len(seeds))[:, None]
    drawn = np.bincount(cells.ravel(), minlength=len(seeds) * len(ours)).reshape(len(seeds), -1)
    among_lowest = np.pad(drawn[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    below = np.searchsorted(theirs[order], ours, side="left")
    not_above = np.searchsorted(theirs[order], ours, side="right")
    wins = (drawn * (among_lowest[:, below] + among_lowest[:, not_above])).sum(axis=1) / 2
    return np.asarray(wins / seeds.shape[1] ** 2)


def _degrees_of_freedom(variances: Floats, sizes: NDArray[np.int64]) -> float:
    """Welch and Satterthwaite's, for a sum of independently estimated variances."""
    if not variances.any():
        return float(np.sum(sizes - 1))
    shares = variances / variances.sum()
    return float(1 / np.sum(shares**2 / (sizes - 1)))

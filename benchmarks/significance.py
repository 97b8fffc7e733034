"""How often a study finds a difference between equal variants, and its power beside the t test's."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from trackers.studies.ranking import rank_variants
from trackers.studies.scales import choose_scale, on_scale
from trackers.studies.significance import compare_pairs
from trackers.studies.statistics import ALPHA, holm

Shape = tuple[int, ...]
SCORES: dict[str, Callable[[np.random.Generator, Shape], np.ndarray]] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_cauchy(shape),
    "errors over decades": lambda rng, shape: -(10 ** rng.normal(-3, 3, shape)),
    "two narrow humps": lambda rng, shape: rng.normal(rng.random(shape) < 0.5, 0.02),
    "two uneven humps": lambda rng, shape: rng.normal(rng.random(shape) < 0.25, 0.1),
    "solved or not": lambda rng, shape: (rng.random(shape) < 0.5) * 1.0,
}
# Seeds, variants, problems and simulated studies.
SIZES = [(seeds, 2, 1, 10_000) for seeds in (3, 4, 5, 10, 30)]
SIZES += [(seeds, 4, 1, 5000) for seeds in (4, 5, 10, 30)] + [(6, 8, 1, 3000), (6, 3, 8, 3000)]
POWER_SIZES = [(3, 2), (4, 2), (5, 2), (6, 2), (10, 2), (30, 2), (5, 4), (10, 4), (30, 4)]


def findings(studies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores are [study, problem, seed, variant]. Returns the findings by [study, pair], and those in rank.

    It takes the steps of `compare_runs`, with all the studies' pairs tested in one call.
    """
    count, _, seeds, variants = studies.shape
    pairs = [list(pair) for pair in itertools.combinations(range(variants), 2)]
    values, allows_t_test = np.empty_like(studies), []
    for index in np.ndindex(studies.shape[:2]):
        scale = choose_scale(scores := studies[index].ravel())
        values[index] = on_scale(scale, scores, np.zeros_like(scores)).reshape(seeds, variants)
        allows_t_test += [scale.allows_t_test(values[index][:, pair]) for pair in pairs]
    a, b = values[..., pairs].transpose(4, 0, 1, 3, 2).reshape(2, -1, seeds)
    p = compare_pairs(a, b, len(a) // count, allows_t_test).p.reshape(count, -1)
    found, names = np.array([holm(row) for row in p]) < ALPHA, [str(index) for index in range(variants)]
    rankings = (
        rank_variants(list(study), names, own.any()) if len(study) > 1 else None
        for study, own in zip(values, found, strict=True)
    )
    return found, np.array([bool(each) and each.beats(each.order[0], each.order[-1]) for each in rankings])


def false_findings(kind: str, seeds: int, variants: int, problems: int, studies: int) -> float:
    rng = np.random.default_rng([seeds, variants, problems])
    found, in_rank = findings(SCORES[kind](rng, (studies, problems, seeds, variants)))
    return float(np.mean(found.any(axis=1) | in_rank))


def power(seeds: int, variants: int, effect: float, studies: int) -> dict[str, float]:
    """The first variant is better by `effect` standard errors. Runs of one seed share half their variance."""
    rng = np.random.default_rng([seeds, variants])
    scores = rng.normal(size=(studies, seeds, variants)) + rng.normal(size=(studies, seeds, 1))
    scores[..., 0] += effect * np.sqrt(2 / seeds)
    a, b = zip(*itertools.combinations(range(variants), 2), strict=True)
    by_t = np.array([holm(row) for row in stats.ttest_rel(scores[..., a], scores[..., b], axis=1).pvalue])
    ours, theirs = (
        float(each[:, : variants - 1].mean()) for each in (findings(scores[:, None])[0], by_t < ALPHA)
    )
    return {"ours": round(ours, 4), "t_test": round(theirs, 4), "ratio": round(ours / theirs, 3)}


def measure() -> dict[str, Any]:
    rates = {
        kind: {
            f"{seeds} seeds, {variants} variants, {problems} problems, {studies} studies": round(
                false_findings(kind, seeds, variants, problems, studies), 4
            )
            for seeds, variants, problems, studies in SIZES
        }
        for kind in SCORES
    }
    powers = {
        f"{seeds} seeds, {variants} variants, {effect} standard errors": power(seeds, variants, effect, 2000)
        for (seeds, variants), effect in itertools.product(POWER_SIZES, (2, 4))
    }
    return {
        "most_false_findings": max(rate for own in rates.values() for rate in own.values()),
        "least_power_ratio": min(each["ratio"] for each in powers.values()),
        "false_findings": rates,
        "power": powers,
    }

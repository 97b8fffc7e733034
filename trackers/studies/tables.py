"""Turns the progress logs of a study's runs into tables of results, and writes them as CSV files."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trackers.cells import keep_as_text
from trackers.studies import statistics
from trackers.studies.curves import area_under_curve, frames_to_threshold, mean_curve

MEASURES = {
    "test_return": "Test return",
    "takeover": "Takeover",
    "diversity": "Diversity",
    "selection_intensity": "Selection intensity",
    "coverage": "Coverage",
    "qd_score": "QD-score",
}
"""The columns of progress.csv that get a curve where runs have them, and their titles."""

SCORES = {"test_return": "test_return", "auc": "auc", "frames_to_threshold": "restricted_frames"}
"""For each metric, the column of `runs` that is compared."""


@dataclass(frozen=True)
class RunResult:
    """One run of a study: its progress log if it finished, else why it did not."""

    variant: str
    env: str
    seed: int
    folder: str
    progress: pd.DataFrame | None
    error: str = ""
    limit: int | None = None
    """The frames that it was allowed. By default, those of the environment's longest run."""
    engine_version: str = ""


@dataclass(frozen=True)
class Comparison:
    """A study's results. Each table is saved as the CSV file of the same name."""

    metric: str
    """What `pairs`, `overall` and `improvement` compare."""
    runs: pd.DataFrame
    summary: pd.DataFrame
    pairs: pd.DataFrame
    overall: pd.DataFrame
    improvement: pd.DataFrame
    curves: pd.DataFrame

    @property
    def score(self) -> str:
        """The column of `runs` and `summary` that holds the metric."""
        return SCORES[self.metric]

    @property
    def fewer_is_better(self) -> bool:
        return self.metric == "frames_to_threshold"

    @property
    def variants(self) -> list[str]:
        return list(self.runs["variant"].unique())

    @property
    def envs(self) -> list[str]:
        return list(self.runs["env"].unique())

    @property
    def failures(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == "failed"]

    def measures(self, env: str) -> list[str]:
        """Those that have a curve."""
        present = set(self.curves.loc[self.curves["env"] == env, "measure"])
        return [measure for measure in MEASURES if measure in present]

    def save(self, folder: Path) -> None:
        for name in ("runs", "summary", "pairs", "overall", "improvement", "curves"):
            table = getattr(self, name)
            text = table.columns.intersection(
                ["variant", "env", "a", "b", "folder", "error", "engine_version"]
            )
            table = table.assign(**{column: table[column].map(keep_as_text) for column in text})
            table.to_csv(folder / f"{name}.csv", index=False, encoding="utf-8", lineterminator="\n")


def compare_runs(
    results: Sequence[RunResult],
    *,
    metric: str = "test_return",
    thresholds: Mapping[str, float] | None = None,
) -> Comparison:
    """Compare variants on `metric`, a key of `SCORES`. Variants and environments keep their order.

    An environment with no entry in `thresholds` gets the median final score of its runs.
    """
    if metric not in SCORES:
        raise ValueError(f"There is no metric {metric!r}. Choose from: {', '.join(SCORES)}.")
    limits = _limits(results)
    runs = _runs_table(results, thresholds or {}, limits)
    variants = list(runs["variant"].unique())
    sign = -1 if metric == "frames_to_threshold" else 1
    signed_scores = sign * runs[SCORES[metric]].astype(float)  # from here on, higher is better
    # By rank, a run that got there on its last frame still beats one that never did.
    missed = runs["frames_to_threshold"].isna() & (metric == "frames_to_threshold")
    scores = _by_environment(runs, signed_scores)
    return Comparison(
        metric=metric,
        runs=runs,
        summary=_summary_table(runs),
        pairs=_pairs_table(scores, variants, sign),
        overall=_overall_table(scores, variants),
        improvement=_improvement_table(_by_environment(runs, signed_scores - missed), variants),
        curves=_curves_table(results, limits),
    )


def _by_environment(runs: pd.DataFrame, scores: pd.Series) -> dict[str, pd.DataFrame]:
    """For each environment, a row per seed and a column per variant; NaN where the run failed."""
    variants = runs["variant"].unique()
    return {
        str(env): group.pivot(index="seed", columns="variant", values="score").reindex(columns=variants)
        for env, group in runs.assign(score=scores).groupby("env", sort=False)
    }


def _limits(results: Sequence[RunResult]) -> dict[str, int]:
    """Per environment, the frames over which runs are compared: as many as all of them were allowed."""
    longest: dict[str, int] = {}
    allowed: dict[str, int] = {}
    for result in results:
        if result.progress is not None:
            longest[result.env] = max(longest.get(result.env, 0), int(result.progress["frames"].iloc[-1]))
        if result.limit is not None:
            allowed[result.env] = min(allowed.get(result.env, result.limit), result.limit)
    return longest | allowed


def _runs_table(
    results: Sequence[RunResult], thresholds: Mapping[str, float], limits: Mapping[str, int]
) -> pd.DataFrame:
    finals: dict[str, list[float]] = {}
    for result in results:
        if result.progress is not None:
            finals.setdefault(result.env, []).append(result.progress["test_return"].iloc[-1])
    thresholds = {env: float(np.median(values)) for env, values in finals.items()} | dict(thresholds)

    rows = []
    for result in results:
        row: dict[str, object] = {
            "variant": result.variant,
            "env": result.env,
            "seed": result.seed,
            "threshold": thresholds.get(result.env, math.nan),
            "status": "failed" if result.progress is None else "finished",
            "folder": result.folder,
            "engine_version": result.engine_version,
            "error": result.error,
            "limit": limits.get(result.env),
        }
        if result.progress is not None:
            limit = limits[result.env]
            needed_frames = frames_to_threshold(result.progress, thresholds[result.env])
            row |= {name: result.progress[name].iloc[-1] for name in ("frames", "test_return", "seconds")}
            row["auc"] = area_under_curve(result.progress, limit)
            row["frames_to_threshold"] = needed_frames if needed_frames <= limit else math.nan
            row["restricted_frames"] = needed_frames if needed_frames <= limit else limit
        rows.append(row)
    scores = ["frames", "test_return", "auc", "threshold", "frames_to_threshold", "seconds"]
    columns = ["variant", "env", "seed", *scores, "status", "folder", "error", "limit", "restricted_frames"]
    columns += ["engine_version"]
    counts = ["frames", "frames_to_threshold", "limit", "restricted_frames"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(counts, "Int64"))


def _summary_table(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (env, variant), group in runs.groupby(["env", "variant"], sort=False):
        finished = group[group["status"] == "finished"]
        row = {"env": env, "variant": variant, "seeds": len(finished), "failed": len(group) - len(finished)}
        row |= _mean_columns(finished, "test_return") | _mean_columns(finished, "auc")
        # Runs that never got there count as slowest. Dropping them would flatter an unreliable variant.
        needed_frames = finished["frames_to_threshold"].to_numpy(dtype=np.float64, na_value=math.inf)
        median = np.median(needed_frames) if len(needed_frames) else math.inf
        row |= {
            "threshold": group["threshold"].iloc[0],
            "reached_threshold": int(np.isfinite(needed_frames).sum()),
            "frames_to_threshold": median if math.isfinite(median) else math.nan,
            "seconds": finished["seconds"].mean(),
        }
        rows.append(row | _mean_columns(finished, "restricted_frames"))
    return pd.DataFrame(rows)


def _mean_columns(runs: pd.DataFrame, score: str) -> dict[str, float]:
    return dict(
        zip((score, f"{score}_low", f"{score}_high"), statistics.mean_interval(runs[score]), strict=True)
    )


def _pairs_table(scores: Mapping[str, pd.DataFrame], variants: list[str], sign: int) -> pd.DataFrame:
    """`sign` turns a difference in scores back into the metric's own units."""
    differences = {
        (env, a, b): (table[a] - table[b]).dropna().to_numpy()
        for env, table in scores.items()
        for a, b in itertools.combinations(variants, 2)
    }
    uncorrected = [statistics.paired_p_value(sample) for sample in differences.values()]
    # One family for the whole table: a reader will quote whichever row is significant.
    corrected = statistics.holm(uncorrected)
    tests = int(np.isfinite(corrected).sum())
    rows = []
    for (names, sample), p, raw in zip(differences.items(), corrected, uncorrected, strict=True):
        needed = statistics.seeds_needed(sample, tests) if p >= statistics.ALPHA else math.nan
        needed = max(needed, len(sample) + 1) if math.isfinite(needed) else math.nan
        verdict = _verdict(sample, p)
        difference = statistics.mean_interval(sign * sample + 0.0)  # the sum turns -0.0 into 0.0
        rows.append((*names, *difference, p, raw, len(sample), verdict, needed))
    estimates = ["difference", "low", "high", "p", "p_uncorrected"]
    return pd.DataFrame(rows, columns=["env", "a", "b", *estimates, "seeds", "verdict", "seeds_needed"])


def _verdict(differences: np.ndarray, p: float) -> str:
    if len(differences) < 2:
        return "too few seeds"
    if p >= statistics.ALPHA:
        return "no detectable difference"
    return "a is better" if differences.mean() > 0 else "b is better"


def _overall_table(scores: Mapping[str, pd.DataFrame], variants: list[str]) -> pd.DataFrame:
    normalised = [_normalise(table) for table in _with_results(scores)]
    rows = []
    for variant in variants:
        strata = [table[variant].dropna() for table in normalised]
        # A variant that failed throughout one environment would be averaged over different tasks.
        if strata and all(len(stratum) for stratum in strata):
            rows.append((variant, *statistics.interquartile_mean(strata)))
    return pd.DataFrame(rows, columns=["variant", "iqm", "low", "high"])


def _normalise(table: pd.DataFrame) -> pd.DataFrame:
    """0 is the environment's worst run and 1 its best; if all are equal, all are 0.5."""
    worst, best = table.min().min(), table.max().max()
    return (table - worst) / (best - worst) if best > worst else table - worst + 0.5


def _improvement_table(scores: Mapping[str, pd.DataFrame], variants: list[str]) -> pd.DataFrame:
    rows = []
    for a, b in itertools.combinations(variants, 2):
        paired = [table[[a, b]].dropna() for table in _with_results(scores)]
        if paired and all(len(table) for table in paired):
            ours, theirs = ([table[name].to_numpy() for table in paired] for name in (a, b))
            rows.append((a, b, *statistics.probability_of_improvement(ours, theirs)))
    return pd.DataFrame(rows, columns=["a", "b", "probability", "low", "high"])


def _with_results(scores: Mapping[str, pd.DataFrame]) -> list[pd.DataFrame]:
    return [table for table in scores.values() if table.notna().any(axis=None)]


def _curves_table(results: Sequence[RunResult], limits: Mapping[str, int]) -> pd.DataFrame:
    logs: dict[tuple[str, str], list[pd.DataFrame]] = {}
    for result in results:
        if result.progress is not None:
            logs.setdefault((result.env, result.variant), []).append(result.progress)
    rows = [
        (env, variant, measure, *point)
        for (env, variant), group in logs.items()
        for measure in MEASURES
        for point in mean_curve(group, measure, limits[env]).itertuples(index=False)
    ]
    return pd.DataFrame(rows, columns=["env", "variant", "measure", "frames", "mean", "low", "high"])

"""Turns the progress logs of a study's runs into tables of results, and writes them as CSV files."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trackers.studies import statistics
from trackers.studies.curves import area_under_curve, frames_to_threshold, mean_curve

MEASURES = ("test_return", "selection_intensity", "diversity")
"""The columns of progress.csv that get a curve."""

# What a spreadsheet would run as a formula, or it or pandas would read as missing, a truth value or a number.
_NOT_READ_AS_TEXT = re.compile(
    r"\s*[=+\-@].*|[\t\r'].*|#?n/?a( n/a)?|<na>|nan|null|(?-i:None)|true|false|inf(inity)?"
    r"|\s*(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class RunResult:
    """One run of a study: its progress log if it finished, else why it did not."""

    variant: str
    env: str
    seed: int
    folder: str
    progress: pd.DataFrame | None
    error: str = ""


@dataclass(frozen=True)
class Comparison:
    """A study's results. Each table is saved as the CSV file of the same name."""

    metric: str
    """The column of `runs` that `pairs`, `overall` and `improvement` compare."""
    runs: pd.DataFrame
    summary: pd.DataFrame
    pairs: pd.DataFrame
    overall: pd.DataFrame
    improvement: pd.DataFrame
    curves: pd.DataFrame

    @property
    def variants(self) -> list[str]:
        return list(self.runs["variant"].unique())

    @property
    def envs(self) -> list[str]:
        return list(self.runs["env"].unique())

    @property
    def failures(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == "failed"]

    def save(self, folder: Path) -> None:
        for name in ("runs", "summary", "pairs", "overall", "improvement", "curves"):
            table = getattr(self, name)
            text = table.columns.intersection(["variant", "env", "a", "b", "folder", "error"])
            table = table.assign(**{column: table[column].map(_keep_as_text) for column in text})
            table.to_csv(folder / f"{name}.csv", index=False, encoding="utf-8", lineterminator="\n")


def compare_runs(
    results: Sequence[RunResult],
    *,
    metric: str = "test_return",
    thresholds: Mapping[str, float] | None = None,
) -> Comparison:
    """Compare variants on `metric`, `test_return` or `auc`. Variants and environments keep their order.

    An environment with no entry in `thresholds` gets the median final score of its runs.
    """
    runs = _runs_table(results, thresholds or {})
    variants = list(runs["variant"].unique())
    # For each environment, a row per seed and a column per variant; NaN where the run failed.
    scores = {
        str(env): group.pivot(index="seed", columns="variant", values=metric).reindex(columns=variants)
        for env, group in runs.groupby("env", sort=False)
    }
    return Comparison(
        metric=metric,
        runs=runs,
        summary=_summary_table(runs),
        pairs=_pairs_table(scores, variants),
        overall=_overall_table(scores, variants),
        improvement=_improvement_table(scores, variants),
        curves=_curves_table(results),
    )


def _keep_as_text(name: str) -> str:
    return f"'{name}" if _NOT_READ_AS_TEXT.fullmatch(name) else name


def _runs_table(results: Sequence[RunResult], thresholds: Mapping[str, float]) -> pd.DataFrame:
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
            "error": result.error,
        }
        if result.progress is not None:
            row |= result.progress[["frames", "test_return", "seconds"]].iloc[-1].to_dict()
            row["auc"] = area_under_curve(result.progress)
            row["frames_to_threshold"] = frames_to_threshold(result.progress, thresholds[result.env])
        rows.append(row)
    scores = ["frames", "test_return", "auc", "threshold", "frames_to_threshold", "seconds"]
    table = pd.DataFrame(rows, columns=["variant", "env", "seed", *scores, "status", "folder", "error"])
    return table.astype({"frames": "Int64", "frames_to_threshold": "Int64"})


def _summary_table(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (env, variant), group in runs.groupby(["env", "variant"], sort=False):
        finished = group[group["status"] == "finished"]
        row = {"env": env, "variant": variant, "seeds": len(finished), "failed": len(group) - len(finished)}
        for metric in ("test_return", "auc"):
            columns = (metric, f"{metric}_low", f"{metric}_high")
            row |= dict(zip(columns, statistics.mean_interval(finished[metric]), strict=True))
        # Runs that never got there count as slowest. Dropping them would flatter an unreliable variant.
        waits = finished["frames_to_threshold"].to_numpy(dtype=np.float64, na_value=math.inf)
        median = np.median(waits) if len(waits) else math.inf
        row |= {
            "threshold": group["threshold"].iloc[0],
            "reached_threshold": int(np.isfinite(waits).sum()),
            "frames_to_threshold": median if math.isfinite(median) else math.nan,
            "seconds": finished["seconds"].mean(),
        }
        rows.append(row)
    return pd.DataFrame(rows)


def _pairs_table(scores: Mapping[str, pd.DataFrame], variants: list[str]) -> pd.DataFrame:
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
        rows.append((*names, *statistics.mean_interval(sample), p, raw, len(sample), verdict, needed))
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


def _curves_table(results: Sequence[RunResult]) -> pd.DataFrame:
    logs: dict[tuple[str, str], list[pd.DataFrame]] = {}
    for result in results:
        if result.progress is not None:
            logs.setdefault((result.env, result.variant), []).append(result.progress)
    rows = [
        (env, variant, measure, *point)
        for (env, variant), group in logs.items()
        for measure in MEASURES
        for point in mean_curve(group, measure, group[0]["frames"].iloc[-1]).itertuples(index=False)
    ]
    return pd.DataFrame(rows, columns=["env", "variant", "measure", "frames", "mean", "low", "high"])

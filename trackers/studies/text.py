"""A study's results in words and rounded numbers, for the terminal, the page and LaTeX alike."""

import math
from typing import Any

import pandas as pd
from rich.console import Console

from trackers.studies.tables import Comparison
from trackers.text_table import TextTable

METRIC_NAMES = {
    "test_return": "final test return",
    "auc": "area under the curve",
    "frames_to_threshold": "frames to the threshold",
}

_MOST_PAIRS_IN_TERMINAL = 10


def scores_table(comparison: Comparison, env: str) -> TextTable:
    summary = comparison.summary[comparison.summary["env"] == env]
    ranked = summary.sort_values(comparison.score, ascending=comparison.fewer_is_better, kind="stable")
    rows = [
        [
            row["variant"],
            str(row["seeds"]) + (f" ({row['failed']} failed)" if row["failed"] else ""),
            _estimate(row["test_return"], row["test_return_low"], row["test_return_high"]),
            _estimate(row["auc"], row["auc_low"], row["auc_high"]),
            _frames_to_threshold(row, restricted=comparison.fewer_is_better),
        ]
        for row in ranked.to_dict("records")
    ]
    threshold = summary["threshold"].iloc[0]
    target = "threshold" if math.isnan(threshold) else _estimate(threshold)
    header = ["variant", "seeds", METRIC_NAMES["test_return"], METRIC_NAMES["auc"], f"frames to {target}"]
    note = "Means over seeds [95% t interval]. Frames: the median, if over half got there (runs that did)."
    if comparison.fewer_is_better:
        note = "Means over seeds [95% t interval]. In brackets after the frames: the runs that got there."
    if summary["seeds"].max() < 2:
        note = "One seed gives scores but no interval. Use 5 or more seeds to compare."
    return TextTable(env, header, rows, note + _censoring(comparison, env))


def pairs_table(comparison: Comparison, env: str, *, involving: str | None = None) -> TextTable:
    pairs = comparison.pairs[comparison.pairs["env"] == env]
    tests = comparison.pairs["p"].notna().sum()
    note = f"Paired by seed. p is Holm-corrected for the study's {tests} tests." if tests > 1 else ""
    note += _censoring(comparison, env)
    summary = comparison.summary[comparison.summary["env"] == env]
    never = set(
        summary.loc[summary["reached_threshold"] == 0, "variant"] if comparison.fewer_is_better else ()
    )
    if involving is not None:
        pairs = pairs[(pairs["a"] == involving) | (pairs["b"] == involving)]
        note += " The other pairs are in report.html and pairs.csv."
    rows = []
    for row in pairs.to_dict("records"):
        difference = _estimate(row["difference"], row["low"], row["high"])
        unreached = row["seeds"] and {row["a"], row["b"]} <= never
        finding = (
            "neither reached the threshold; lower it, or allow more frames" if unreached else _finding(row)
        )
        rows.append([row["a"], row["b"], difference, _p(row["p"]), finding])
    title = f"{env}: differences in {METRIC_NAMES[comparison.metric]}"
    return TextTable(title, ["a", "b", "a minus b", "p", "finding"], rows, note.strip())


def printed_pairs_table(comparison: Comparison, env: str) -> TextTable:
    """The pairs with short columns in place of a sentence, for a paper."""
    table = pairs_table(comparison, env)
    pairs = comparison.pairs[comparison.pairs["env"] == env].to_dict("records")
    rows = [
        [*row[:-1], pair["verdict"][0] if pair["verdict"].endswith("is better") else "", _seeds_needed(pair)]
        for row, pair in zip(table.rows, pairs, strict=True)
    ]
    note = (
        f"{table.note} Brackets: 95% t intervals. Where no difference is detected, the seeds needed give an "
        "80% chance of detecting one of the observed size."
    )
    return TextTable(table.title, [*table.header[:-1], "better", "seeds needed"], rows, note.strip())


def overall_table(comparison: Comparison) -> TextTable:
    ranked = comparison.overall.sort_values("iqm", ascending=False, kind="stable")
    rows = [
        [variant, _estimate(iqm, low, high, 2)] for variant, iqm, low, high in ranked.itertuples(index=False)
    ]
    note = (
        f"The {METRIC_NAMES[comparison.metric]}, scaled so that each environment's worst run is 0 "
        "and its best 1 [95% interval, stratified bootstrap]."
    )
    return TextTable("Across environments", ["variant", "interquartile mean"], rows, note)


def improvement_table(comparison: Comparison, *, involving: str | None = None) -> TextTable:
    rows = [
        [a, b, _estimate(probability, low, high, 2)]
        for a, b, probability, low, high in comparison.improvement.itertuples(index=False)
        if involving in (None, a, b)
    ]
    note = "The chance that a run of a beats a run of b; 0.5 is no advantage [95% interval, uncorrected]."
    return TextTable("Probability of improvement", ["a", "b", "probability"], rows, note)


def failures_table(comparison: Comparison) -> TextTable:
    rows = [
        [run["variant"], run["env"], str(run["seed"]), run["error"]]
        for run in comparison.failures.to_dict("records")
    ]
    note = "These runs are left out of every figure. The same command tries them again."
    return TextTable("Failed runs", ["variant", "environment", "seed", "error"], rows, note)


def print_comparison(comparison: Comparison, console: Console) -> None:
    """Print the results. With many variants, only the pairs that involve the first are shown."""
    crowded = math.comb(len(comparison.variants), 2) > _MOST_PAIRS_IN_TERMINAL
    involving = comparison.variants[0] if crowded else None
    tables = []
    for env in comparison.envs:
        tables += [scores_table(comparison, env), pairs_table(comparison, env, involving=involving)]
    if len(comparison.envs) > 1:
        tables += [overall_table(comparison), improvement_table(comparison, involving=involving)]
    for table in [*tables, failures_table(comparison)]:
        if table.rows:
            table.print(console)


def _estimate(
    value: float, low: float = math.nan, high: float = math.nan, decimals: int | None = None
) -> str:
    """`value [low, high]` to about three significant figures."""
    if pd.isna(value):
        return ""
    if decimals is None:
        size = abs(value) if pd.isna(low) else max(abs(low), abs(high))
        decimals = min(max(2 - math.floor(math.log10(size)), 0), 9) if 0 < size < math.inf else 0
    text = f"{value:z.{decimals}f}"
    return text if pd.isna(low) else f"{text} [{low:z.{decimals}f}, {high:z.{decimals}f}]"


def _frames_to_threshold(row: dict[Any, Any], *, restricted: bool) -> str:
    if not row["seeds"]:
        return ""
    if restricted:
        low, high = row["restricted_frames_low"], row["restricted_frames_high"]
        frames = _estimate(row["restricted_frames"], low, high, 0)
    else:
        frames = "-" if pd.isna(row["frames_to_threshold"]) else f"{row['frames_to_threshold']:,.0f}"
    return f"{frames} ({row['reached_threshold']}/{row['seeds']})"


def _censoring(comparison: Comparison, env: str) -> str:
    limit = comparison.runs.loc[comparison.runs["env"] == env, "limit"].max()
    if not comparison.fewer_is_better or pd.isna(limit):
        return ""
    return f" Fewer frames are better, and a run that never got there counts as the limit, {limit:,}."


def _p(p: float) -> str:
    return "" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _finding(pair: dict[Any, Any]) -> str:
    verdict: str = pair["verdict"]
    if verdict.endswith("is better"):
        return f"{pair[verdict[0]]} is better"
    if verdict == "too few seeds":
        return "too few seeds to tell"
    if pair["low"] == pair["high"] == 0:
        return f"{verdict}: equal on every seed"
    if needed := _seeds_needed(pair):
        return f"{verdict}; {needed} seeds to show an effect of this size"
    return f"{verdict}: the means are equal"


def _seeds_needed(pair: dict[Any, Any]) -> str:
    needed, most = pair["seeds_needed"], max(1000, 10 * pair["seeds"])
    if pd.isna(needed):
        return ""
    # Rounded up to two figures, so that it never reads as a number of seeds that the study already has.
    step = 10 ** max(0, len(str(int(needed))) - 2)
    return f"over {most:,}" if needed > most else f"about {math.ceil(needed / step) * step:,}"

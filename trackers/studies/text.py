"""One problem's results in words and rounded numbers, for the terminal, the page and LaTeX alike."""

import math
from typing import Any

import numpy as np
import pandas as pd

from trackers.studies import formats
from trackers.studies.formats import estimate, scientific
from trackers.studies.pairs import TOO_FEW
from trackers.studies.results import Comparison
from trackers.studies.scales import Scale
from trackers.studies.statistics import quartiles
from trackers.text_table import TextTable

METRIC_NAMES = {
    "test_return": "final test return",
    "auc": "area under the curve",
    "frames_to_threshold": "frames to the threshold",
}
_SCALE_NOTES = {
    "linear": "",
    "log": " The scores span decades, so their logarithms are tested.",
    "ranks": " Only the order of the runs is tested.",
}


def final_name(comparison: Comparison, env: str) -> str:
    if comparison.problems[env].measure == "hypervolume":
        return "final hypervolume"
    return "final error" if comparison.final_scales[env].is_of_errors else METRIC_NAMES["test_return"]


def metric_name(comparison: Comparison, env: str) -> str:
    return (
        final_name(comparison, env) if comparison.metric == "test_return" else METRIC_NAMES[comparison.metric]
    )


def scores_table(comparison: Comparison, env: str) -> TextTable:
    summary, runs = (table[table["env"] == env] for table in (comparison.summary, comparison.runs))
    scale, measure = comparison.final_scales[env], comparison.problems[env].measure
    has_medians = comparison.has_medians(env)
    key = "median" if has_medians and not comparison.fewer_is_better else comparison.score_on(env)
    rows = []
    for row in summary.sort_values(key, ascending=comparison.fewer_is_better, kind="stable").to_dict(
        "records"
    ):
        if has_medians:
            own = runs[(runs["variant"] == row["variant"]) & (runs["status"] != "failed")]
            scores = [_median(own[name], scale) for name in (measure, "auc")]
        else:
            scores = [
                estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in (measure, "auc")
            ]
        frames = _frames_to_threshold(row, restricted=comparison.fewer_is_better)
        rows.append([row["variant"], _seeds(row), *scores, frames, formats.frames(row["ert"])])
    threshold = summary["threshold"].iloc[0]
    target = "threshold" if math.isnan(threshold) else _score(threshold, scale)
    header = [
        "variant",
        "seeds",
        final_name(comparison, env),
        METRIC_NAMES["auc"],
        f"frames to {target}",
        "ERT",
    ]
    note = "Medians over seeds [quartiles]." if has_medians else "Means over seeds [95% t interval]."
    if comparison.fewer_is_better:
        note += " Frames: the mean [95% t interval] (runs that got there)."
    else:
        note += " Frames: the median, if over half got there (runs that did)."
    note += " ERT: the expected running time to it."
    if summary["seeds"].max() < 2:
        note = "One seed gives scores but no interval. Use 5 or more seeds to compare."
    if scale.is_of_errors:
        note += " An error is minus the test return."
    if scale.is_of_errors and comparison.problems[env].genes:
        note += " The area is its geometric mean over the run."
    if summary["infeasible"].any():
        note += " A run that found nothing feasible counts as the worst."
    if measure == "hypervolume" and (zeros := int((runs[measure] == 0).sum())):
        note += (
            f" {zeros} of the runs tie at 0, with no point above the reference point. To tell them apart, "
            "allow more frames, or give the objective a lower reference."
        )
    return TextTable(env, header, rows, note + _censoring(comparison, env))


def pairs_table(comparison: Comparison, env: str, *, involving: str | None = None) -> TextTable:
    pairs, scale = comparison.pairs[comparison.pairs["env"] == env], comparison.scales[env]
    tests = comparison.pairs["p"].notna().sum()
    note = "A: the chance that a run of a beats one of b."
    note += f" p is Holm-corrected for the study's {tests} tests." if tests > 1 else ""
    note += _SCALE_NOTES[scale.name] + _censoring(comparison, env)
    if scale.is_precision and scale.name == "log":
        note += f" Errors below {scale.floor:g} count as equal."
    summary = comparison.summary[comparison.summary["env"] == env]
    if summary["failed"].any():
        note += " A seed on which either run failed is left out."
    never = set(
        summary.loc[summary["reached_threshold"] == 0, "variant"] if comparison.fewer_is_better else ()
    )
    if involving is not None:
        pairs = pairs[(pairs["a"] == involving) | (pairs["b"] == involving)]
        note += " The other pairs are in report.html and pairs.csv."
    heading, rows = {"linear": "a minus b", "log": "a over b", "ranks": "median a minus b"}[scale.name], []
    for row in pairs.to_dict("records"):
        unreached = row["seeds"] and {row["a"], row["b"]} <= never
        finding = (
            "neither reached the threshold; lower it, or allow more frames" if unreached else _finding(row)
        )
        effects = [_difference(row), estimate(row["effect"], decimals=2)]
        rows.append([row["a"], row["b"], *effects, row["test"], formats.p_value(row["p"]), finding])
    title = f"{env}: differences in {metric_name(comparison, env)}"
    return TextTable(title, ["a", "b", heading, "A", "test", "p", "finding"], rows, note)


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
    return TextTable(table.title, [*table.header[:-1], "better", "seeds needed"], rows, note)


def running_times_table(comparison: Comparison, env: str) -> TextTable:
    """At six targets, from the easiest to the hardest."""
    ert, scale = comparison.ert[comparison.ert["env"] == env], comparison.final_scales[env]
    targets = ert["target"].unique()
    shown = (
        targets[np.unique(np.linspace(0, len(targets) - 1, 6).round().astype(int))] if len(ert) else targets
    )
    cells: dict[str, list[str]] = {}
    for row in ert[ert["target"].isin(shown)].to_dict("records"):
        cells.setdefault(row["variant"], []).append(f"{formats.frames(row['ert'])} ({row['successes']})")
    note = (
        f"For each target {'error' if scale.is_of_errors else 'score'}: the frames of all runs until they "
        "reached it or ended, over the runs that reached it (their number)."
    )
    header = ["variant", *(_score(target, scale) for target in shown)]
    return TextTable(
        f"{env}: expected running time", header, [[name, *own] for name, own in cells.items()], note
    )


def champions_table(comparison: Comparison, env: str) -> TextTable:
    """Empty if every champion was a member, as without learners and islands."""
    runs = comparison.runs[comparison.runs["env"] == env].dropna(subset=["operator_share", "champion_origin"])
    runs = runs.assign(source=runs["champion_origin"].map(_source))
    sources = sorted(set(runs["source"]))
    rows = [
        [
            str(name),
            f"{own['operator_share'].mean():.0%}",
            *(str((own["source"] == each).sum()) for each in sources),
        ]
        for name, own in runs.groupby("variant", sort=False)
    ]
    note = (
        "The mean share of the frames that the operators' children played, and the number of champions from "
        "each source. Where learners make the champions, the scores say little of the operators."
    )
    header = ["variant", "operators' frames", *sources]
    return TextTable(
        f"{env}: where the champions came from", header, [] if sources == ["member"] else rows, note
    )


def _source(origin: str) -> str:
    """The kind of a `champion_origin` in progress.csv."""
    if origin in ("network", "boltzmann", "favourite"):
        return "member"
    if origin in ("initial policy", "best action"):
        return origin
    return "migrant's descendant" if " from " in origin else "island" if "island" in origin else "learner"


def _seeds(row: dict[Any, Any]) -> str:
    others = ", ".join(f"{row[name]} {name}" for name in ("infeasible", "failed") if row[name])
    return f"{row['seeds']} ({others})" if others else str(row["seeds"])


def _score(score: float, scale: Scale) -> str:
    return scientific(scale.sign * score) if scale.name == "log" else estimate(score)


def _median(scores: pd.Series, scale: Scale) -> str:
    """A missing score is that of a run that found nothing feasible."""
    low, median, high = quartiles(scores.to_numpy(dtype=np.float64, na_value=-math.inf))
    if len(scores) and math.isnan(median):
        return "infeasible"
    if scale.is_of_errors:
        low, median, high = -high, -median, -low
    spread = (low, high) if len(scores) > 1 else (math.nan, math.nan)
    return scientific(median, *spread) if scale.name == "log" else estimate(median, *spread)


def _difference(pair: dict[Any, Any]) -> str:
    if pair["scale"] == "log":
        is_plain = 0.01 <= pair["ratio"] <= 100
        return (estimate if is_plain else scientific)(pair["ratio"], pair["ratio_low"], pair["ratio_high"])
    if pair["scale"] == "ranks":
        return estimate(pair["median_difference"])
    return estimate(pair["difference"], pair["low"], pair["high"])


def _frames_to_threshold(row: dict[Any, Any], *, restricted: bool) -> str:
    if not row["seeds"]:
        return ""
    if restricted:
        frames = estimate(
            row["restricted_frames"], row["restricted_frames_low"], row["restricted_frames_high"], 0
        )
    else:
        frames = formats.frames(row["frames_to_threshold"])
    return f"{frames} ({row['reached_threshold']}/{row['seeds']})"


def _censoring(comparison: Comparison, env: str) -> str:
    limit = comparison.runs.loc[comparison.runs["env"] == env, "limit"].max()
    if not comparison.fewer_is_better or pd.isna(limit):
        return ""
    return f" Fewer frames are better, and a run that never got there counts as the limit, {limit:,}."


def _finding(pair: dict[Any, Any]) -> str:
    verdict, needed = pair["verdict"], _seeds_needed(pair)
    if verdict.endswith("is better"):
        return f"{pair[verdict[0]]} is better"
    if verdict == TOO_FEW:
        return "too few seeds to tell" + (f"; it takes {needed}" if needed else "")
    if needed:
        return f"{verdict}; {needed} seeds to show an effect of this size"
    return (
        f"{verdict}: equal on every seed"
        if pair["low"] == pair["high"] == 0
        else f"{verdict}: they are level"
    )


def _seeds_needed(pair: dict[Any, Any]) -> str:
    needed, most = pair["seeds_needed"], max(1000, 10 * pair["seeds"])
    if pd.isna(needed):
        return ""
    # Rounded up to two figures, so that it never reads as a number of seeds that the study already has.
    step = 10 ** max(0, len(str(int(needed))) - 2)
    return f"over {most:,}" if needed > most else f"about {math.ceil(needed / step) * step:,}"

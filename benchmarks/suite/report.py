"""The suite's summary and its picture, from the tasks' files."""

import json
import statistics
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.suite.contestants import DEFAULT, RESULTS, SEEDS
from benchmarks.suite.tasks import HALVES, TASKS
from trackers.studies.statistics import mean_interval

PICTURE = Path(__file__).parents[2] / "docs" / "against-specialists.png"


def _summary(result: dict[str, Any]) -> dict[str, Any]:
    scores = {
        arm: [run["score"] for run in runs] for arm, runs in result["runs"].items() if len(runs) == len(SEEDS)
    }
    medians, floor = {arm: statistics.median(each) for arm, each in scores.items()}, result["random"]
    best = max(
        (arm for arm in ("GA alone", "RLtools", result["best_specialist"]) if arm in medians), key=medians.get
    )
    leads = {
        half: mean_interval(
            [ours - theirs for ours, theirs in zip(scores[DEFAULT], scores[half], strict=True)]
        )
        for half in HALVES
        if half in scores
    }
    return {
        "seconds": statistics.median(run["seconds"] for run in result["runs"][DEFAULT]),
        "medians": medians,
        "best_specialist": best,
        "share": (medians[DEFAULT] - floor) / (medians[best] - floor),
        "shares_by_seed": [(each - floor) / (medians[best] - floor) for each in scores[DEFAULT]],
        "leads_over_halves": leads,
    }


def _draw(summaries: dict[str, dict[str, Any]]) -> None:
    figure = Figure(figsize=(8, 1 + 0.32 * len(summaries)), layout="constrained")
    axes, ranked = figure.subplots(), sorted(summaries.items(), key=lambda each: each[1]["share"])
    for place, (_, summary) in enumerate(ranked):
        axes.barh(
            place, summary["share"], color="tab:blue" if summary["share"] >= 1 else "tab:orange", alpha=0.6
        )
        axes.plot(summary["shares_by_seed"], [place] * len(SEEDS), "k.", markersize=4)
    labels = [f"{name}, against {summary['best_specialist']}" for name, summary in ranked]
    axes.set_yticks(range(len(ranked)), labels, fontsize=9)
    axes.axvline(1, color="black", linewidth=1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("The default's gain over the best specialist's (median and seeds)", fontsize=9)
    figure.savefig(PICTURE, dpi=100)


def report() -> dict[str, Any]:
    results = {
        each["task"]: each for each in (json.loads(file.read_text()) for file in RESULTS.glob("*.json"))
    }
    summaries = {name: _summary(results[name]) for name in TASKS if name in results}
    _draw(summaries)
    return summaries

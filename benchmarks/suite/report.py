"""The suite's summary and its picture, from the tasks' files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.suite.contestants import DEFAULT, RELEASE, RESULTS, SEEDS, SPECIALISTS
from benchmarks.suite.tasks import HALVES, TASKS
from trackers.studies.statistics import mean_interval

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "against-specialists.png"


def _summary(result: dict[str, Any]) -> dict[str, Any]:
    """A share is a gain over a random policy, divided by the best specialist's mean gain."""
    scores = {arm: np.array([run["score"] for run in runs]) for arm, runs in result["runs"].items()}
    finishers = [arm for arm, each in scores.items() if len(each) == len(SEEDS)]
    best = max((arm for arm in finishers if arm in SPECIALISTS), key=lambda arm: scores[arm].mean())
    shares = {
        arm: (each - result["random"]) / (scores[best].mean() - result["random"])
        for arm, each in scores.items()
    }
    rivals = [arm for arm in (RELEASE, *HALVES) if arm in finishers]
    return {
        "seconds": np.median([run["seconds"] for run in result["runs"][DEFAULT]]),
        "means": {arm: each.mean() for arm, each in scores.items()},
        "best_specialist": best,
        "shares": {arm: each.mean() for arm, each in shares.items()},
        "shares_by_seed": shares[DEFAULT].tolist(),
        "leads": {arm: mean_interval(scores[DEFAULT] - scores[arm]) for arm in rivals},
    }


def _overall(summaries: list[dict[str, Any]]) -> dict[str, Any]:
    """The intervals are over the seeds. The capped mean lets no lead on one task hide a loss on another."""
    shares = np.array([each["shares_by_seed"] for each in summaries])
    capped = shares / np.maximum(shares.mean(axis=1, keepdims=True), 1)
    played = {
        arm: [each["shares"][arm] for each in summaries if arm in each["shares"]] for arm in SPECIALISTS
    }
    return {
        "mean_share": mean_interval(shares.mean(axis=0)),
        "mean_share_capped_at_one": mean_interval(capped.mean(axis=0)),
        "specialists": {arm: np.mean(each) for arm, each in played.items() if each},
    }


def _draw(summaries: dict[str, dict[str, Any]]) -> None:
    figure = Figure(figsize=(8, 1 + 0.32 * len(summaries)), layout="constrained")
    axes, ranked = figure.subplots(), sorted(summaries.items(), key=lambda each: each[1]["shares"][DEFAULT])
    for place, (_, summary) in enumerate(ranked):
        share = summary["shares"][DEFAULT]
        axes.barh(place, share, color="tab:blue" if share >= 1 else "tab:orange", alpha=0.6)
        axes.plot(summary["shares_by_seed"], [place] * len(SEEDS), "k.", markersize=4)
    labels = [f"{name}, against {summary['best_specialist']}" for name, summary in ranked]
    axes.set_yticks(range(len(ranked)), labels, fontsize=9)
    axes.axvline(1, color="black", linewidth=1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("The default's gain over the best specialist's (mean and seeds)", fontsize=9)
    figure.savefig(PICTURE, dpi=100)


def report() -> dict[str, Any]:
    results = {
        each["task"]: each for each in (json.loads(file.read_text()) for file in RESULTS.glob("*.json"))
    }
    summaries = {name: _summary(results[name]) for name in TASKS if name in results}
    _draw(summaries)
    return _overall([*summaries.values()]) | {"tasks": summaries}

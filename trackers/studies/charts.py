"""The charts of a study's report, as SVG text."""

import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from trackers.studies.tables import MEASURES, Comparison
from trackers.studies.text import METRIC_NAMES

# Okabe and Ito's palette, which colour-blind readers can tell apart, with grey for its faint yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#999999")
_DASHES = ("solid", "dashed", "dotted")
_TITLES = {measure: measure.replace("_", " ").capitalize() for measure in MEASURES}
_LONGEST_LABEL = 30
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, so any script works
    "svg.hashsalt": "report",  # the same results give the same bytes
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
}


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def dashes(index: int) -> str:
    """A line style that both matplotlib and CSS know; it changes when the colours run out."""
    return _DASHES[index // len(_COLOURS) % len(_DASHES)]


def environment_chart(comparison: Comparison, env: str) -> str:
    """Four panels: the test curves, every seed's score, selection intensity and diversity."""
    curves = comparison.curves[comparison.curves["env"] == env]
    runs = comparison.runs[comparison.runs["env"] == env]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(11, 7), layout="constrained")
        returns, seeds, intensity, diversity = figure.subplots(2, 2).flat
        for axes, measure in zip((returns, intensity, diversity), MEASURES, strict=True):
            axes.set(title=_TITLES[measure], xlabel="frames", xlim=(0, runs["frames"].max()))
            _draw_curves(axes, curves[curves["measure"] == measure], comparison.variants)
        _draw_seeds(seeds, comparison, env)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return svg.getvalue()


def _draw_curves(axes: Axes, curves: pd.DataFrame, variants: list[str]) -> None:
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if curves.empty:
        axes.text(0.5, 0.5, "not measured in these runs", ha="center", color="grey", transform=axes.transAxes)
        axes.set_yticks([])
        return
    axes.grid(axis="y")
    for index, variant in enumerate(variants):
        curve = curves[curves["variant"] == variant]
        marker = "o" if len(curve) == 1 else None
        axes.plot(curve["frames"], curve["mean"], color=colour(index), ls=dashes(index), marker=marker)
        axes.fill_between(curve["frames"], curve["low"], curve["high"], color=colour(index), alpha=0.1, lw=0)


def _draw_seeds(axes: Axes, comparison: Comparison, env: str) -> None:
    metric, variants = comparison.metric, comparison.variants
    runs = comparison.runs[comparison.runs["env"] == env]
    summary = comparison.summary[comparison.summary["env"] == env].set_index("variant")
    for index, variant in enumerate(variants):
        scores = runs.loc[runs["variant"] == variant, metric]
        # Fanned out by seed, so that equal scores do not hide each other.
        heights = index + np.linspace(-0.3, 0.05, len(scores))
        axes.plot(scores, heights, "o", color=colour(index), markersize=4, alpha=0.75, markeredgewidth=0)
        mean, low, high = summary.loc[variant, [metric, f"{metric}_low", f"{metric}_high"]]
        axes.plot([low, high], [index + 0.25] * 2, color=colour(index))
        axes.plot(mean, index + 0.25, "D", color=colour(index), markersize=5)
    labels = [name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…" for name in variants]
    axes.set_yticks(range(len(variants)), labels)
    axes.set(title="Every seed, and the mean", xlabel=METRIC_NAMES[metric], ylim=(len(variants) - 0.4, -0.6))
    axes.grid(axis="x")

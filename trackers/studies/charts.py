"""A study's figure for one environment, at the size of a printed page's width."""

import io
import logging
import math
import textwrap
import warnings

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from trackers.scales import use_log_axis_near_zero
from trackers.studies.tables import MEASURES, Comparison
from trackers.studies.text import METRIC_NAMES

_log = logging.getLogger("erl")

# Okabe and Ito's palette, which colour-blind readers can tell apart, with grey for its faint yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#999999")
# These tell variants apart in black and white, and when the colours run out.
_DASHES = ("solid", "dashed", "dotted", "dashdot", (0, (6, 1, 1, 1, 1, 1)))
_MARKERS = "os^vDPX"
_WIDTH, _PANEL_HEIGHT, _LEGEND_LINE = 7.0, 1.9, 0.17  # inches
_LEGEND_CHARACTERS, _KEY_CHARACTERS = 100, 9
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, so any script works
    "svg.hashsalt": "report",  # the same results give the same bytes
    "pdf.fonttype": 42,  # publishers refuse Type 3, the default
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "text.usetex": False,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.02,  # searching for a title's place would measure every tick again
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 9),
    "lines.linewidth": 1.2,
    "grid.color": "#e8e8e8",
}
_WITHOUT_DATES = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": dict.fromkeys(["CreationDate", "Creator", "Producer"]),
}


def environment_chart(comparison: Comparison, env: str) -> dict[str, bytes]:
    """The file's contents by format: the test curves, every seed's score and each other measure logged."""
    files = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:  # type: ignore[arg-type]
        warnings.filterwarnings("always", "Glyph .* missing from")
        figure = _draw(comparison, env)
        for kind, metadata in _WITHOUT_DATES.items():
            figure.savefig(file := io.BytesIO(), format=kind, metadata=metadata)
            files[kind] = file.getvalue()
    if any(str(warning.message).startswith("Glyph") for warning in caught):
        _log.warning(
            f"The PDF figure of {env} shows boxes for characters that its font lacks. Use the SVG, "
            "or name a font that has them as font.family in a matplotlibrc file."
        )
    return files


def _draw(comparison: Comparison, env: str) -> Figure:
    curves = comparison.curves[comparison.curves["env"] == env]
    limit = comparison.runs.loc[comparison.runs["env"] == env, "limit"].max()
    measures = ["test_return", *(name for name in comparison.measures(env) if name != "test_return")]
    panels = len(measures) + 1
    columns = 2 if panels in (2, 4) else 3
    rows = math.ceil(panels / columns)
    figure = Figure()
    figure.set_size_inches(_WIDTH, rows * _PANEL_HEIGHT + _add_legend(figure, comparison.variants))
    grid = figure.add_gridspec(rows, columns)
    curved = [figure.add_subplot(grid[index]) for index in range(panels)]
    seeds = curved.pop(min(3, panels - 1))  # after return, takeover and diversity
    for axes, measure in zip(curved, measures, strict=True):
        axes.set(title=MEASURES[measure], xlabel="frames", xlim=(0, limit))
        _draw_curves(axes, curves[curves["measure"] == measure], comparison.variants)
        if measure == "takeover":
            axes.set_ylim(0, 1.03)
    if comparison.fewer_is_better:
        threshold = comparison.summary.loc[comparison.summary["env"] == env, "threshold"].iloc[0]
        curved[0].axhline(threshold, color="black", linewidth=0.6)
    _draw_seeds(seeds, comparison, env)
    for axes in figure.axes:
        axes.grid(axis="y")
        axes.locator_params(axis="y", nbins=5)
    use_log_axis_near_zero(curved[0])
    if not comparison.fewer_is_better:
        use_log_axis_near_zero(seeds)
    # Laid out once here. A figure that kept the engine would be drawn twice for each format.
    ConstrainedLayoutEngine().execute(figure)
    return figure


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _line(index: int) -> dict[str, object]:
    return {"color": _colour(index), "linestyle": _DASHES[index % len(_DASHES)]}


def _dots(index: int) -> dict[str, object]:
    return {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 3.5, "markeredgewidth": 0}


def _add_legend(figure: Figure, variants: list[str]) -> float:
    """Returns its height in inches."""
    # A control character would make the SVG unreadable.
    printable = ["".join(char if char.isprintable() else " " for char in name) for name in variants]
    labels = [textwrap.fill(name, _LEGEND_CHARACTERS - _KEY_CHARACTERS) for name in printable]
    columns = max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + _KEY_CHARACTERS))
    keys = [Line2D([], [], **_line(index), **_dots(index)) for index in range(len(labels))]  # type: ignore[arg-type]
    legend = figure.legend(
        keys, ["name"] * len(keys), loc="outside upper center", ncols=columns, frameon=False, handlelength=4
    )
    # Set afterwards, since some versions drop a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    return _LEGEND_LINE * (1 + math.ceil(sum(1 + label.count("\n") for label in labels) / columns))


def _draw_curves(axes: Axes, curves: pd.DataFrame, variants: list[str]) -> None:
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], integer=True))
    if curves["mean"].abs().max() >= 1e5:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    for name, curve in curves.groupby("variant", sort=False):
        index = variants.index(str(name))
        frames, mean, low, high = curve[["frames", "mean", "low", "high"]].to_numpy(dtype=float).T
        axes.plot(frames, mean, **_line(index), **(_dots(index) if len(frames) == 1 else {}))  # type: ignore[arg-type]
        axes.fill_between(frames, low, high, color=_colour(index), alpha=0.15, linewidth=0)


def _draw_seeds(axes: Axes, comparison: Comparison, env: str) -> None:
    score, variants = comparison.score, comparison.variants
    runs = comparison.runs[comparison.runs["env"] == env]
    summary = comparison.summary[comparison.summary["env"] == env].set_index("variant")
    for name, own in runs.groupby("variant", sort=False):
        index = variants.index(str(name))
        scores = own[score].to_numpy(dtype=float, na_value=math.nan)
        # Fanned out by seed, so that equal scores do not hide each other.
        places = index + np.linspace(-0.3, 0.1, len(scores))
        axes.plot(places, scores, linestyle="none", color=_colour(index), alpha=0.75, **_dots(index))  # type: ignore[arg-type]
        mean, low, high = summary.loc[name, [score, f"{score}_low", f"{score}_high"]]
        axes.plot([index + 0.27] * 2, [low, high], color="black", linewidth=0.8)
        axes.plot(index + 0.27, mean, "_", color="black", markersize=6)
    label = "each seed, and the mean"
    if comparison.fewer_is_better:
        axes.axhline(runs["limit"].max(), color="black", linewidth=0.6, linestyle="dotted")
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        label += "\n(a miss is at the dotted limit)"
    title = METRIC_NAMES[comparison.metric].capitalize()
    axes.set(title=title, xlabel=label, xticks=[], xlim=(-0.6, len(variants) - 0.4))

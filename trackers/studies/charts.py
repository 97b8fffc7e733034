"""A study's figure for one problem, at the size of a printed page's width."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import EngFormatter

from trackers.studies import drawing
from trackers.studies.drawing import colour, dots, line
from trackers.studies.results import MEASURES, Comparison
from trackers.studies.scales import Scale, choose_scale
from trackers.studies.text import metric_name

_PANEL_HEIGHT = 1.9  # inches


def environment_chart(comparison: Comparison, env: str) -> dict[str, bytes]:
    """The file's contents by format: the score's curves, every seed's score and each other measure logged."""
    return drawing.render(lambda: _draw(comparison, env), env)


def _draw(comparison: Comparison, env: str) -> Figure:
    curves, problem = comparison.curves[comparison.curves["env"] == env], comparison.problems[env]
    limit = comparison.runs.loc[comparison.runs["env"] == env, "limit"].max()
    others = [name for name in comparison.measures(env) if name not in ("test_return", problem.measure)]
    has_running_times = bool(problem.genes) and bool((comparison.ert["env"] == env).any())
    panels = 2 + has_running_times + len(others)
    columns = 2 if panels in (2, 4) else 3
    rows = math.ceil(panels / columns)
    figure = Figure()
    legend = drawing.add_legend(figure, comparison.variants)
    figure.set_size_inches(drawing.WIDTH, rows * _PANEL_HEIGHT + legend)
    grid = figure.add_gridspec(rows, columns)
    score, seeds, *rest = (figure.add_subplot(grid[index]) for index in range(panels))
    for axes in figure.axes:
        axes.grid(axis="y")
        axes.locator_params(axis="y", nbins=5)
    scale = draw_score(score, comparison, env)
    _draw_seeds(seeds, comparison, env)
    if has_running_times:
        _draw_running_times(rest.pop(0), comparison, env, scale)
    for axes, measure in zip(rest, others, strict=True):
        axes.set_title(MEASURES[measure])
        _draw_means(axes, curves[curves["measure"] == measure], comparison.variants)
        if measure in ("takeover", "feasible_share"):
            axes.set_ylim(0, 1.03)
    for axes in (score, *rest):
        axes.set_xlabel("frames")
        drawing.use_frames_axis(axes, limit)
    # Laid out once here. A figure that kept the engine would be drawn twice for each format.
    ConstrainedLayoutEngine().execute(figure)
    return figure


def draw_score(axes: Axes, comparison: Comparison, env: str) -> Scale:
    """The curves of the score. Returns the scale of their axis."""
    measure, scale = comparison.problems[env].measure, comparison.final_scales[env]
    curves = comparison.curves[(comparison.curves["env"] == env) & (comparison.curves["measure"] == measure)]
    # Errors may fall through decades and yet end close together.
    if scale.name == "linear" and (curves["most"].dropna() <= 0).all():
        on_the_way = choose_scale(curves["median"].to_numpy(dtype=float), comparison.problems[env].precision)
        scale = on_the_way if on_the_way.is_of_errors else scale
    if scale.name == "log":
        scale = scale.covering(curves[["lower_quartile", "median", "upper_quartile"]].to_numpy(dtype=float))
    has_medians = scale.name != "linear" or comparison.has_medians(env)
    name = "Error" if scale.is_of_errors else MEASURES[measure]
    axes.set_title(f"{name} (median, quartiles)" if has_medians else name)
    if has_medians:
        _draw_medians(axes, curves, comparison.variants, scale)
    else:
        _draw_means(axes, curves, comparison.variants)
    if comparison.fewer_is_better:
        threshold = comparison.summary.loc[comparison.summary["env"] == env, "threshold"].to_numpy()[:1]
        axes.axhline(_heights(threshold, scale)[0], color="black", linewidth=0.6)
    return scale


def _heights(scores: np.ndarray, scale: Scale) -> np.ndarray:
    return scale.sizes(scores) if scale.name == "log" else scores


def _draw_band(axes: Axes, index: int, frames: pd.Series, heights: np.ndarray) -> None:
    middle, low, high = heights.T
    axes.plot(frames, middle, **line(index), **(dots(index) if np.isfinite(middle).sum() == 1 else {}))
    axes.fill_between(frames, low, high, color=colour(index), alpha=0.15, linewidth=0)


def _draw_medians(axes: Axes, curves: pd.DataFrame, variants: list[str], scale: Scale) -> None:
    columns = ["median", "lower_quartile", "upper_quartile"]
    for name, curve in curves.groupby("variant", sort=False):
        heights = _heights(curve[columns].to_numpy(dtype=float), scale)
        _draw_band(axes, variants.index(str(name)), curve["frames"], heights)
    if scale.name == "log":
        drawing.use_log_axis(axes, "y", scale.sizes(curves[columns].to_numpy(dtype=float)))


def _draw_means(axes: Axes, curves: pd.DataFrame, variants: list[str]) -> None:
    """A t interval can reach past what is possible, so it is cut to the range that the runs have shown."""
    if curves["mean"].abs().max() >= 1e5:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    for name, curve in curves.groupby("variant", sort=False):
        heights = curve[["mean", "low", "high"]].to_numpy(dtype=float)
        shown = heights.clip(curves["least"].min(), curves["most"].max())
        _draw_band(axes, variants.index(str(name)), curve["frames"], shown)


def _draw_seeds(axes: Axes, comparison: Comparison, env: str) -> None:
    score, variants, scale = comparison.score_on(env), comparison.variants, comparison.scales[env]
    if comparison.fewer_is_better:  # the frames are tested as their negative, and shown as they are
        scale = Scale(scale.name, 1, scale.floor)
    runs = comparison.runs[comparison.runs["env"] == env]
    summary = comparison.summary[comparison.summary["env"] == env].set_index("variant")
    has_medians = scale.name != "linear"
    columns = (
        ["median", "lower_quartile", "upper_quartile"]
        if has_medians
        else [score, f"{score}_low", f"{score}_high"]
    )
    heights = _heights(runs[score].to_numpy(dtype=float, na_value=math.nan), scale)
    shown = pd.Series(heights)
    for name in summary.index:
        index, own = variants.index(name), heights[runs["variant"] == name]
        # Fanned out by seed, so that equal scores do not hide each other.
        places = index + np.linspace(-0.3, 0.1, len(own))
        axes.plot(places, own, linestyle="none", color=colour(index), alpha=0.75, **dots(index))
        middle, *ends = _heights(summary.loc[name, columns].to_numpy(dtype=float), scale)
        axes.plot([index + 0.27] * 2, np.clip(ends, shown.min(), shown.max()), color="black", linewidth=0.8)
        axes.plot(index + 0.27, middle, "_", color="black", markersize=6)
    label = f"each seed, and the {'median' if has_medians else 'mean'}"
    if comparison.fewer_is_better:
        axes.axhline(runs["limit"].max(), color="black", linewidth=0.6, linestyle="dotted")
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        label += "\n(a miss is at the dotted limit)"
    elif infeasible := summary["infeasible"].sum():
        label += f"\n({infeasible} infeasible, not shown)"
    if scale.name == "log":
        drawing.use_log_axis(axes, "y", heights)
        if not scale.is_precision and (runs[score] == 0).any():
            label += "\n(0 is at the bottom)"
    title = metric_name(comparison, env).capitalize()
    axes.set(title=title, xlabel=label, xticks=[], xlim=(-0.6, len(variants) - 0.4))


def _draw_running_times(axes: Axes, comparison: Comparison, env: str, scale: Scale) -> None:
    """A line ends at the hardest target that a run reached."""
    reached = comparison.ert[(comparison.ert["env"] == env) & (comparison.ert["successes"] > 0)]
    for name, own in reached.groupby("variant", sort=False):
        index = comparison.variants.index(str(name))
        targets = _heights(own["target"].to_numpy(), scale)
        axes.plot(targets, own["ert"], **line(index), **dots(index), markevery=[len(own) - 1])
    axes.set(title="Expected running time", xlabel="target error" if scale.is_of_errors else "target")
    drawing.use_log_axis(axes, "y", reached["ert"].to_numpy(dtype=float))
    if scale.name == "log":
        drawing.use_log_axis(axes, "x", scale.sizes(reached["target"].to_numpy(dtype=float)))
    if scale.is_of_errors:
        axes.invert_xaxis()

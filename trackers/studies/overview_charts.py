"""The figures that span a study's problems: critical differences, the ECDF, and a suite's curves."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from trackers.studies import drawing
from trackers.studies.charts import draw_score
from trackers.studies.fixed_target import mean_ecdf
from trackers.studies.overview import ranking_verdict
from trackers.studies.ranking import Ranking
from trackers.studies.results import Comparison

_NAME_CHARACTERS, _NAME_WIDTH, _TEXT_LINE, _BAR_STEP = 26, 1.9, 0.15, 0.09  # the last three in inches
_SUITE_COLUMNS, _SUITE_PANEL_HEIGHT = 4, 1.3


def critical_difference_chart(ranking: Ranking, variants: list[str]) -> dict[str, bytes]:
    return drawing.render(lambda: _draw_ranks(ranking, variants), "the ranks")


def ecdf_chart(comparison: Comparison) -> dict[str, bytes]:
    return drawing.render(lambda: _draw_ecdf(comparison), "the ECDF")


def suite_chart(comparison: Comparison, name: str, envs: Sequence[str]) -> dict[str, bytes]:
    return drawing.render(lambda: _draw_suite(comparison, envs), name)


def _draw_ranks(ranking: Ranking, variants: list[str]) -> Figure:
    """Positions are in inches, down from the axis of ranks. Each half of the names is on its own side."""
    order, count, groups = ranking.order, len(variants), ranking.groups()
    labels = {name: drawing.label_of(name, _NAME_CHARACTERS) for name in order}
    step = _TEXT_LINE * (1.5 + max(label.count("\n") for label in labels.values()))
    half, first_name = math.ceil(count / 2), 0.15 + _BAR_STEP * len(groups) + step / 2
    bottom, top = first_name + half * step + 0.2, -0.65
    figure = Figure(figsize=(drawing.WIDTH, bottom - top))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, drawing.WIDTH), ylim=(bottom, top))
    axes.set_axis_off()

    def place(rank: float) -> float:
        return _NAME_WIDTH + (drawing.WIDTH - 2 * _NAME_WIDTH) * (rank - 1) / (count - 1)

    def ruler(ranks: Sequence[float], height: float) -> None:
        axes.plot([place(each) for each in ranks], [height] * len(ranks), "k-|", linewidth=0.8, markersize=5)

    ruler(range(1, count + 1), 0)
    for tick in range(1, count + 1, math.ceil(count / 15)):
        axes.text(place(tick), -0.07, str(tick), ha="center")
    axes.text(place(1) - 0.15, -0.07, "mean rank (1 is the best)", ha="right", color="#595959")
    ruler([1, min(1 + ranking.critical_difference, count)], -0.36)
    axes.text(place(1), -0.44, f"critical difference {ranking.critical_difference:.2f}")
    for position, name in enumerate(order):
        is_left, rank = position < half, ranking.mean_ranks[name]
        height = first_name + step * (position if is_left else count - 1 - position)
        end, outward = (place(1) - 0.3, -1) if is_left else (place(count) + 0.3, 1)
        colour = drawing.colour(variants.index(name))
        axes.plot([place(rank), place(rank), end], [0, height, height], color=colour, linewidth=1)
        axes.text(end + 0.05 * outward, height, labels[name], ha="right" if is_left else "left", va="center")
        axes.text(end, height - 0.03, f"{rank:.2f}", ha="left" if is_left else "right", fontsize=7)
    for index, group in enumerate(groups):
        ends = place(ranking.mean_ranks[group[0]]) - 0.03, place(ranking.mean_ranks[group[-1]]) + 0.03
        axes.plot(ends, [0.12 + _BAR_STEP * index] * 2, color="black", linewidth=2.5)
    note = f"{ranking_verdict(ranking)}\nA bar joins variants whose mean ranks cannot be told apart."
    axes.text(drawing.WIDTH / 2, bottom - 0.05, note, ha="center", va="bottom", fontsize=7, color="#595959")
    return figure


def _draw_ecdf(comparison: Comparison) -> Figure:
    groups = comparison.groups()
    columns = min(len(groups), 3)
    rows, figure = math.ceil(len(groups) / columns), Figure()
    figure.set_size_inches(drawing.WIDTH, 2.5 * rows + drawing.add_legend(figure, comparison.variants))
    for number, (name, envs) in enumerate(groups.items(), 1):
        axes, shares = figure.add_subplot(rows, columns, number), mean_ecdf(comparison.ecdf, envs)
        # Before the first target is reached there is nothing to see.
        shares = shares[shares.max(axis=1).shift(-1, fill_value=1) > 0]
        for variant in shares:
            axes.plot(shares.index, shares[variant], **drawing.line(comparison.variants.index(variant)))
        title = f"{name}: {len(envs)} problems" if len(envs) > 1 else drawing.label_of(envs[0], 40)
        axes.set(title=title, xlabel="frames", ylabel="share of targets reached")
        axes.set_ylim(0, min(1.02, 1.1 * np.max(shares.to_numpy(), initial=0.1)))
        axes.grid()
        drawing.use_log_axis(axes, "x", shares.index.to_numpy(dtype=float))
    ConstrainedLayoutEngine().execute(figure)
    return figure


def _draw_suite(comparison: Comparison, envs: Sequence[str]) -> Figure:
    """The margins are fixed, since measuring so many panels would take longer than drawing them."""
    rows, figure = math.ceil(len(envs) / _SUITE_COLUMNS), Figure()
    legend = drawing.add_legend(figure, comparison.variants) + 0.2
    height = rows * _SUITE_PANEL_HEIGHT + legend + 0.25
    figure.set_size_inches(drawing.WIDTH, height)
    margins = {"left": 0.09, "right": 0.98, "top": 1 - legend / height, "bottom": 0.45 / height}
    grid = figure.add_gridspec(rows, _SUITE_COLUMNS, wspace=0.38, hspace=0.55, **margins)
    limits = comparison.runs.groupby("env")["limit"].max()
    for index, env in enumerate(envs):
        axes = figure.add_subplot(grid[index])
        scale = draw_score(axes, comparison, env)
        axes.set_title(f"f{comparison.problems[env].bbob_function}{'' if scale.is_of_errors else ' (score)'}")
        axes.grid(axis="y")
        drawing.use_frames_axis(axes, limits[env], steps=2)
    figure.supxlabel("frames", y=0.03 / height, fontsize=8)
    figure.supylabel("error (median, quartiles)", x=0.005, fontsize=8)
    return figure

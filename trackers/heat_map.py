"""The heat map of a MAP-Elites archive."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from trackers.reading import read_log


def plot_archive(
    folder: Path,
    shape: tuple[int, ...],
    low: np.ndarray,
    high: np.ndarray,
    cells: np.ndarray,
    fitness: np.ndarray,
) -> Figure:
    """Over the first two entries of behaviour. With more, a square shows the best along the others."""
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    axes = figure.subplot_mosaic([["map", "coverage"], ["map", "qd_score"]], width_ratios=(3, 2))
    sides = (*shape, 1)[:2]
    best = np.full(sides, np.nan)
    np.fmax.at(best.ravel(), cells[:, 0] * sides[1] + (cells[:, 1] if len(shape) > 1 else 0), fitness)
    extent = (low[0], high[0], *((low[1], high[1]) if len(shape) > 1 else (0, 1)))
    image = axes["map"].imshow(best.T, origin="lower", extent=extent, aspect="auto", interpolation="none")
    figure.colorbar(image, label="fitness")
    axes["map"].set(xlabel="behaviour[0]", ylabel="behaviour[1]" if len(shape) > 1 else "")
    top = axes["map"].twiny()
    top.set(
        xlim=(-0.5, sides[0] - 0.5), xlabel=f"cell ({len(cells):,} filled of {' x '.join(map(str, shape))})"
    )
    if len(shape) > 1:
        axes["map"].twinx().set(ylim=(-0.5, sides[1] - 0.5))
    else:
        axes["map"].set_yticks([])
    log = read_log(folder / "progress.csv")
    for column, title in (("coverage", "Coverage"), ("qd_score", "QD-score")):
        if column in log:
            axes[column].plot(log.frames, log[column], ".-" if len(log) <= 2 else "-")
        axes[column].set_title(title, fontsize=11)
        axes[column].xaxis.set_major_formatter(EngFormatter(sep=""))
        axes[column].grid(alpha=0.25)
    axes["qd_score"].set_xlabel("training frames")
    return figure

"""The figure that `erl plot` draws of Pareto fronts."""

import itertools
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

_MOST_OBJECTIVES = 5


def plot_fronts(fronts: Mapping[str, np.ndarray]) -> Figure:
    """A panel for each pair of the first objectives. A front is `[points, objectives]`, under its label."""
    count = min(_MOST_OBJECTIVES, max(front.shape[1] for front in fronts.values()))
    figure = Figure(figsize=(3.5 + 2.5 * (count - 1), 2.5 * count), layout="constrained")
    grid = figure.add_gridspec(count - 1, count - 1)
    for x, y in itertools.combinations(range(count), 2):
        axes = figure.add_subplot(grid[y - 1, x], xlabel=f"objective_{x}", ylabel=f"objective_{y}")
        axes.grid(alpha=0.25)
        for index, (label, front) in enumerate(fronts.items()):
            if y < front.shape[1]:
                axes.scatter(front[:, x], front[:, y], 6, f"C{index % 10}", label=f" {label}")
    figure.axes[0].legend(fontsize=8)
    figure.suptitle("Pareto front (higher is better)")
    return figure

"""Pictures of what a model or a per-pixel policy makes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure


def _as_text(name: str) -> str:
    return name.replace("$", r"\$")


def plot_panels(rows: Sequence[Mapping[str, np.ndarray]]) -> Figure:
    """Each row has the same titles. Pictures are grey or RGB, from 0 to 1 or in bytes."""
    figure = Figure(figsize=(3 * len(rows[0]), 3 * len(rows) + 0.3), layout="constrained")
    for number, (row, line) in enumerate(
        zip(rows, figure.subplots(len(rows), len(rows[0]), squeeze=False), strict=True)
    ):
        for (title, picture), axes in zip(row.items(), line, strict=True):
            axes.imshow(
                picture, "gray", vmin=0, vmax=255 if picture.dtype == np.uint8 else 1, interpolation="nearest"
            )
            axes.set(title="" if number else _as_text(title), xticks=[], yticks=[])
    return figure


def plot_samples(names: Sequence[str], real: np.ndarray, drawn: np.ndarray) -> Figure:
    """Real and drawn `[samples, columns]`: a histogram of a lone column, or the first pairs of columns."""
    pairs = [(first, min(first + 1, len(names) - 1)) for first in range(0, min(max(len(names) - 1, 1), 6), 2)]
    figure = Figure(figsize=(5 * len(pairs), 4.6), layout="constrained")
    for (x, y), axes in zip(pairs, figure.subplots(1, len(pairs), squeeze=False)[0], strict=True):
        for label, values in (("held out", real), ("drawn", drawn)):
            if x == y:
                axes.hist(values[:, x], 50, density=True, alpha=0.5, label=label)
            else:
                axes.scatter(values[:, x], values[:, y], 4, alpha=0.4, linewidths=0, label=label)
        axes.set(xlabel=_as_text(names[x]), ylabel=_as_text(names[y]) if x != y else "density")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, markerscale=4)
    return figure


def plot_uncertainty(scores: np.ndarray, uncertainties: np.ndarray, measure: str) -> Figure:
    """A useful uncertainty makes the score rise as the least certain samples are set aside."""
    figure = Figure(figsize=(5.5, 3.8), layout="constrained")
    axes, counts = figure.subplots(), np.arange(1, len(scores) + 1)
    means = np.cumsum(scores[np.argsort(uncertainties, kind="stable")]) / counts
    axes.plot(100 * (1 - counts / len(scores))[len(scores) // 4 :], means[len(scores) // 4 :])
    axes.set(xlabel="least certain test samples set aside, %", ylabel=f"{measure} of the rest")
    axes.grid(alpha=0.25)
    return figure


def plot_amounts(name: str, actual: np.ndarray, predicted: np.ndarray, deviations: np.ndarray) -> Figure:
    figure = Figure(figsize=(5.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.errorbar(actual, predicted, 2 * deviations, fmt=".", markersize=4, elinewidth=0.6, alpha=0.7)
    axes.axline((actual[0], actual[0]), slope=1, color="gray", linewidth=0.8)
    axes.set(xlabel=f"{_as_text(name)} of the test samples", ylabel="prediction, ± twice its uncertainty")
    return figure


def plot_compression(sizes: Sequence[float], scores: Sequence[float], measure: str) -> Figure:
    """The original comes first, then each stage."""
    figure = Figure(figsize=(5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot(sizes[1:], scores[1:], "o-", markersize=4, label="stages")
    axes.plot(sizes[0], scores[0], "s", label="original")
    axes.plot(sizes[-1], scores[-1], "*", markersize=13, label="result")
    axes.set(xlabel="kB, packed", ylabel=f"test {measure}", xlim=(0, None))
    axes.update_datalim([(0, 0.9 * scores[0]), (0, 1.02 * scores[0])])  # so small changes look small
    axes.grid(alpha=0.25)
    axes.legend()
    return figure

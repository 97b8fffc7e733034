"""The figure that `erl plot` draws of one or more runs."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from trackers.reading import LogError, read_log
from trackers.scales import use_log_axis_near_zero

_NEEDED = {
    "progress": "frames test_return test_std",
    "learners": "generation frames learner rollouts update_share",
    "islands": "frames side share",
    "population": "frames origin fate",
}
_NOT_MEASURES = {"generation", "frames", "seconds", "frames_per_second", "faults", "evaluation_frames"}
_NOT_MEASURES |= {"test_return", "test_std", "fitness_best", "fitness_mean"}
Logs = Sequence[tuple[str, pd.DataFrame]]
_FATES = {"elite": "tab:green", "selected": "tab:blue", "discarded": "tab:gray"}


def _read(folder: Path, name: str) -> pd.DataFrame:
    log = read_log(folder / f"{name}.csv")
    needed = _NEEDED[name].split() + (["champion_origin"] if "gradient_share" in log else [])
    if missing := [column for column in needed if column not in log]:
        raise LogError(f"{folder / name}.csv lacks the column {missing[0]}. Restore the original file.")
    if name == "progress" and log.empty:
        raise LogError(f"{folder} has not logged a generation yet. Let it run, then plot.")
    return log


def run_label(folder: Path, folders: Sequence[Path]) -> str:
    """A plot is shared, so it shows no more of an absolute path than tells the runs apart."""
    label = str(folder)
    if folder.is_absolute():
        label = os.path.relpath(
            folder, os.path.commonpath([each.parent for each in folders if each.is_absolute()])
        )
    return label.replace("$", r"\$")


def plot_runs(folders: Sequence[Path]) -> Figure:
    logs = [(run_label(folder, folders), _read(folder, "progress")) for folder in folders]
    figure = Figure(figsize=(14, 7.5), layout="constrained")
    if all("gradient_share" in log for _, log in logs):
        _draw_hybrid(figure, logs, folders[0])
    else:
        _draw_columns(figure, logs)
    for axes in figure.axes:
        axes.title.set_fontsize(11)
        axes.grid(alpha=0.25)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=8)
    figure.supxlabel("training frames")
    return figure


def _draw_hybrid(figure: Figure, logs: Logs, first: Path) -> None:
    """The top row and the champions compare all the runs; the other panels show the first run."""
    (score, fitness, split), (allocation, migrants, champion) = figure.subplots(2, 3, sharex=True)
    _draw_score(score, logs)
    _draw_fitness(fitness, logs)
    if (first / "islands.csv").exists():
        _draw_compute_shares(split, _read(first, "islands"))
    else:
        _draw_column(split, logs, "gradient_share")
        split.set(title="Share of compute spent on gradients", ylim=(-0.02, 1.02))
    for index, (_, log) in enumerate(logs):
        tested = log.dropna(subset="test_return")
        champion.plot(tested.frames, tested.champion_origin.astype(str), "o", color=_colour(index), alpha=0.7)
    _draw_allocation(allocation, _read(first, "learners"))
    _draw_migrants(migrants, _read(first, "population"))
    allocation.set_title("Share of rollouts (bands) and of updates (lines)")
    migrants.set_title("Migrants' fate (running count)")
    champion.set_title("Where the champion came from")


def _draw_columns(figure: Figure, logs: Logs) -> None:
    """For any other loop: the score, the fitness, and a panel for each further measure that a run logged."""
    measured = [name for _, log in logs for name in log.select_dtypes("number") if log[name].notna().any()]
    names = [name for name in dict.fromkeys(measured) if name not in _NOT_MEASURES]
    panels = 2 + len(names)
    columns = 2 if panels <= 4 else 3 if panels <= 6 else 4
    grid = figure.add_gridspec(math.ceil(panels / columns), columns)
    score = figure.add_subplot(grid[0])
    fitness, *others = (figure.add_subplot(grid[index], sharex=score) for index in range(1, panels))
    _draw_score(score, logs)
    _draw_fitness(fitness, logs)
    for axes, name in zip(others, names, strict=True):
        _draw_column(axes, logs, name)
        axes.set_title(name.replace("_", " ").capitalize().replace("Qd ", "QD-").replace("$", r"\$"))
    for axes in (score, fitness):
        use_log_axis_near_zero(axes)


def _colour(index: int) -> str:
    return f"C{index % 10}"


def _draw_score(axes: Axes, logs: Logs) -> None:
    axes.set_title("Champion's test return (± s.d.)")
    for index, (label, log) in enumerate(logs):
        tested, colour = log.dropna(subset="test_return"), _colour(index)
        axes.plot(tested.frames, tested.test_return, "o-", color=colour, markersize=3, label=f" {label}")
        band = (tested.test_return - tested.test_std, tested.test_return + tested.test_std)
        axes.fill_between(tested.frames, *band, color=colour, alpha=0.15, linewidth=0)


def _draw_fitness(axes: Axes, logs: Logs) -> None:
    axes.set_title("Population fitness")
    _draw_column(axes, logs, "fitness_best", label="best")
    _draw_column(axes, logs, "fitness_mean", ":", "mean")


def _draw_column(axes: Axes, logs: Logs, name: str, line: str = "-", label: str | None = None) -> None:
    for index, (_, log) in enumerate(logs):
        if name not in log:
            continue
        # Some columns are filled only at evaluations, and a line through one point draws nothing.
        rows = log[["frames", name]].dropna()
        style = "." + line if len(rows) <= 2 else line
        axes.plot(rows.frames, rows[name], style, color=_colour(index), label=None if index else label)


def _write_note(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", color="gray", transform=axes.transAxes)


def _draw_allocation(axes: Axes, log: pd.DataFrame) -> None:
    if log.empty:
        return _write_note(axes, "no learners")
    table = log.pivot_table(["rollouts", "update_share"], ["generation", "frames"], "learner", sort=False)
    frames = table.index.get_level_values("frames")
    # Averaged, since a generation may have fewer slots than there are learners.
    rollouts = table["rollouts"].rolling(max(1, len(table) // 20), min_periods=1).sum()
    axes.stackplot(frames, rollouts.div(rollouts.sum(axis=1), axis=0).T, labels=rollouts.columns, alpha=0.3)
    for index, name in enumerate(rollouts.columns):
        axes.plot(frames, table["update_share"][name], color=f"C{index % 10}")
    axes.set_ylim(0, 1.02)


def _draw_compute_shares(axes: Axes, log: pd.DataFrame) -> None:
    """A generation's shares hold over the frames that it took."""
    shares = log.pivot_table("share", "frames", "side", sort=False)
    steps = pd.concat([shares.iloc[:1], shares])
    axes.stackplot([0, *shares.index], steps.T, labels=shares.columns, step="pre", alpha=0.7)
    axes.set(title="Who got the compute", ylim=(0, 1))


def _draw_migrants(axes: Axes, log: pd.DataFrame) -> None:
    migrants = log[log.origin == "migrant"].dropna(subset="fate")
    if migrants.empty:
        return _write_note(axes, "no migrants")
    for fate, colour in _FATES.items():
        axes.step(migrants.frames, (migrants.fate == fate).cumsum(), where="post", color=colour, label=fate)

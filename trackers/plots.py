"""The figure that `erl plot` draws of one or more runs."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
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
Panel = Callable[[Axes], None]
# By a panel's title: its column in learners.csv, its column in progress.csv, and that of random actions.
_TRAINING = {
    "Training return": ("rollout_return", "train_return", "random_return"),
    "Episode length": ("rollout_length", "train_length", "random_length"),
    "Critic loss": ("critic_loss", "critic_loss", ""),
    "Critic's value of the policy's actions": ("policy_q", "", ""),
    "Policy loss": ("policy_loss", "", ""),
    "Model loss": ("model_loss", "", ""),
    "Entropy": ("entropy", "", ""),
}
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
    figure = Figure(layout="constrained")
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
    """A panel that has nothing to show is left out. Those of learners and of compute show the first run."""
    learners, population = _read(first, "learners"), _read(first, "population")
    migrants = population[population.origin == "migrant"].dropna(subset="fate")
    panels: list[Panel] = [partial(_draw_score, logs=logs)]
    if _has(logs, "fitness_best"):
        panels.append(partial(_draw_fitness, logs=logs))
    panels += _training_panels(logs, learners)
    if (first / "islands.csv").exists():
        panels.append(partial(_draw_compute_shares, log=_read(first, "islands")))
    elif not learners.empty and not population.empty:
        title = "Share of compute spent on gradients"
        panels.append(partial(_draw_share, logs=logs, name="gradient_share", title=title))
    if learners.learner.nunique() > 1:
        panels.append(partial(_draw_allocation, log=learners))
    if not migrants.empty:
        panels.append(partial(_draw_migrants, migrants=migrants))
    panels.append(partial(_draw_origins, logs=logs))
    for draw, axes in zip(panels, _grid(figure, len(panels)), strict=True):
        draw(axes)


def _training_panels(logs: Logs, learners: pd.DataFrame) -> list[Panel]:
    """One run gets a line for each learner. Several get a line each, for all their learners together."""
    panels: list[Panel] = []
    for title, (of_learner, of_run, random) in _TRAINING.items():
        if len(logs) == 1 and _is_filled(learners, of_learner):
            lines, name = (
                [(str(key), rows) for key, rows in learners.groupby("learner", sort=False)],
                of_learner,
            )
        elif _has(logs, of_run):
            lines, name = [(label if len(logs) > 1 else "members", log) for label, log in logs], of_run
        else:
            continue
        panels.append(partial(_draw_training, title=title, lines=lines, name=name, logs=logs, random=random))
    if any(log.get("terminated_share", pd.Series()).sum() for _, log in logs):
        title = "Share of episodes that terminate"
        panels.append(partial(_draw_share, logs=logs, name="terminated_share", title=title))
    return panels


def _has(logs: Logs, name: str) -> bool:
    return any(_is_filled(log, name) for _, log in logs)


def _is_filled(log: pd.DataFrame, name: str) -> bool:
    return name in log and bool(log[name].notna().any())


def _grid(figure: Figure, panels: int) -> list[Axes]:
    columns = 2 if panels <= 4 else 3 if panels <= 9 else 4
    rows = math.ceil(panels / columns)
    figure.set_size_inches(max(14, 4.2 * columns), max(7.5, 3.3 * rows))
    grid = figure.add_gridspec(rows, columns)
    first = figure.add_subplot(grid[0])
    return [first, *(figure.add_subplot(grid[index], sharex=first) for index in range(1, panels))]


def _draw_training(axes: Axes, title: str, lines: Logs, name: str, logs: Logs, random: str) -> None:
    axes.set_title(title)
    for index, (label, log) in enumerate(lines):
        if name in log:
            _draw_line(axes, log, name, "-", index, f" {label}")
    if name.endswith("_length") and len(logs) == 1 and _has(logs, "test_length"):
        tested = logs[0][1].dropna(subset="test_length")
        axes.plot(tested.frames, tested.test_length, "o", color="black", markersize=3, label="champion")
    if name.endswith("_loss") and all(log[name].dropna().gt(0).all() for _, log in lines if name in log):
        axes.set_yscale("log")
    _draw_random(axes, logs, random)


def _draw_random(axes: Axes, logs: Logs, name: str) -> None:
    """The last value rests on the most episodes."""
    having = [
        (index, log[name].dropna().iloc[-1]) for index, (_, log) in enumerate(logs) if _is_filled(log, name)
    ]
    for place, (index, value) in enumerate(having):
        colour = "gray" if len(logs) == 1 else _colour(index)
        axes.axhline(
            value, color=colour, linestyle="--", linewidth=1, label=None if place else "random actions"
        )


def _draw_share(axes: Axes, logs: Logs, name: str, title: str) -> None:
    _draw_column(axes, logs, name)
    axes.set(title=title, ylim=(-0.02, 1.02))


def _draw_origins(axes: Axes, logs: Logs) -> None:
    axes.set_title("Where the champion came from")
    for index, (_, log) in enumerate(logs):
        tested = log.dropna(subset="test_return")
        axes.plot(tested.frames, tested.champion_origin.astype(str), "o", color=_colour(index), alpha=0.7)


def _draw_columns(figure: Figure, logs: Logs) -> None:
    """For any other loop: the score, the fitness, and a panel for each further measure that a run logged."""
    measured = [name for _, log in logs for name in log.select_dtypes("number") if log[name].notna().any()]
    names = [name for name in dict.fromkeys(measured) if name not in _NOT_MEASURES]
    score, fitness, *others = _grid(figure, 2 + len(names))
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
    _draw_random(axes, logs, "random_return")


def _draw_fitness(axes: Axes, logs: Logs) -> None:
    axes.set_title("Population fitness")
    _draw_column(axes, logs, "fitness_best", label="best")
    _draw_column(axes, logs, "fitness_mean", ":", "mean")


def _draw_column(axes: Axes, logs: Logs, name: str, line: str = "-", label: str | None = None) -> None:
    for index, (_, log) in enumerate(logs):
        if _is_filled(log, name):
            _draw_line(axes, log, name, line, index, label)
            label = None


def _draw_line(axes: Axes, log: pd.DataFrame, name: str, line: str, index: int, label: str | None) -> None:
    # Some columns are filled only at evaluations, and a line through one point draws nothing.
    if len(rows := log[["frames", name]].dropna()):
        style = "." + line if len(rows) <= 2 else line
        axes.plot(rows.frames, rows[name], style, color=_colour(index), label=label)


def _draw_allocation(axes: Axes, log: pd.DataFrame) -> None:
    axes.set_title("Share of rollouts (bands) and of updates (lines)")
    table = log.pivot_table(["rollouts", "update_share"], ["generation", "frames"], "learner", sort=False)
    frames = table.index.get_level_values("frames")
    # Averaged, since a generation may have fewer slots than there are learners.
    rollouts = table["rollouts"].rolling(max(1, len(table) // 20), min_periods=1).sum()
    shares = rollouts.div(rollouts.sum(axis=1), axis=0).ffill()  # in some generations only members play
    axes.stackplot(frames, shares.T, labels=rollouts.columns, alpha=0.3)
    for index, name in enumerate(rollouts.columns):
        axes.plot(frames, table["update_share"][name], color=f"C{index % 10}")
    axes.set_ylim(0, 1.02)


def _draw_compute_shares(axes: Axes, log: pd.DataFrame) -> None:
    """A generation's shares hold over the frames that it took."""
    shares = log.pivot_table("share", "frames", "side", sort=False)
    steps = pd.concat([shares.iloc[:1], shares])
    axes.stackplot([0, *shares.index], steps.T, labels=shares.columns, step="pre", alpha=0.7)
    axes.set(title="Who got the compute", ylim=(0, 1))


def _draw_migrants(axes: Axes, migrants: pd.DataFrame) -> None:
    axes.set_title("Migrants' fate (running count)")
    for fate, colour in _FATES.items():
        axes.step(migrants.frames, (migrants.fate == fate).cumsum(), where="post", color=colour, label=fate)

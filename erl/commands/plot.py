"""Draw one or more runs: score, fitness, allocation, migrants and the champion's origin."""

import argparse
from pathlib import Path

from erl.commands.flags import user_path
from erl.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=user_path, metavar="FOLDER", help="Run folders.")
    parser.add_argument(
        "--to", type=user_path, metavar="FILE", help="A PNG, SVG or PDF. Default: plot.png in the first run."
    )


def run(arguments: argparse.Namespace) -> int:
    from trackers.plots import plot_runs

    target = arguments.to or arguments.runs[0] / "plot.png"
    if target.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot write a plot as {target}. End the name with .png, .svg or .pdf.")
    figure = plot_runs(arguments.runs)
    target.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(target, dpi=110)
    print(f"Wrote {target}")
    for number, folder in enumerate(arguments.runs, 1):
        label = "placement" if len(arguments.runs) == 1 else f"placement-{number}"
        _draw_any_map(folder, target.with_stem(f"{target.stem}-{label}"))
    return 0


def _draw_any_map(folder: Path, target: Path) -> None:
    from erl.deploy.placement_map import best_map
    from erl.policies.policy import GRAPH_POLICY_FILE

    if (folder / GRAPH_POLICY_FILE).is_file():
        try:
            best_map(folder).draw(target)
            print(f"Wrote {target}")
        except InputError as reason:
            print(f"No map is drawn: {reason}")

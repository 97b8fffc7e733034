"""Draw runs: their score, their fitness and what else they logged."""

import argparse

from erl.commands.flags import add_trust_flag, user_path
from erl.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=user_path, metavar="FOLDER", help="Run folders.")
    parser.add_argument(
        "--to", type=user_path, metavar="FILE", help="A PNG, SVG or PDF. Default: plot.png in the first run."
    )
    parser.add_argument("--env", metavar="ENV", help="To draw a policy's result: your own environment.")
    add_trust_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    from erl.deploy.placement_map import draw_any_map
    from erl.deploy.result_plots import draw_any_result
    from erl.functions.pareto import FRONT_FILE, load_front
    from erl.policies.archive import ARCHIVE_FILE, load_archive
    from trackers.front_plot import plot_fronts
    from trackers.heat_map import plot_archive
    from trackers.plots import plot_runs, run_label

    target = arguments.to or arguments.runs[0] / "plot.png"
    if target.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot write a plot as {target}. End the name with .png, .svg or .pdf.")
    figure = plot_runs(arguments.runs)
    target.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(target, dpi=110)
    print(f"Wrote {target}")
    if having_fronts := [folder for folder in arguments.runs if (folder / FRONT_FILE).is_file()]:
        fronts = {
            run_label(folder, arguments.runs): load_front(folder).objectives for folder in having_fronts
        }
        plot_fronts(fronts).savefig(file := target.with_stem(f"{target.stem}-front"), dpi=110)
        print(f"Wrote {file}")
    for number, folder in enumerate(arguments.runs, 1):
        suffix = "" if len(arguments.runs) == 1 else f"-{number}"
        for draw in (draw_any_map, draw_any_result):
            if remark := draw(folder, target, suffix, arguments.env, arguments.trust):
                print(remark)
        if (folder / ARCHIVE_FILE).is_file():
            saved, file = load_archive(folder), target.with_stem(f"{target.stem}-archive{suffix}")
            plot_archive(folder, saved.shape, saved.low, saved.high, saved.cells, saved.fitness).savefig(
                file, dpi=110
            )
            print(f"Wrote {file}")
    return 0

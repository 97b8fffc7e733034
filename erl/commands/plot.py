"""Draw runs: their score, their fitness and what else they logged."""

import argparse
import io
import time
from collections.abc import Sequence
from pathlib import Path

from erl.commands.flags import add_trust_flag, user_path
from erl.errors import InputError

# Following a run redraws after so many seconds, and takes at most this share of a core.
_SECONDS_BETWEEN_DRAWINGS, _CORE_SHARE = 5, 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=user_path, metavar="FOLDER", help="Run folders.")
    parser.add_argument(
        "--to", type=user_path, metavar="FILE", help="A PNG, SVG or PDF. Default: plot.png in the first run."
    )
    parser.add_argument("--follow", action="store_true", help="Redraw the file until the runs have ended.")
    parser.add_argument("--env", metavar="ENV", help="To draw a policy's result: your own environment.")
    add_trust_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    from erl.deploy.placement_map import draw_any_map
    from erl.deploy.result_plots import draw_any_result
    from erl.functions.pareto import FRONT_FILE, load_front
    from erl.policies.archive import ARCHIVE_FILE, load_archive
    from trackers.front_plot import plot_fronts
    from trackers.heat_map import plot_archive
    from trackers.plots import run_label

    target = arguments.to or arguments.runs[0] / "plot.png"
    if target.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot write a plot as {target}. End the name with .png, .svg or .pdf.")
    if arguments.follow:
        _follow(arguments.runs, target)
    _draw(arguments.runs, target)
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


def _draw(runs: Sequence[Path], target: Path) -> None:
    """The file is replaced at once, so that a viewer which has it open never reads half a picture."""
    from trackers.files import write_atomically
    from trackers.plots import plot_runs

    plot_runs(runs).savefig(picture := io.BytesIO(), format=target.suffix[1:].lower(), dpi=110)
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(target, picture.getvalue(), synced=False)


def _follow(runs: Sequence[Path], target: Path) -> None:
    """Returns when none of the runs is training."""
    from erl.runs.folder import RunFolder

    folders, drawn, due = [RunFolder(each) for each in runs], None, 0.0
    while any(each.is_live() for each in folders):
        if time.monotonic() >= due and all(frames := [each.logged_frames()[0] for each in folders]):
            start = time.process_time()
            if frames != drawn:
                _draw(runs, target)
                print(f"Wrote {target} at {max(frames):,} frames. Ctrl-C stops following.", flush=True)
            drawn, seconds = frames, time.process_time() - start
            due = time.monotonic() + max(_SECONDS_BETWEEN_DRAWINGS, seconds / _CORE_SHARE)
        time.sleep(0.5)

"""Train a policy, evolve a vector, or learn from data."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from erl.commands.flags import add_setting_flags, add_trust_flag, given_settings, user_path
from erl.errors import RunError, counted, shell_word
from erl.settings.config import Config

if TYPE_CHECKING:
    from erl.runs.training import Run

_MEASURES = {"regression": "R²", "classification": "the accuracy"}
_ORIGINS = {"favourite": "the strategy's own choice", "sample": "one of the strategy's samples"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="A TOML file of settings. Flags override it.")
    add_setting_flags(parser)
    add_trust_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    from erl.runs.folder import RunFolder, is_runs_config
    from erl.runs.stored_code import config_to_repeat
    from erl.runs.training import start_run

    config = Config(**given_settings(arguments))
    if arguments.config and is_runs_config(file := user_path(arguments.config)):
        config = config_to_repeat(config, file, vars(arguments), arguments.trust)
    with RunFolder.claimed(config) as folder:
        config = config.replace(out=folder.given)
        return run_with_progress(lambda console: start_run(config, console), folder.given, config.frames)


def program_name() -> str:
    """What the user typed to start this program."""
    return f"python {shell_word(sys.argv[0])}" if sys.argv[0].endswith("run_erl.py") else "erl"


def run_with_progress(work: Callable[[Any], "Run"], folder: Path, frames: int) -> int:
    """Show a run's progress, then say how it ended and what to type next."""
    from erl.champion.feasibility import describe
    from erl.runs.diagnosing import closing_findings
    from erl.runs.folder import CONFIG_FILE, RunFolder
    from trackers.console import Console

    how_to_resume = f"To continue: {program_name()} resume {shell_word(folder)}"
    try:
        with Console(frames, RunFolder(folder).logged_frames()[0]) as console:
            result = work(console)
    except (RunError, KeyboardInterrupt) as error:
        if (folder / CONFIG_FILE).is_file():
            error.add_note(how_to_resume)
        raise
    _say_how_it_ended(result, folder, info := RunFolder(folder).result_info(), how_to_resume)
    for each in info.get("constraints", ()):
        print(f"{describe(each)}.")
    if findings := closing_findings(folder, result.config, result.frames, program_name()):
        print(f"\n{findings}")
    return 1 if result.violation and result.finished else 0


def _say_how_it_ended(result: "Run", folder: Path, info: dict[str, Any], how_to_resume: str) -> None:
    if not result.finished:
        print(f"Stopped by the time limit at {result.frames:,} frames. {_score(info)}{how_to_resume}")
        return
    ending = (
        "Finished" if result.frames == result.config.frames else f"Reached {result.config.stop_at:g} after"
    )
    best = ", and its best vector in best.txt there" if (folder / "best.txt").is_file() else ""
    best = ", and its Pareto front in front.csv there" if info.get("hypervolume") is not None else best
    print(f"{ending} {result.frames:,} frames. {_score(info)}The run is in {folder}{best}.")


def _score(info: dict[str, Any]) -> str:
    if not info:
        return ""
    if "test_samples" in info:
        error = "s.e. {test_std:.2g}, {test_samples:,} samples".format(**info)
        measure = "minus the squared MMD" if "test_mmd" in info else _MEASURES[info["options"]["task"]]
        return f"Test return {info['test_return']:.5g} ({error}), which is {measure}. "
    if info.get("hypervolume") == 0:
        point = ",".join(f"{each:g}" for each in info["reference"])
        return (
            f"Hypervolume 0, as no point of the front is above the reference point, [{point}]. Allow more "
            "--frames, or give the objective a lower ,reference=. "
        )
    if info.get("hypervolume") is not None:
        return "Hypervolume {hypervolume:.6g}, of {front_size:,} points. ".format(**info)
    origin = _ORIGINS.get(info["origin"], info["origin"])
    if not info.get("noisy", True):
        return f"Best score {info['test_return']:z.5g}, by {origin}. "
    if "test_seeds" in info:
        tests = counted(len(info["test_seeds"]), "episode")
    else:
        tests = counted(info["test_episodes"], "evaluation")
    controller = ""
    if "controller_return" in info:
        breaks = ", and it breaks a constraint" if info.get("controller_violation") else ""
        controller = f"The controller's is {info['controller_return']:.5g}{breaks}. "
    return (
        f"Test return {info['test_return']:.5g} (s.d. {info['test_std']:.3g}, {tests}), by {origin}. "
        f"{controller}"
    )

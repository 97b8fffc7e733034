"""Compare variants at equal frames, with statistics and a report."""

import argparse
import re
from pathlib import Path
from typing import Any

from erl.commands.flags import add_setting_flags, given_settings, user_path
from erl.errors import InputError
from erl.settings.toml_files import read_settings

_PIPED_WIDTH = 160  # or names would be folded, where nobody can widen the window
_SHARED_IF_SINGLE = {
    "evolution": "strategies, each a variant: genetic cma de. A single one is shared by the other variants",
    "crossover": "crossover operators, likewise",
    "mutation": "mutation operators, likewise. Several lists give every combination",
}
_OWN_FLAGS = ("env", "objective", "selection", "out", "time_limit", *_SHARED_IF_SINGLE)
_OWN_DEFAULTS = {"workers": "0", "threads": "1", "founders": "mixed", "eval_every": "growing"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    study = parser.add_argument_group("the study")
    study.add_argument(
        "file", nargs="?", type=user_path, metavar="STUDY.toml", help="a study file; flags override it"
    )
    study.add_argument(
        "--config", dest="config_file", type=user_path, metavar="FILE", help="the same, as a flag"
    )
    study.add_argument("--env", dest="envs", nargs="+", action="extend", metavar="ENV", help="environments")
    text = "functions: sphere,noise=1 or my.py:f,genes=20, or a whole suite: bbob,genes=10"
    study.add_argument(
        "--objective", dest="objectives", nargs="+", action="extend", metavar="SPEC", help=text
    )
    text = "selection operators, each a variant: tournament,size=5 or my_ops.py:pick"
    study.add_argument(
        "--selection", dest="selections", nargs="+", action="extend", metavar="SPEC", help=text
    )
    for name, text in _SHARED_IF_SINGLE.items():
        study.add_argument(
            f"--{name}", dest=f"{name}s", nargs="+", action="extend", metavar="SPEC", help=text
        )
    study.add_argument(
        "--seeds", type=int, metavar="N", help="how many seeds, counted from --seed (default: 5)"
    )
    study.add_argument(
        "--out", dest="folder", metavar="FOLDER", help="for the runs and results (default: studies/study)"
    )
    text = "test_return, auc or frames_to_threshold (default: the first, or with --stop-at the last)"
    study.add_argument("--metric", metavar="NAME", help=text)
    study.add_argument(
        "--threshold",
        nargs="+",
        action="extend",
        metavar="[ENV=]X",
        help="the test return that 'frames to threshold' counts to "
        "(default: --stop-at, else the task's registered threshold, else the median final score)",
    )
    study.add_argument("--jobs", type=int, metavar="N", help="runs at a time (default: as the cores allow)")
    text = "delete and redo runs whose settings or code have changed, which are otherwise refused"
    study.add_argument("--rerun-changed", action="store_true", help=text)
    add_setting_flags(parser, skip=_OWN_FLAGS, own_defaults=_OWN_DEFAULTS)


def run(arguments: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.text import Text

    from erl.studies.running import executor_for, run_study
    from erl.studies.study import Study

    for specs in (getattr(arguments, f"{name}s") for name in _SHARED_IF_SINGLE):
        # A flag that takes several values also takes a study file that follows it.
        if specs and len(specs) > 1 and not arguments.file and re.fullmatch(r"[^=]*\.toml", specs[-1]):
            arguments.file = user_path(specs.pop())
    if arguments.file and arguments.config_file:
        raise InputError(
            f"Two study files were given: {arguments.file} and {arguments.config_file}. Give one."
        )
    file = arguments.file or arguments.config_file
    study = Study.from_settings(_settings(arguments, file), file.parent if file else Path())
    console = Console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    execute = executor_for(study, arguments.jobs)
    comparison = run_study(study, execute, console, rerun_changed=arguments.rerun_changed)

    from trackers.studies.overview import (
        print_comparison,  # slow to import, so it waits until the runs are over
    )

    print_comparison(comparison, console)
    console.print(Text(f"\nCharts and every seed: {study.out / 'report.html'}"), soft_wrap=True)
    return 1 if len(comparison.failures) else 0


def _settings(arguments: argparse.Namespace, file: Path | None) -> dict[str, Any]:
    """The file's settings, overridden by the flags that were typed."""
    from erl.studies.keys import overridden

    own = {
        "env": arguments.envs,
        "objective": arguments.objectives,
        "selection": arguments.selections,
        "seeds": arguments.seeds,
        "out": arguments.folder,
        "metric": arguments.metric,
        "threshold": arguments.threshold and _thresholds(arguments.threshold),
    }
    for name in _SHARED_IF_SINGLE:
        specs = getattr(arguments, f"{name}s")
        own[name] = specs[0] if specs and len(specs) == 1 else specs
    flags = given_settings(arguments) | {key: value for key, value in own.items() if value is not None}
    return overridden(read_settings(file) if file else {}, flags)


def _thresholds(words: list[str]) -> float | dict[str, float]:
    try:
        if len(words) == 1 and "=" not in words[0]:
            return float(words[0])
        return {env: float(value) for env, value in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        raise InputError(
            f"Cannot read --threshold {' '.join(words)}. Give one number, or ENV=NUMBER for each environment."
        ) from None

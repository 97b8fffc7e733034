"""Search for better settings, and test the best against the default."""

import argparse
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from erl.commands.flags import add_setting_flags, add_trust_flag, user_path, whole
from erl.errors import InputError, require_extra, shell_word
from erl.settings.config import Config

_OWN_KEYS = ("trials", "seeds", "ranges")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tuning = parser.add_argument_group("the tuning")
    text = "a TOML file of settings, which may also have trials, seeds and a table [ranges]"
    tuning.add_argument("--config", type=user_path, metavar="FILE", help=text)
    text = "how many combinations of settings to try; each costs about two runs (default: 32)"
    tuning.add_argument("--trials", type=whole(1), default=argparse.SUPPRESS, metavar="N", help=text)
    text = (
        "search this in place of the built-in ranges: NAME LOW..HIGH, or NAME and its choices, as in "
        "--range learners.gamma 0.9..0.999 --range hidden 64,64 128,128"
    )
    tuning.add_argument(
        "--range", nargs="+", action="append", default=[], metavar=("NAME", "VALUE"), help=text
    )
    text = "fresh seeds on which the best trial is tested against the default (default: 10)"
    tuning.add_argument("--seeds", type=whole(1), default=argparse.SUPPRESS, metavar="N", help=text)
    text = "begin no new trial after 90s, 15m or 2h; those under way and the last test still finish"
    tuning.add_argument("--time-limit", default=argparse.SUPPRESS, metavar="TIME", help=text)
    tuning.add_argument("--jobs", type=int, metavar="N", help="runs at a time (default: as the cores allow)")
    text = "for the trials and results; the same command continues them (default: studies/tuning)"
    tuning.add_argument("--out", default=argparse.SUPPRESS, metavar="FOLDER", help=text)
    add_setting_flags(parser, skip=("out", "time_limit"), own_defaults={"workers": "0", "threads": "1"})
    add_trust_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    require_extra("tune", "erl tune", "optuna")
    from rich.console import Console

    from erl.studies.tuning.running import BEST_FILE, CANDIDATE_FILE, CONFIRMATION, TABLE_FILE, run_tuning

    typed = {
        name: value for name, value in vars(arguments).items() if name in (*Config.model_fields, *_OWN_KEYS)
    }
    if arguments.range:
        typed["ranges"] = _ranges(arguments.range)
    with _each_note_once():
        tuning = run_tuning(_from_file(arguments, typed), typed, arguments.jobs, Console())
    folder = tuning.folder
    print(f"\n{tuning.verdict}")
    if tuning.comparison and tuning.beats_default:
        tuned, default = tuning.comparison.summary["seconds"]
        print(
            f"A run took {tuned:,.1f} s, and one of the default {default:,.1f} s, under the load at the time."
        )
        print(f"To train with them: erl --config {shell_word(folder / BEST_FILE)}")
    else:
        candidate = f" The best trial's are in {folder / CANDIDATE_FILE}." if tuning.values else ""
        print(f"So {folder / BEST_FILE} keeps the default settings.{candidate}")
    print(f"Every trial: {folder / TABLE_FILE}")
    if tuning.comparison:
        print(f"Charts of the test: {folder / CONFIRMATION / 'report.html'}")
    return 0


def _ranges(flags: list[list[str]]) -> dict[str, list[str]]:
    ranges: dict[str, list[str]] = {}
    for first, *values in flags:
        name, _, value = first.partition("=")
        if (name := name.replace("-", "_")) in ranges:
            raise InputError(f"{name} has two ranges. Keep one of them.")
        ranges[name] = [value, *values] if value else values
    return ranges


def _from_file(arguments: argparse.Namespace, typed: dict[str, Any]) -> dict[str, Any]:
    from erl.runs.folder import is_runs_config, read_config_file
    from erl.runs.stored_code import config_to_repeat

    settings = read_config_file(arguments.config) if arguments.config else {}
    if settings and is_runs_config(arguments.config):
        given = {name: value for name, value in (settings | typed).items() if name not in _OWN_KEYS}
        config = config_to_repeat(Config(**given), arguments.config, typed, arguments.trust)
        return {name: getattr(config, name) for name in settings if name not in _OWN_KEYS}
    return settings


@contextmanager
def _each_note_once() -> Iterator[None]:
    """Every trial is checked by building it, which would repeat what there is to say of the task."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        if record.getMessage() in seen:
            return False
        seen.add(record.getMessage())
        return True

    logging.getLogger("erl").addFilter(is_new)
    try:
        yield
    finally:
        logging.getLogger("erl").removeFilter(is_new)

"""The `erl` command."""

import argparse
import contextlib
import importlib
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TextIO

from erl.errors import InputError, RunError, suggestion
from erl.masking import masking_errors
from erl.settings.config import SPACE_OPTIONS, Config
from erl.settings.refusals import LEARNER_OPTIONS, NAMES_ELSEWHERE
from erl.settings.specs import SWITCHES
from erl.version import __version__
from trackers.reading import LogError

COMMANDS = (
    "train",
    "check",
    "resume",
    "evaluate",
    "export",
    "plot",
    "diagnose",
    "compare",
    "tune",
    "operators",
    "sample",
    "predict",
    "compress",
)
_EXAMPLES = """\
to start:
  erl --env Pendulum-v1 --frames 30k --seed 1 --out runs/first
  erl --env my_env.py:MyEnv --frames 200k
  erl --objective rastrigin,genes=20 --frames 20k
  erl evaluate runs/first --episodes 100

`erl train --help` lists every setting, and `erl --version` gives the version."""
_SIGPIPE = 13  # which Windows has no name for


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse takes -1e-3 for a flag

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _overview() -> str:
    """What `erl --help` shows. It must fit one screen, however many flags there are."""
    lines = [
        "usage: erl [COMMAND] [options]",
        "commands (train is the default; each has its own --help):",
    ]
    for name in COMMANDS:
        summary = importlib.import_module(f"erl.commands.{name}").__doc__ or ""
        lines.append(f"  {name:<11}{summary.splitlines()[0]}")
    return "\n".join([*lines, "", _EXAMPLES])


def _refuse(word: str, parser: argparse.ArgumentParser) -> NoReturn:
    if not word.startswith("-"):
        raise InputError(f"Unexpected argument {word!r}. See `{parser.prog} --help`.")
    typed = word.partition("=")[0]
    name = typed.lstrip("-").replace("-", "_")
    if any(name == each.dest and not each.option_strings for each in parser._actions):
        raise InputError(f"`{parser.prog}` takes that argument without a flag. Leave out {typed}.")
    if parser.prog == "erl resume" and typed.startswith("--") and name in Config.model_fields:
        raise InputError(
            f"{typed} cannot change when a run resumes. Give it to a new run, as in "
            f"`erl --config RUN/config.toml {typed} ...`."
        )
    trains = "--frames" in parser._option_string_actions
    if trains and (replacement := NAMES_ELSEWHERE.get(name)):
        raise InputError(f"There is no flag {typed}. Use --{replacement.replace('_', '-')}.")
    if trains and (option := LEARNER_OPTIONS.get(name)):
        raise InputError(f"There is no flag {typed}. It is an option, as in --learners sac,{option}=VALUE.")
    if name in SPACE_OPTIONS:
        raise InputError(f"There is no flag {typed}. Write --objective NAME,{name}=VALUE.")
    hint = suggestion(typed, parser._option_string_actions) or f" See `{parser.prog} --help`."
    raise InputError(f"There is no flag {typed}.{hint}")


def _as_argparse_reads(words: list[str], parser: argparse.ArgumentParser) -> list[str]:
    """Sweep tools write `--batch_size=64`, `--overlap=False` and `--hidden=[32, 32]`."""
    read, waiting = [], list(words)
    while waiting:
        word = waiting.pop(0)
        name, equals, value = word.partition("=")
        action = parser._option_string_actions.get(flag := name.replace("_", "-"))
        if action is None:
            read.append(word)
        elif isinstance(action, argparse.BooleanOptionalAction) and not flag.startswith("--no-"):
            if not equals:
                value = waiting.pop(0) if waiting and waiting[0].lower() in SWITCHES else "true"
            if value.lower() not in SWITCHES:
                raise InputError(f"{flag} is a switch, so it cannot be {value!r}. Give true or false.")
            read.append(flag if SWITCHES[value.lower()] else f"--no-{flag[2:]}")
        else:
            read += [flag, value] if value.startswith("[") else [flag + equals + value]
    return read


@contextlib.contextmanager
def _notes(stream: TextIO) -> Iterator[None]:
    """Show the log's notes on `stream`, and its warnings on standard error."""
    log, notes, warnings = logging.getLogger("erl"), logging.StreamHandler(stream), logging.lastResort
    assert warnings is not None
    notes.addFilter(lambda record: record.levelno < logging.WARNING)
    level = log.level
    log.setLevel(logging.INFO)
    log.handlers += [notes, warnings]
    try:
        yield
    finally:
        log.setLevel(level)
        log.removeHandler(notes)
        log.removeHandler(warnings)


def _dispatch(words: list[str]) -> int:
    named = bool(words) and not words[0].startswith("-")
    if not words or (not named and {"-h", "--help"} & set(words)):
        print(_overview())
        raise SystemExit(0)
    if named and words[0] not in COMMANDS:
        hint = suggestion(words[0], COMMANDS) or (
            f" To train on an environment, put --env before it. Commands: {', '.join(COMMANDS)}."
        )
        raise InputError(f"There is no command {words[0]!r}.{hint}")
    name = words[0] if named else "train"
    command = importlib.import_module(f"erl.commands.{name}")
    parser = _Parser(
        prog=f"erl {name}",
        usage=None
        if name not in ("train", "compare", "tune")
        else "%(prog)s (--env ENV | --objective SPEC) [options]",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if not named:
        parser.add_argument("--version", action="version", version=f"erl-engine {__version__}")
    command.add_arguments(parser)
    arguments, unknown = parser.parse_known_args(_as_argparse_reads(words[named:], parser))
    if unknown:
        _refuse(unknown[0], parser)
    # Where the output is a result, notes must not mix with it.
    with (
        _notes(sys.stdout if name in ("train", "resume", "compare", "tune") else sys.stderr),
        masking_errors(),
    ):
        return int(command.run(arguments))


def main(words: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 2 bad input, 1 failure, 128 plus the signal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name need not fit the console's encoding
    try:
        return _dispatch(list(sys.argv[1:] if words is None else words))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + _SIGPIPE
    except (InputError, LogError, RunError, OSError) as error:
        print(f"error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 2 if isinstance(error, InputError | LogError) else 1
    except KeyboardInterrupt as stop:
        print("Stopped.", *getattr(stop, "__notes__", ()), file=sys.stderr)
        return 128 + int(getattr(stop, "number", signal.SIGINT))

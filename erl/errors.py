"""The two ways in which a command fails with a message instead of a traceback."""

import difflib
import importlib.util
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave is wrong. The command line exits with 2."""


class RunError(RuntimeError):
    """A run could not go on. The command line exits with 1."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' for the known word nearest to `word`, or nothing."""
    near = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {near[0]}?" if near else ""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse, before any work is done, what needs a package that is not installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"{purpose} needs {module}, which is not installed. "
                f"In the project's folder, run: pip install '.[{extra}]'"
            )

"""The ways in which a run ends early without a traceback, and the wording of errors."""

import contextlib
import difflib
import errno
import importlib.util
import math
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator

from erl.extras import install_advice
from erl.masking import masked


class InputError(ValueError):
    """Something that the user gave is wrong. The command line exits with 2."""

    def __init__(self, message: object = "") -> None:
        super().__init__(masked(str(message)))


class RunError(RuntimeError):
    """A run could not go on. The command line exits with 1."""

    def __init__(self, message: object = "") -> None:
        super().__init__(masked(str(message)))


class NothingFeasible(RunError):
    """A run used all its frames and met no feasible vector. `violation` is the least that it saw."""

    def __init__(self, message: object = "", violation: float = math.inf) -> None:
        super().__init__(message)
        self.violation = violation


class Stop(Exception):
    """Raise it in `on_generation` to end the run there. The run is scored and saved, and can be resumed."""


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """' Did you mean ...?' for the known word nearest to `word`, or nothing."""
    known = list(known)
    in_other_case = [each for each in known if each.casefold() == word.casefold()]
    near = in_other_case or difflib.get_close_matches(word, known, n=1, cutoff=cutoff)
    return f" Did you mean {near[0]}?" if near else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse, before any work is done, what needs a package that is not installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(f"{purpose} needs {module}, which is not installed. {install_advice(extra)}")


def shell_word(text: object) -> str:
    """Quoted so that it can be pasted into this system's shell."""
    return subprocess.list2cmdline([str(text)]) if sys.platform == "win32" else shlex.quote(str(text))


@contextlib.contextmanager
def disk_errors(folder: object, reassurance: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO):
            raise
        raise RunError(
            f"Cannot write to {folder}: {error.strerror}. If the disk is full, free some space. {reassurance}"
        ) from error

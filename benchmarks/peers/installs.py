"""Getting the peers, into a virtual environment of their own, and earlier releases, from git."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "erl-engine-benchmarks"
FIRST_RELEASE, LAST_RELEASE = "a400687", "2260831"
_PACKAGES = ("erl", "populations", "portfolio", "trackers")
_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
# SBX only imports torch. It goes in first, so that a CPU build that pip knows of is the one taken.
_TORCH = "torch==2.13.0"


class Unavailable(Exception):
    """One side of a comparison cannot run here."""


def _call(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    except OSError as error:
        raise Unavailable(str(error)) from None
    if done.returncode:
        raise Unavailable(done.stderr.strip().rpartition("\n")[2] or f"{command[0]} failed")
    return done.stdout.strip()


def peers_python() -> Path:
    return _python_with("peers", _REQUIREMENTS, _TORCH)


def evosax_python() -> Path:
    """Apart from the other peers, because gymnax needs an older Gymnasium."""
    return _python_with("evosax", _REQUIREMENTS.with_name("evosax_requirements.txt"))


def _python_with(name: str, requirements: Path, *first: str) -> Path:
    folder, wanted = CACHE / name, requirements.read_text()
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not (installed.exists() and installed.read_text() == wanted):
        print(f"Installing the peers in {folder}", flush=True)
        _call(sys.executable, "-m", "venv", "--clear", folder)
        for packages in (*([each] for each in first), ["--requirement", requirements]):
            _call(python, "-m", "pip", "install", "--no-compile", *packages)
        installed.write_text(wanted)
    return python


def first_release(*more: str) -> Path:
    return release(FIRST_RELEASE, *more)


@cache
def release(commit: str, *more: str) -> Path:
    """A folder with its packages and `more`, which lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="erl-release-"))
    atexit.register(shutil.rmtree, folder)
    _call("git", "archive", "--output", folder / "code.tar", commit, *_PACKAGES, *more)
    _call("tar", "--extract", "--file", folder / "code.tar", "--directory", folder)
    return folder


def commit() -> str | None:
    """The engine's commit, marked if its code has changed since."""
    try:
        changed = _call("git", "status", "--porcelain", "--", *_PACKAGES)
        return _call("git", "log", "-1", "--format=%h", "--", *_PACKAGES) + (", changed" if changed else "")
    except Unavailable:
        return None

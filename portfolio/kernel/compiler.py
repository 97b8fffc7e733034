"""Compiling C with the PyPI package ziglang, and caching the libraries where only this user can write."""

import ctypes
import hashlib
import importlib.metadata
import os
import platform
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

_LONGEST_MESSAGE = 4000


class CompilerError(Exception):
    """A library could not be built or loaded."""


# A user may have no home or no name, and the compiler fails where the disk is full.
_UNUSABLE_CACHE = (OSError, KeyError, RuntimeError, CompilerError)


def library_suffix(system: str = sys.platform) -> str:
    return {"win32": ".dll", "darwin": ".dylib"}.get(system, ".so")


def compile_c(arguments: Sequence[str | Path], output: Path, compiler_cache: Path | None = None) -> Path:
    """The compiler keeps its own files beside `output`, unless it is given a `compiler_cache` that lasts."""
    caches = {
        "ZIG_GLOBAL_CACHE_DIR": str(compiler_cache or output.parent),
        "ZIG_LOCAL_CACHE_DIR": str(output.parent),
    }
    done = subprocess.run(
        [sys.executable, "-P", "-m", "ziglang", "cc", *arguments, "-o", output],
        env=os.environ | caches,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        # Ctrl-C asks a run to stop in good order, so it must not reach the compiler.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    if done.returncode:
        message = done.stderr.strip()[:_LONGEST_MESSAGE]
        raise CompilerError(f"the compiler ended with status {done.returncode}:\n{message}")
    output.chmod(0o700)
    return output


def load_library(name: str, inputs: object, build: Callable[[Path], Path]) -> ctypes.CDLL:
    """The cached library, or else the one that `build` makes in an empty folder.

    The `repr` of `inputs` must cover all its sources and flags. Calls into the library release the GIL.
    """
    try:
        compiler = importlib.metadata.version("ziglang")
    except importlib.metadata.PackageNotFoundError:
        raise CompilerError("its compiler is not installed. Run: pip install ziglang") from None
    key = digest(repr([compiler, sys.platform, platform.machine(), inputs]).encode())
    # If there is no private cache that can be written and run from, the build serves this process alone.
    with suppress(*_UNUSABLE_CACHE):
        return ctypes.CDLL(str(_cached(f"{name}-{key}", build)))
    return _load_from_temporary_folder(build)


def load_uncached(build: Callable[[Path], Path]) -> ctypes.CDLL:
    """Build and load a library, and leave no file behind."""
    # The system's temporary folder may not allow programs to run, so the cache's folder is tried first.
    with (
        suppress(*_UNUSABLE_CACHE),
        tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as scratch,
    ):
        return ctypes.CDLL(str(build(Path(scratch))))
    return _load_from_temporary_folder(build)


def _load_from_temporary_folder(build: Callable[[Path], Path]) -> ctypes.CDLL:
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return ctypes.CDLL(str(build(Path(scratch))))
    except OSError as error:
        remedy = "Set XDG_CACHE_HOME to a folder that you can write to and run programs from."
        raise CompilerError(f"{error}. {remedy}") from None


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def cache_folder() -> Path:
    """Raises PermissionError if another user could write there, and so have every run load their code."""
    usual = os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or usual or Path.home() / ".cache")
    cache_home.mkdir(0o700, parents=True, exist_ok=True)
    (cache_home / "erl-engine").mkdir(0o700, exist_ok=True)
    folder = (cache_home / "erl-engine").resolve()
    if sys.platform == "win32":
        # Windows has access lists in place of modes. Those of a user's profile shut other users out.
        if not folder.is_relative_to(Path.home().resolve()):
            raise PermissionError(f"{folder} is outside this user's profile")
        return folder
    if folder.stat().st_uid != os.geteuid() or any(map(_others_can_replace_entries, folder.parents)):
        raise PermissionError(f"others can write to {folder}")
    if folder.stat().st_mode & 0o022:
        folder.chmod(0o700)
    return folder


def _others_can_replace_entries(folder: Path) -> bool:
    import grp
    import pwd

    status, user = folder.stat(), os.geteuid()
    if status.st_uid not in (0, user):
        return True
    if status.st_mode & stat.S_ISVTX:
        return False
    # Many systems give each user a group of their own, and let that group write.
    if status.st_mode & stat.S_IWGRP and grp.getgrgid(status.st_gid).gr_name != pwd.getpwuid(user).pw_name:
        return True
    return bool(status.st_mode & stat.S_IWOTH)


def _is_private_file(path: Path) -> bool:
    status = path.lstat()
    if sys.platform == "win32":
        return stat.S_ISREG(status.st_mode)
    return stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _cached(prefix: str, build: Callable[[Path], Path]) -> Path:
    """A library's name ends with the checksum of its own bytes, so that a damaged one is noticed."""
    folder, suffix = cache_folder(), library_suffix()
    for path in sorted(folder.glob(f"{prefix}-*{suffix}")):
        if _is_private_file(path) and path.name == f"{prefix}-{digest(path.read_bytes())}{suffix}":
            return path
    # Processes that build at the same time each rename a whole file into place, so they need no lock.
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        built = build(Path(scratch))
        return built.replace(folder / f"{prefix}-{digest(built.read_bytes())}{suffix}")

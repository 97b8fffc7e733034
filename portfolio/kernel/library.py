"""Building the kernel for this processor on first use, keeping the build, and loading it."""

import ctypes
import hashlib
import importlib.metadata
import os
import platform
import stat
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

SOURCE = Path(__file__).with_name("source")
# With no C library and no sanitiser there is no runtime to build first, which would take a minute.
_FLAGS = (
    "-O2 -g0 -shared -nostdlib -ffreestanding -fno-sanitize=all -fno-stack-protector -fno-stack-check "
    "-fno-math-errno -fno-unroll-loops -fno-slp-vectorize -mprefer-vector-width=512 -Wno-psabi"
)
_V3 = ("SSE42", "POPCNT", "AVX2", "FMA3", "F16C")
_LEVELS = {"x86_64_v4": (*_V3, "AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"), "x86_64_v3": _V3}
# Those levels include these too. The kernel gains nothing by them, and NumPy before 2.4 cannot detect them.
_LEFT_OUT = "-bmi-bmi2-lzcnt-movbe-cx16-sahf"


class KernelError(Exception):
    """The kernel could not be built or loaded."""


def processor_levels() -> list[str]:
    """The instruction sets that run here, best first. The baseline of 64-bit ARM has NEON."""
    levels = [level for level, needs in _LEVELS.items() if all(__cpu_features__.get(each) for each in needs)]
    return [*levels, "baseline"]


def _flags(level: str) -> list[str]:
    return [*_FLAGS.split(), f"-mcpu={level}{_LEFT_OUT if level in _LEVELS else ''}"]


def build(level: str, folder: Path, *flags: str) -> Path:
    """Compile into `folder`, which also takes the compiler's own cache."""
    library = folder / "kernel.so"
    compiler = [sys.executable, "-P", "-m", "ziglang", "cc", *_flags(level), *flags]
    done = subprocess.run(
        [*compiler, "-o", library, SOURCE / "kernel.c"],
        env=os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(folder), "ZIG_LOCAL_CACHE_DIR": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        # Ctrl-C asks a run to stop in good order, and must not end the compiler under it.
        start_new_session=True,
    )
    if done.returncode:
        raise KernelError(f"the compiler ended with status {done.returncode}: {done.stderr.strip()[:1000]}")
    library.chmod(0o700)
    return library


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _build_key(level: str) -> str:
    try:
        compiler = importlib.metadata.version("ziglang")
    except importlib.metadata.PackageNotFoundError:
        raise KernelError("its compiler is not installed. Run: pip install ziglang") from None
    sources = [path.read_bytes() for path in sorted(SOURCE.glob("*.[ch]"))]
    return _digest(repr([compiler, sys.platform, platform.machine(), _flags(level), sources]).encode())


def _guards_its_entries(folder: Path) -> bool:
    """Whether no other user can replace what this user keeps in it."""
    import grp
    import pwd

    status, user = folder.stat(), os.geteuid()
    if status.st_uid not in (0, user):
        return False
    if status.st_mode & stat.S_ISVTX:
        return True
    if status.st_mode & stat.S_IWGRP and grp.getgrgid(status.st_gid).gr_name != pwd.getpwuid(user).pw_name:
        return False  # many systems give each user a group of their own, and let that write
    return not status.st_mode & stat.S_IWOTH


def _private_folder() -> Path:
    """Whoever can write here, or swap a folder above, could have every run load their code."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache_home.mkdir(0o700, parents=True, exist_ok=True)
    (cache_home / "erl-engine").mkdir(0o700, exist_ok=True)
    folder = (cache_home / "erl-engine").resolve()
    if folder.stat().st_uid != os.geteuid() or not all(map(_guards_its_entries, folder.parents)):
        raise PermissionError(f"others can write to {folder}")
    if folder.stat().st_mode & 0o022:
        folder.chmod(0o700)
    return folder


def _cached(level: str, key: str) -> Path:
    """A build is named after what it was made from and after its own bytes, so damage shows."""
    folder, prefix = _private_folder(), f"kernel-{key}"
    for path in sorted(folder.glob(f"{prefix}-*.so")):
        status = path.lstat()
        is_private = (
            status.st_uid == os.geteuid() and stat.S_ISREG(status.st_mode) and not status.st_mode & 0o022
        )
        if is_private and path.name == f"{prefix}-{_digest(path.read_bytes())}.so":
            return path
    # Processes that build at once each rename a whole file into place, so they need no lock.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        built = build(level, Path(scratch))
        return built.replace(folder / f"{prefix}-{_digest(built.read_bytes())}.so")


@cache
def load_kernel() -> ctypes.CDLL:
    """Calls into the result release the GIL."""
    if sys.platform == "win32":
        raise KernelError("it does not build on Windows")
    level = processor_levels()[0]
    key = _build_key(level)
    # Without a cache that is private and can be written and run from, build for this process alone.
    with suppress(OSError, KeyError, RuntimeError, KernelError):
        return ctypes.CDLL(str(_cached(level, key)))
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return ctypes.CDLL(str(build(level, Path(scratch))))
    except OSError as error:
        remedy = "Set XDG_CACHE_HOME to a folder that you can write to and run programs from."
        raise KernelError(f"{error}. {remedy}") from None

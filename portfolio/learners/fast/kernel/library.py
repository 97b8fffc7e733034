"""Building the kernel for this processor on first use, keeping the build, and loading it."""

import ctypes
import hashlib
import importlib.metadata
import os
import platform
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
_LEVELS = {
    "x86_64_v4": ("AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"),
    "x86_64_v3": ("AVX2", "FMA3", "F16C"),
}


class KernelError(Exception):
    """The kernel could not be built or loaded."""


def processor_levels() -> list[str]:
    """The instruction sets that run here, best first. The baseline of 64-bit ARM has NEON."""
    levels = [level for level, needs in _LEVELS.items() if all(__cpu_features__.get(each) for each in needs)]
    return [*levels, "baseline"]


def build(level: str, folder: Path, *flags: str) -> Path:
    """Compile into `folder`, which also takes the compiler's own cache."""
    library = folder / "kernel.so"
    compiler = [sys.executable, "-P", "-m", "ziglang", "cc", *_FLAGS.split(), f"-mcpu={level}", *flags]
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
    return library


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _build_key(level: str) -> str:
    try:
        compiler = importlib.metadata.version("ziglang")
    except importlib.metadata.PackageNotFoundError:
        raise KernelError("its compiler is not installed. Run: pip install ziglang") from None
    sources = [path.read_bytes() for path in sorted(SOURCE.glob("*.[ch]"))]
    return _digest(repr([compiler, sys.platform, platform.machine(), level, _FLAGS, sources]).encode())


def _cached(level: str, key: str) -> Path:
    """A build is named after what it was made from and after its own bytes, so damage shows."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "erl-engine"
    prefix = f"kernel-{key}"
    for path in sorted(folder.glob(f"{prefix}-*.so")):
        if path.name == f"{prefix}-{_digest(path.read_bytes())}.so":
            return path
    folder.mkdir(parents=True, exist_ok=True)
    # Processes that build at once each rename a whole file into place, so they need no lock.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        built = build(level, Path(scratch))
        return built.replace(folder / f"{prefix}-{_digest(built.read_bytes())}.so")


@cache
def load_kernel() -> ctypes.CDLL:
    """Calls into the result release the GIL."""
    level = processor_levels()[0]
    key = _build_key(level)
    # With no home, or a cache that is full or cannot be written or run from, build for this process alone.
    with suppress(OSError, RuntimeError, KernelError):
        return ctypes.CDLL(str(_cached(level, key)))
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return ctypes.CDLL(str(build(level, Path(scratch))))
    except OSError as error:
        remedy = "Set XDG_CACHE_HOME to a folder that you can write to and run programs from."
        raise KernelError(f"{error}. {remedy}") from None

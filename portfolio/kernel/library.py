"""Building the kernel for this processor on first use, and loading it."""

import ctypes
from functools import cache, partial
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

from portfolio.kernel.compiler import CompilerError, compile_c, library_suffix, load_library

SOURCE = Path(__file__).with_name("source")
# Without a C library or a sanitiser, the compiler has no runtime to build first, which can take a minute.
_FLAGS = (
    "-O2 -g0 -shared -nostdlib -ffreestanding -fno-sanitize=all -fno-stack-protector -fno-stack-check "
    "-fno-math-errno -fno-unroll-loops -fno-slp-vectorize -mprefer-vector-width=512 -Wno-psabi"
)
_V3 = ("SSE42", "POPCNT", "AVX2", "FMA3", "F16C")
_LEVELS = {"x86_64_v4": (*_V3, "AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"), "x86_64_v3": _V3}
# Both levels also include these extensions. The kernel does not need them, and NumPy before 2.4 cannot
# detect them, so they are switched off.
_LEFT_OUT = "-bmi-bmi2-lzcnt-movbe-cx16-sahf"


class KernelError(Exception):
    """The kernel could not be built or loaded."""


def processor_levels() -> list[str]:
    """The instruction sets that this processor and system support, best first.

    NumPy detects them in the same way on Linux, macOS and Windows. The baseline of 64-bit ARM has NEON.
    """
    levels = [level for level, needs in _LEVELS.items() if all(__cpu_features__.get(each) for each in needs)]
    return [*levels, "baseline"]


def compiler_flags(level: str) -> list[str]:
    return [*_FLAGS.split(), f"-mcpu={level}{_LEFT_OUT if level in _LEVELS else ''}"]


def build(level: str, folder: Path, *flags: str) -> Path:
    """Compile the kernel into `folder`."""
    arguments = [*compiler_flags(level), *flags, str(SOURCE / "kernel.c")]
    return compile_c(arguments, folder / f"kernel{library_suffix()}")


def source_texts() -> list[bytes]:
    return [path.read_bytes() for path in sorted(SOURCE.glob("*.[ch]"))]


@cache
def load_kernel() -> ctypes.CDLL:
    """Calls into the result release the GIL."""
    level = processor_levels()[0]
    try:
        return load_library("kernel", [compiler_flags(level), source_texts()], partial(build, level))
    except CompilerError as error:
        raise KernelError(str(error)) from None

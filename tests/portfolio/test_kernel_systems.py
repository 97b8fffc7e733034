"""The kernel's builds for other systems. That for Windows on x86-64 also runs, where Wine is installed."""

import ctypes
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from portfolio.kernel import library
from portfolio.kernel.compiler import compile_c

DRIVER = Path(__file__).with_name("kernel_driver.c")
STRICT = ("-Wall", "-Wextra", "-Werror")


def machine_of(binary):
    """The format and the processor, from the file's header."""
    if binary.startswith(b"\x7fELF"):
        return "ELF", {62: "x86_64", 183: "aarch64"}[binary[18]]
    if binary.startswith(b"MZ"):
        code = binary[int.from_bytes(binary[60:64], "little") + 4 :][:2]
        return "PE", {b"\x64\x86": "x86_64", b"\x64\xaa": "aarch64"}[code]
    assert binary.startswith(b"\xcf\xfa\xed\xfe")
    return "Mach-O", {7: "x86_64", 12: "aarch64"}[binary[4]]


@pytest.mark.parametrize(
    ("target", "level", "kind"),
    [
        ("aarch64-linux-gnu", "baseline", "ELF"),
        ("aarch64-macos", "baseline", "Mach-O"),
        ("x86_64-macos", "x86_64_v3", "Mach-O"),
        ("aarch64-windows-gnu", "baseline", "PE"),
        ("x86_64-windows-gnu", "baseline", "PE"),
    ],
)
def test_it_builds_for_each_system_with_nothing_left_undefined(tmp_path, target, level, kind):
    # The other linkers refuse an undefined symbol without being asked.
    flags = ["-Wl,-z,defs"] if kind == "ELF" else []
    binary = library.build(level, tmp_path, "-target", target, *STRICT, *flags).read_bytes()
    assert machine_of(binary) == (kind, target.partition("-")[0])
    assert b"scratch_rows\0" in binary
    if kind == "Mach-O":
        assert b"/usr/lib/libSystem.B.dylib" in binary  # macOS loads no library that does not name it
    if target == "aarch64-macos":
        assert b"\xfa\xde\x0c\xc0" in binary  # nor, on ARM, one without a code signature


@pytest.fixture
def wine(tmp_path):
    if not shutil.which("wine") or sys.platform != "linux" or platform.machine() != "x86_64":
        pytest.skip("it needs Wine, on x86-64 Linux")
    # The overrides keep Wine from offering to download Mono and Gecko, and from making menu entries.
    settings = os.environ | {
        "WINEPREFIX": str(tmp_path / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
        "DISPLAY": "",
    }
    yield lambda program: subprocess.run(["wine", program], env=settings, stdout=subprocess.PIPE, timeout=120)
    if shutil.which("wineserver"):
        subprocess.run(["wineserver", "-k"], env=settings)  # it ends only this prefix's server
    shutil.rmtree(tmp_path / "wine", ignore_errors=True)


def test_the_windows_build_gives_the_same_bits_as_the_linux_build(tmp_path, wine):
    level = library.processor_levels()[0]
    flags = [*library.compiler_flags(level), f"-I{library.SOURCE}", "-Wno-unused-function", DRIVER]
    driver = ctypes.CDLL(str(compile_c(flags, tmp_path / "driver.so")))
    assert driver.drive(ctypes.c_void_p(library.load_kernel()._handle), ctypes.CDLL(None).dlsym) == 0
    expected = np.array((ctypes.c_float * 2560).in_dll(driver, "results"))
    assert len(np.unique(expected)) > 1900

    windows = ("-target", "x86_64-windows-gnu")
    library.build(level, tmp_path, *windows).rename(tmp_path / "kernel.dll")
    flags.remove("-shared")
    linking = ["-lkernel32", "-Wl,--entry,mainCRTStartup", "-Wl,--subsystem,console"]
    done = wine(compile_c([*flags, *windows, *linking], tmp_path / "driver.exe"))
    assert done.returncode == 0 and done.stdout == expected.tobytes()

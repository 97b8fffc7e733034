"""The source of an environment in C, as it was when first read, and the library that is built from it."""

import ctypes
import os
import platform
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from erl.errors import InputError
from erl.plugins.c_files import read_with_includes
from erl.plugins.user_code import mirrored
from portfolio.kernel.compiler import CompilerError, cache_folder, compile_c, library_suffix, load_library

HEADER_FOLDER, TASKS_FOLDER = Path(__file__).with_name("source"), Path(__file__).with_name("tasks")
# With no fused multiply-adds and no newer instructions, the arithmetic is the same on every processor.
# The errors are mistakes that would otherwise give arbitrary numbers, or a message that hides the cause.
_FLAGS = (
    "-O2 -g0 -fvisibility=hidden -mcpu=baseline -ffp-contract=off -fno-math-errno "
    "-fno-sanitize=all -fno-stack-protector -ferror-limit=5 -UNDEBUG "
    "-Werror=return-type -Werror=undefined-internal -Werror=uninitialized -Werror=array-bounds"
)


@dataclass(frozen=True)
class Program:
    """`files` has the environment's own file first. Workers get these bytes, and see no later edit."""

    files: tuple[tuple[Path, bytes], ...] = field(repr=False)

    @classmethod
    def read(cls, file: Path) -> "Program":
        try:
            return cls(tuple(read_with_includes(file).items()))
        except FileNotFoundError:
            raise InputError(f"There is no file {file}. Check the path.") from None
        except OSError as error:
            raise InputError(f"{file} cannot be read: {error}. Name a C source file.") from None

    @property
    def path(self) -> Path:
        return self.files[0][0]

    @property
    def is_built_in(self) -> bool:
        return self.path.parent == TASKS_FOLDER

    def load(self, instance: int = 0) -> ctypes.CDLL:
        """Libraries with different `instance` numbers share no global variables."""
        engine_files = [path.read_bytes() for path in sorted(HEADER_FOLDER.iterdir())]
        own_files = [(os.path.relpath(path, self.path.parent), content) for path, content in self.files]
        try:
            return load_library("env", [_FLAGS, engine_files, own_files, instance], self._build)
        except CompilerError as error:
            if missing := re.search(r"undefined symbol: (\w+)", str(error)):
                raise InputError(
                    f"{self.path} calls {missing[1]}, which nothing defines. Only that file is compiled, so "
                    '#include "..." the file that defines it.'
                ) from None
            raise InputError(f"{self.path} cannot be built: {error}") from None

    def _build(self, folder: Path) -> Path:
        root = folder / "source"
        for path, content in self.files:
            mirrored(root, path).parent.mkdir(parents=True, exist_ok=True)
            mirrored(root, path).write_bytes(content)
        sources: list[str | Path] = [
            f"-I{HEADER_FOLDER}",
            "-include",
            mirrored(root, self.path),
            HEADER_FOLDER / "binding.c",
        ]
        try:
            return compile_with_libc([*_FLAGS.split(), *sources], folder / f"env{library_suffix()}")
        except CompilerError as error:
            text = str(error).replace(f"{root}{os.sep}", self.path.anchor)
            # To the compiler, the file is included from "<built-in>", which would mean nothing to the user.
            text = re.sub(r"In file included from <built-in>.*\n|<built-in>:[\d:]+ ", "", text)
            raise CompilerError(text) from None


def compile_with_libc(arguments: list[str | Path], library: Path) -> Path:
    """Build a library that may call the C standard library."""
    if sys.platform == "win32":
        # The compiler first builds the C runtime, which is slow, so its own cache is kept.
        try:
            return compile_c([*arguments, "-shared"], library, cache_folder() / "compiler")
        except PermissionError:
            return compile_c([*arguments, "-shared"], library)
    if sys.platform != "linux":
        return compile_c([*arguments, "-shared"], library)
    # With a target, the compiler uses its own copy of the system's headers, which may not be installed.
    target = [
        "-target",
        f"{platform.machine()}-linux-{'gnu' if platform.libc_ver()[0] == 'glibc' else 'musl'}",
    ]
    compiled = compile_c([*target, *arguments, "-fPIC", "-c"], library.with_suffix(".o"))
    # Python has loaded the C library already. Not linking it saves building its stubs, which takes seconds.
    return compile_c([*target, "-shared", "-nostdlib", compiled], library)

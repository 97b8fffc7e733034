"""An object, packed with the user's files that it needs, for a node that shares no disk with this machine.

The search starts from what the pickled object mentions, and follows the imports and the file names
in the user's code. Installed packages are not copied: each node needs its own.
"""

import ast
import contextlib
import importlib.machinery
import importlib.util
import io
import os
import pickle
import re
import sys
import types
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from erl.errors import InputError
from erl.plugins.c_files import read_with_includes
from erl.plugins.user_code import ENGINE, SOURCES, file_of, import_source, is_installed, mirrored, use_mirror

MAX_BYTES = 100 << 20
_MODULE_REFERENCE = re.compile(r"([A-Za-z_][\w.]*):[\w./-]+")


@dataclass(frozen=True)
class CodeBundle:
    """All paths are the sender's. `loaded` has the files that the pickle may refer to as modules."""

    pickled: bytes
    files: dict[Path, bytes]
    loaded: list[tuple[Path, bytes]]
    import_path: list[Path]
    working_folder: Path

    def unpack(self, root: Path) -> Any:
        """Make this process see the files, under `root`, as the sender does. Returns the object."""
        for original, data in self.files.items():
            copy = mirrored(root, original)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)
        use_mirror(root)
        mirrored(root, self.working_folder).mkdir(parents=True, exist_ok=True)
        os.chdir(mirrored(root, self.working_folder))
        # In front, since the node may have an older copy of a module at the sender's path.
        sys.path[:0] = [str(mirrored(root, folder)) for folder in self.import_path]
        for file, source in self.loaded:
            import_source(file, source)
        return pickle.loads(self.pickled)


def pack(value: Any, extra_files: Iterable[Path] = ()) -> CodeBundle:
    stream = io.BytesIO()
    pickler = _RecordingPickler(stream)
    try:
        pickler.dump(value)
    except Exception as error:  # an object's own pickling may raise anything
        raise InputError(
            f"The environment or an operator cannot be sent to the cluster ({error}). "
            "Put it in a file, and name it as my_env.py:MyEnv."
        ) from error
    search = _FileSearch()
    search.files.update(extra_files)
    for module in sorted(pickler.modules):
        search.follow_module(module)
    for text in sorted(pickler.texts):
        search.follow_text(text, [Path.cwd()])
    _check_size(search.files)
    return CodeBundle(
        stream.getvalue(),
        {file: file.read_bytes() for file in sorted(search.files)},
        [code for name, code in SOURCES.items() if name in sys.modules and code[0] in search.files],
        list(search.import_path),
        Path.cwd(),
    )


class _RecordingPickler(cloudpickle.Pickler):
    """Records the strings that it pickles, and the modules of the classes and functions."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.modules: set[str] = set()
        self.texts: set[str] = set()

    def persistent_id(self, value: Any) -> None:
        if isinstance(value, str | Path):
            self.texts.add(str(value))
        elif isinstance(value, types.ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, type | types.FunctionType) and value.__module__:
            self.modules.add(value.__module__)


class _FileSearch:
    def __init__(self) -> None:
        self.files: set[Path] = set()
        self.import_path: dict[Path, None] = {}
        self._modules, self._read = set(ENGINE), set[Path]()

    def follow_text(self, text: str, folders: list[Path]) -> None:
        """A text may be `file.py:name`, `module:name` or a data file's relative path."""
        if len(text) > 1000 or not text.isprintable():
            return
        reference = re.split(r",\s*[\w-]+\s*=", text)[0]
        # Most strings are not paths, and the system may raise an error for them.
        with contextlib.suppress(OSError, RuntimeError):
            if code := file_of(reference):
                for spelling in (Path(os.path.abspath(code)), code.resolve()):
                    self._follow_code(spelling)
            elif match := _MODULE_REFERENCE.fullmatch(reference):
                self.follow_module(match[1])
            elif Path(reference).suffix and not Path(reference).is_absolute():
                places = (Path(os.path.normpath(folder / reference)) for folder in folders)
                self.files.update(place for place in places if place.is_file())
        for option in re.findall(r'=\s*"?([^,"]+)', text[len(reference) :]):
            self.follow_text(option, folders)

    def follow_module(self, name: str, beside: Path | None = None) -> None:
        top = name.partition(".")[0]
        if top in self._modules or top in sys.stdlib_module_names:
            return
        for place in _places_of(top, beside):
            self._modules.add(top)
            if is_installed(place):
                continue
            inside = sorted(place.rglob("*")) if place.is_dir() else [place]
            # A compiled package was built for this machine, and half a package would hide the node's own.
            if any(file.name.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)) for file in inside):
                continue
            self.import_path[place.parent] = None
            for file in inside:
                if file.suffix == ".py":
                    self._follow_code(file)

    def _follow_code(self, file: Path) -> None:
        if file in self._read or not file.is_file():
            return
        self._read.add(file)
        self.files.add(file)
        if file.suffix == ".c":
            self.files.update(filter(Path.is_file, read_with_includes(file)))
            return
        try:
            tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError):
            return  # whoever imports the file says what is wrong with it
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.follow_module(alias.name, file.parent)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                self.follow_module(node.module, file.parent)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.follow_text(node.value, [file.parent, Path.cwd()])


def _places_of(module: str, beside: Path | None) -> list[Path]:
    """The file or the folders of a top-level module, found without importing it."""
    loaded = sys.modules.get(module)
    if file := getattr(loaded, "__file__", None):
        return [Path(os.path.abspath(each)) for each in getattr(loaded, "__path__", [file])]
    nearby = [str(folder) for folder in (beside, Path.cwd()) if folder]
    try:
        spec = importlib.util.find_spec(module) or importlib.machinery.PathFinder.find_spec(module, nearby)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [Path(os.path.abspath(place)) for place in places]


def _check_size(files: set[Path]) -> None:
    sizes = {file: file.stat().st_size for file in files}
    if sum(sizes.values()) > MAX_BYTES:
        raise InputError(
            f"The files for the cluster's nodes come to {sum(sizes.values()) >> 20:,} MB, and the limit is "
            f"{MAX_BYTES >> 20} MB. The largest is {max(sizes, key=sizes.__getitem__)}. Put large data on "
            "every node, and name it by its absolute path."
        )

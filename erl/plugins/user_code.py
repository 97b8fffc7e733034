"""Importing and naming the user's files and callables, here and on a cluster's nodes."""

import contextlib
import hashlib
import importlib
import importlib.util
import logging
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from erl.errors import InputError, suggestion

FILE_MODULE_PREFIX = "erl_user_"
# The user's files as they were read, by module name.
SOURCES: dict[str, tuple[Path, bytes]] = {}
ENGINE = ("erl", "populations", "portfolio", "trackers")
_log = logging.getLogger("erl")
_MAIN_GUARD = re.compile(r"""^if __name__ == ["']__main__["']""", re.MULTILINE)
# Where a Ray node keeps its copies of the user's files. Settings still name the originals, so that the node
# stores what a local run would.
_root: Path | None = None
# The entries of sys.path that the engine made.
_ADDED_FOLDERS: set[str] = set()


def use_mirror(root: Path) -> None:
    global _root
    _root = root


def mirrored(root: Path, original: Path) -> Path:
    """The place under `root` for an absolute path. Relative paths between files keep their meaning."""
    return root.joinpath(*original.parts[1:])


def located(path: Path) -> Path:
    """This process's copy of `path`, or `path` itself if it has none."""
    if _root is not None and path.is_absolute() and (copy := mirrored(_root, path)).exists():
        return copy
    return path


def original_of(path: Path) -> Path:
    """The reverse of `located`."""
    return Path(path.anchor, path.relative_to(_root)) if _root and path.is_relative_to(_root) else path


def is_c_file(reference: str) -> bool:
    """Whether it is the path of a C file, and not `file.py:name` or `module:name` with a name like `a.c`."""
    is_object = re.search(r"(\.py|^[A-Za-z_][\w.]+):[\w.]+$", reference)
    return reference.endswith(".c") and not is_object and not is_placeholder(reference)


def file_of(reference: str) -> Path | None:
    """The file in `path.py:name` or `path.c`, or None for any other text."""
    if is_c_file(reference):
        return Path(reference).expanduser()
    source = reference.rpartition(":")[0]
    return Path(source).expanduser() if source.endswith(".py") and not is_placeholder(source) else None


def with_file(reference: str, path: Path) -> str:
    return str(path) if is_c_file(reference) else f"{path}:{reference.rpartition(':')[2]}"


def load_object(reference: str) -> Any:
    """The object that `path.py:name` or `package.module:name` names."""
    source, _, name = reference.rpartition(":")
    path = file_of(reference)
    if is_c_file(reference):
        raise InputError(f"{reference} is a C file, which can only be an environment. Give it to --env.")
    if not source or not name:
        raise InputError(
            f"{reference!r} does not name an object. Write my_file.py:name or package.module:name."
        )
    if path is not None and not located(path).is_file():
        raise InputError(f"There is no file {path} (from {reference!r}). Check the path.")
    try:
        module = import_module(source) if path is None else _import_file(path.resolve())
    except (Exception, SystemExit) as error:
        remedy = "Fix or install it."
        if "relative import" in str(error):
            remedy = (
                f"A file in a package is named as package.module:{name}, from the folder above the package."
            )
        raise InputError(
            f"Importing {source} failed with {type(error).__name__}: {error}. {remedy}"
        ) from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{source} has nothing called {name!r}.{suggestion(name, dir(module))}") from None


def import_module(name: str) -> Any:
    """Import a module, from the current folder too, as `python -m` would."""
    top = name.partition(".")[0]
    if top not in sys.modules and importlib.util.find_spec(top) is None:
        add_import_folder(Path.cwd())
    return importlib.import_module(name)


def add_import_folder(folder: Path) -> None:
    """After the installed packages, and before the folders of earlier runs, which may hold namesakes."""
    entry = str(folder)
    if entry in sys.path:
        if entry not in _ADDED_FOLDERS:
            return
        sys.path.remove(entry)
    place = next((index for index, each in enumerate(sys.path) if each in _ADDED_FOLDERS), len(sys.path))
    sys.path.insert(place, entry)
    _ADDED_FOLDERS.add(entry)


def prefer_current_folder() -> None:
    """For a new run, whose module names mean the current folder and not that of an earlier run."""
    if _ADDED_FOLDERS.intersection(sys.path):
        add_import_folder(Path.cwd())


def _import_file(path: Path) -> Any:
    return import_source(path, located(path).read_bytes())


def import_source(path: Path, source: bytes) -> Any:
    """The module that `source` makes as the file `path`."""
    name = FILE_MODULE_PREFIX + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    SOURCES[name] = (path, source)
    path = located(path)  # after the name, which a Ray node must share with the machine that sent the file
    if name not in sys.modules:
        add_import_folder(path.parent)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # Compiled here, since cached bytecode can miss an edit made within the same second.
            exec(compile(source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def reference_to(target: Any) -> str:
    """Text from which `load_object` finds `target` again, or `<its name>` if there is none."""
    if isinstance(target, str):
        return target
    name = getattr(target, "__qualname__", type(target).__name__)
    module = sys.modules.get(getattr(target, "__module__", ""))
    file = getattr(module, "__file__", None)
    if (
        module is None
        or file is None
        or getattr(module, name, None) is not target
        or not Path(file).is_file()
    ):
        return f"<{name}>"
    if module.__name__ == "__main__" and not _MAIN_GUARD.search(Path(file).read_text(errors="replace")):
        return f"<{name}>"  # importing that script would start its run again
    installed = module.__package__ or file.startswith(sysconfig.get_path("purelib"))
    return f"{module.__name__ if installed else original_of(Path(file).resolve())}:{name}"


def is_placeholder(target: Any) -> bool:
    return isinstance(target, str) and target.startswith("<")


def is_command_line() -> bool:
    """Whether the `erl` command started this process, so that no script can have changed a module."""
    program = Path(sys.argv[0] if sys.argv else "")
    return program.stem in ("erl", "run_erl") or program.parts[-2:] == ("erl", "__main__.py")


def is_installed(place: Path) -> bool:
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(place.parts)
    return in_packages or place.is_relative_to(sysconfig.get_path("stdlib"))


def is_foreign(reference: str, is_runs_own: bool = False) -> bool:
    """Whether it names an installed file that the run has no copy of, the standard library, or a script."""
    if file := file_of(reference):
        return is_installed(file.resolve()) and not is_runs_own
    source = reference.rpartition(":")[0]
    return source.partition(".")[0] in sys.stdlib_module_names or "__main__" in source


def is_standard_library(reference: str) -> bool:
    if file := file_of(reference):
        place = file.resolve()
        return place.is_relative_to(sysconfig.get_path("stdlib")) and "site-packages" not in place.parts
    return reference.rpartition(":")[0].partition(".")[0] in sys.stdlib_module_names


def own_modules(besides: Iterable[str]) -> dict[str, Path]:
    """The imported modules that are the user's own, with their files."""
    names = [name for name in sys.modules.keys() - set(besides) if name.partition(".")[0] not in ENGINE]
    files = {
        name: Path(file)
        for name in names
        if isinstance(file := vars(sys.modules[name] or sys).get("__file__"), str)
    }
    return {
        name: file
        for name, file in files.items()
        if file.suffix == ".py" and file.is_absolute() and not is_installed(file)
    }


def forget_file(path: Path) -> None:
    """The next import of this file starts afresh."""
    for name in [name for name, (file, _) in list(SOURCES.items()) if file == path.resolve()]:
        sys.modules.pop(name, None)


@contextlib.contextmanager
def naming_imports(references: Iterable[Any]) -> Iterator[None]:
    """Log the files that stored settings make this process run: first the named ones, then any others."""
    named = {file for each in references if isinstance(each, str) and (file := file_of(each))}
    if named:
        _log.info("Importing %s.", ", ".join(sorted(map(str, named))))
    before = set(sys.modules)
    yield
    known = {located(file.resolve()) for file in named}
    if others := {_package_or(file, name) for name, file in own_modules(before).items() if file not in known}:
        _log.info("Imported %s.", ", ".join(sorted(map(str, others))))


def _package_or(file: Path, module: str) -> Path:
    """The outermost package's folder stands for all of its files, which may be hundreds."""
    folders = getattr(sys.modules.get(module.partition(".")[0]), "__path__", ())
    return next((Path(each) for each in folders if file.is_relative_to(each)), file)


def chdir_back() -> contextlib.AbstractContextManager[None]:
    """Undo, at the end, any change of folder that the user's code makes."""
    return contextlib.chdir(Path.cwd())

"""Finding the code that a stored run or policy names, and running it only if it is the user's or is trusted.

A file is the user's if they trained with it, or if it is theirs and lies outside the run at the absolute path
that was recorded. A run's copies in code/ count only where this user's own training put them.
"""

import contextlib
import hashlib
import importlib.machinery
import importlib.util
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from erl.errors import InputError
from erl.masking import is_same_but_for_secrets
from erl.plugins.user_code import SOURCES, add_import_folder, file_of, located, with_file

START_FOLDER_FILE = "started-in.txt"
_MODULE_REFERENCE = re.compile(r"([A-Za-z_][\w.]*):[\w./-]+")


class Untrusted(InputError):
    def __init__(self, file: Path) -> None:
        self.cause = f"This would run {file}, which is not known to be your own code."
        super().__init__(f"{self.cause} Read it, and if you trust it, add --trust (in Python, trust=True).")


def remember(file: Path) -> None:
    """Record that the user made or named this file, as it is now. Without the record, they are asked."""
    with contextlib.suppress(OSError, RuntimeError):
        record = _record_of(file)
        record.parent.mkdir(0o700, parents=True, exist_ok=True)
        record.touch()


def is_remembered(file: Path) -> bool:
    try:
        return _record_of(file).exists()
    except (OSError, RuntimeError):
        return False


def _record_of(file: Path) -> Path:
    """It goes by the folder's inode, so it holds after a move, but not for a copy that comes back."""
    identity = f"{file.parent.stat().st_ino}/{file.name}/".encode(errors="replace") + file.read_bytes()
    return state_folder() / "own-files" / hashlib.sha256(identity).hexdigest()


def state_folder() -> Path:
    """Where the engine keeps what it knows of this user and this machine."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "erl-engine")


def copy_places(run: Path, file: Path) -> tuple[Path, Path]:
    """Where a run keeps its copy of a code file, and where if another file has the same name."""
    name = PureWindowsPath(file).name  # the run may come from another system
    return run / "code" / name, run / "code" / f"{zlib.crc32(bytes(file)):08x}" / name


def strings_in(value: Any) -> Iterator[str]:
    """The texts and paths in keywords, at any depth."""
    if type(value) in (dict, list, tuple, set):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)
    elif isinstance(value, str | Path):
        yield str(value)


def module_file(module: str, root: Path) -> Path:
    place = root.joinpath(*module.split("."))
    return place / "__init__.py" if place.is_dir() else place.with_suffix(".py")


@dataclass(frozen=True)
class StoredCode:
    """`run` holds the stored file. `named` are the references that the user has just given."""

    run: Path | None = None
    is_trusted: bool = False
    named: tuple[str, ...] = ()

    @classmethod
    def beside(cls, stored: Path, trust: bool = False) -> "StoredCode":
        """For a run folder, or a file in one or on its own."""
        folder = (stored if stored.is_dir() else stored.parent).resolve()
        return cls(folder.parent if folder.name == "policies" and not stored.is_dir() else folder, trust)

    @property
    def is_own_run(self) -> bool:
        """Whether this user's training wrote the run's settings."""
        return self.run is not None and is_remembered(self.run / "config.toml")

    def copy_of(self, file: Path) -> Path | None:
        places = copy_places(self.run, file)[::-1] if self.run else ()
        return next((copy for copy in places if copy.is_file()), None)

    def has_copy(self, reference: str) -> bool:
        file = file_of(reference)
        return file is not None and self.copy_of(file) is not None

    def find(self, reference: str, as_it_was: bool = False) -> str:
        """A reference that may be imported. The original comes first, so that a fixed file runs.

        With `as_it_was`, the run's copy stands in for an original that has been edited.
        """
        if reference in self.named:
            return reference
        if file := file_of(reference):
            return with_file(reference, self._find_file(file, as_it_was))
        if module := _MODULE_REFERENCE.fullmatch(reference):
            self._find_module(module[1])
        return reference

    def check_keywords(self, keywords: Any) -> None:
        """An environment may import what a keyword names."""
        for text in strings_in(keywords):
            if text in self.named or not text.isprintable():
                continue
            if (file := file_of(text)) is None:
                self.find(text)
            elif os.path.isfile(place := self.working_folder(keywords) / file):
                self._require_own(
                    place, file.is_absolute() or self.working_folder(keywords) == self.start_folder
                )

    @cached_property
    def start_folder(self) -> Path | None:
        """The folder that the run was started from, if that is still there and is the user's."""
        if self.run is None or not (note := self.run / START_FOLDER_FILE).is_file():
            return None
        folder = Path(os.fsdecode(note.read_bytes()))
        is_own = self.is_trusted or is_remembered(note) or self._is_own_place(folder)
        return located(folder) if is_own and os.path.isdir(located(folder)) else None

    def working_folder(self, keywords: Any) -> Path:
        """Where relative paths mean what they meant: the start folder, unless the files have moved here."""
        if (start := self.start_folder) is None:
            return Path.cwd()
        paths = [text for text in strings_in(keywords) if Path(text).suffix or Path(text).parent != Path()]
        have_moved = any(os.path.exists(each) and not os.path.exists(start / each) for each in paths)
        return Path.cwd() if have_moved else start

    def _find_file(self, recorded: Path, as_it_was: bool) -> Path:
        name, copy = PureWindowsPath(recorded).name, self.copy_of(recorded)
        original = located(file := (self.start_folder or Path.cwd()) / recorded)
        if not original.is_file():
            namesakes = (each for each in map(file_of, self.named) if each and each.name == name)
            if namesake := next(namesakes, None):
                return namesake
        if copy and (
            not original.is_file()
            or (as_it_was and not is_same_but_for_secrets(copy.read_bytes(), original.read_bytes()))
        ):
            if not (self.is_trusted or (is_remembered(copy) and self._still_has(recorded, copy))):
                raise Untrusted(copy)
            return copy
        if original.is_file():
            self._require_own(file, is_recorded=recorded.is_absolute() or self.start_folder is not None)
        return file

    def _still_has(self, recorded: Path, copy: Path) -> bool:
        """Whether the original is in use, in place, or moved with the run. Deleted code needs trust."""
        source, parts = copy.read_bytes(), PureWindowsPath(recorded).parts[1:]
        moved = (
            folder.joinpath(*parts[start:]) for folder in copy.parents[2:] for start in range(len(parts))
        )
        is_imported = any(is_same_but_for_secrets(source, each) for _, each in SOURCES.values())
        return is_imported or any(os.path.isfile(each) for each in (located(recorded), *moved))

    def _find_module(self, module: str) -> None:
        """Installed packages are the user's. A module in the current folder may have come with the run."""
        if start := self.start_folder:
            add_import_folder(start)
        top, here = module.partition(".")[0], Path.cwd()
        if module in sys.modules or any(each.startswith(f"{module}:") for each in self.named):
            return
        try:
            spec = importlib.util.find_spec(top) or importlib.machinery.PathFinder.find_spec(top, [str(here)])
        except ValueError:  # a module without a spec, which a script has made
            return
        for place in (spec.submodule_search_locations or [spec.origin or ""]) if spec else []:
            root = Path(place).resolve().parent
            if os.path.exists(place) and (root in (here, start) or self._is_in_run(root)):
                self._require_own(module_file(module, root), is_recorded=root == start)

    def _require_own(self, file: Path, is_recorded: bool) -> None:
        """`is_recorded` says that the run names this very place, whatever the current folder is."""
        copy = self.copy_of(file)
        is_named = any(file_of(each) == file for each in self.named)
        is_imported = any(file == path for path, _ in SOURCES.values())
        if self.is_trusted or is_named or is_imported or is_remembered(file):
            return
        if not is_recorded or not (self._is_own_place(file) or (copy and is_remembered(copy))):
            raise Untrusted(file)

    def _is_own_place(self, path: Path) -> bool:
        # A run records resolved paths. A link, such as /proc/self/cwd, could lead into a received folder.
        if (
            not path.is_absolute()
            or not os.path.exists(located(path))
            or located(path).resolve() != located(path)
        ):
            return False
        owners = (0, os.getuid()) if hasattr(os, "getuid") else (0,)
        return located(path).stat().st_uid in owners and not self._is_in_run(path)

    def _is_in_run(self, path: Path) -> bool:
        is_run = self.run is not None and (self.run / "config.toml").is_file()
        return is_run and path.is_relative_to(str(self.run))


NO_RUN = StoredCode()

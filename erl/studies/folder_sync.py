"""Copying a run folder between machines, file by file, so that the copy can be resumed at every moment."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from erl import storage
from erl.runs.folder import CONFIG_FILE

_LOCK = ".lock"


@dataclass(frozen=True)
class File:
    name: str
    data: bytes

    def apply(self, folder: Path) -> None:
        (folder / self.name).parent.mkdir(parents=True, exist_ok=True)
        storage.write_atomically(folder / self.name, self.data)


@dataclass(frozen=True)
class Listing:
    """All that the folder now holds."""

    names: frozenset[str]

    def apply(self, folder: Path) -> None:
        for name in _stamps(folder).keys() - self.names:
            (folder / name).unlink()


class Changes:
    """What has happened to a folder since it was last asked. `known` says that the other side has it now."""

    def __init__(self, folder: Path, known: bool) -> None:
        self._folder, self._sent = folder, _stamps(folder) if known else {}

    def has_checkpoint(self) -> bool:
        return any(_is_checkpoint(name) for name in _stamps(self._folder).keys() - self._sent.keys())

    def take(self) -> Iterator[File | Listing]:
        before, self._sent = self._sent, _stamps(self._folder)
        for name in sorted(self._sent, key=_copy_order):
            if before.get(name) != self._sent[name]:
                yield File(name, (self._folder / name).read_bytes())
        yield Listing(frozenset(self._sent))


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    files = {path: path.stat() for path in folder.rglob("*") if path.is_file() and path.name != _LOCK}
    return {
        path.relative_to(folder).as_posix(): (stat.st_mtime_ns, stat.st_size) for path, stat in files.items()
    }


def _is_checkpoint(name: str) -> bool:
    return name.startswith("checkpoints/generation-")


def _copy_order(name: str) -> int:
    """A file that marks others as complete comes after them: the config, then progress, then checkpoints."""
    if name.startswith(("code/", "initial-policy", "versions")):
        return 0
    return {CONFIG_FILE: 1, "progress.csv": 3}.get(name, 4 if _is_checkpoint(name) else 2)

"""The archive of a map-elites run, as a file in its folder."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from erl import storage
from erl.errors import InputError
from erl.plugins.trust import NO_RUN, StoredCode
from erl.plugins.user_code import located
from erl.policies.policy import Policy, policy_from_tree, policy_tree
from populations.archive import Archive
from populations.breeding import Breeder

ARCHIVE_FILE = "archive.safetensors"
_SECONDS_BETWEEN_WRITES, _TRAINING_PER_WRITE = 5, 50


class SavedArchive:
    """A row per filled cell, best first. `shape`, `low` and `high` describe the grid.

    `fitness` is the score with which a genome won its cell, so on a noisy task it includes luck.
    """

    def __init__(self, tree: dict[str, Any], network: Any = None, code: StoredCode = NO_RUN) -> None:
        self._network, self._code = network, code
        self._grid, self._blank = Archive.restored(tree["archive"]), tree["policy"]
        order = np.argsort(-self._grid.rows["fitness"], kind="stable")
        self._rows = rows = {name: array[order] for name, array in self._grid.rows.items()}
        self.shape, self.low, self.high = self._grid.shape, self._grid.low, self._grid.high
        self.fitness, self.behaviour, self.genomes = rows["fitness"], rows["behaviour"], rows["genomes"]
        self.cells = np.column_stack(np.unravel_index(rows["cell"], self.shape))

    def nearest(self, behaviour: Any) -> tuple[int, ...]:
        """The filled cell whose behaviour is nearest to this."""
        if np.size(behaviour) != len(self.shape):
            raise InputError(f"Behaviour has {len(self.shape)} entries in this archive, not {behaviour!r}.")
        gaps = (self.behaviour - np.ravel(behaviour)) / (self.high - self.low)
        return tuple(self.cells[(gaps**2).sum(axis=1).argmin()].tolist())

    def policy(self, cell: Any) -> Policy:
        """`cell` is its indices from 0, as in (3, 5) or "3,5"."""
        if self._blank is None:
            raise InputError("This archive holds plain vectors. Read them from load_archive(...).genomes.")
        row = self._row(cell)
        info = {"origin": f"cell {_text(self.cells[row])}", "fitness": float(self.fitness[row])}
        info["behaviour"] = self.behaviour[row].tolist()
        return policy_from_tree(
            self._blank
            | {
                "weights": self.genomes[row].copy(),
                "scaling": {name: self._rows[name][row] for name in ("shift", "scale", "limit")},
                "info": self._blank["info"] | info,
            },
            self._network,
            self._code,
        )

    def _row(self, cell: Any) -> int:
        words = re.split(r"[,\s]+", cell.strip("()[] ")) if isinstance(cell, str) else np.ravel(cell).tolist()
        indices = [int(word) if str(word).isdecimal() else -1 for word in words]
        if len(indices) != len(self.shape) or not all(
            0 <= i < n for i, n in zip(indices, self.shape, strict=True)
        ):
            raise InputError(
                f"There is no cell {cell!r} in a grid of {' x '.join(map(str, self.shape))}. Count from 0; "
                f"the best cell is {_text(self.cells[0])}."
            )
        gaps = np.abs(self.cells - indices).sum(axis=1)
        if gaps.min():
            raise InputError(
                f"The cell {_text(indices)} is empty. The nearest filled one is "
                f"{_text(self.cells[gaps.argmin()])}."
            )
        return int(gaps.argmin())


def _text(cell: Any) -> str:
    return ",".join(map(str, cell))


def load_archive(path: str | Path, network: Any = None, *, trust: bool = False) -> SavedArchive:
    """The archive of a run folder, or the one in a file. The options are those of `load_policy`."""
    place = located(Path(path).expanduser())
    file = place / ARCHIVE_FILE if place.is_dir() else place
    if not file.is_file():
        raise InputError(
            f"There is no archive at {path}. Give the folder of a run with --evolution map-elites."
        )
    return SavedArchive(storage.load(file, "archive"), network, StoredCode.beside(file, trust))


class ArchiveWriter:
    """`blank` gives a policy with all that a cell's has besides its weights and scaling."""

    def __init__(self, breeder: Breeder | None, blank: Callable[[], Policy] | None = None) -> None:
        self._breeder, self._blank = breeder, blank
        self._due = time.monotonic() + _SECONDS_BETWEEN_WRITES

    def save(self, folder: Path, is_last: bool) -> None:
        """An archive is large, so until the last save it is written only now and then."""
        archive, start = getattr(self._breeder, "archive", None), time.monotonic()
        if archive is None or not (is_last or start >= self._due):
            return
        tree = {"archive": archive.state(), "policy": self._blank and policy_tree(self._blank())}
        storage.save(folder / ARCHIVE_FILE, "archive", tree)
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN_WRITES, _TRAINING_PER_WRITE * (now - start))

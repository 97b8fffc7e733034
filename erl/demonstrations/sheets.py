"""Named columns of numbers, a row for each step: from a CSV file, an .npz file or a Minari data set."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from erl.errors import InputError, require_extra, suggestion
from erl.input_files import read_arrays, require_size
from erl.plugins.user_code import located
from erl.tables import Table
from erl.tables.cells import are_booleans


class Sheet(Protocol):
    source: str
    rows: int

    @property
    def names(self) -> list[str]: ...

    def values(self, name: str) -> np.ndarray:
        """Numbers `[rows, width]`."""

    def labels(self, name: str) -> np.ndarray:
        """Anything that can be compared, `[rows]`."""

    def place(self, name: str, row: int, entry: int) -> str:
        """How the user finds that value in the file."""


class CsvSheet:
    def __init__(self, table: Table) -> None:
        self._table, self.source, self.names, self.rows = table, table.source, list(table.cells), len(table)

    def values(self, name: str) -> np.ndarray:
        # As a target, its errors give the remedy as an option of a SPEC, and do not offer to ignore it.
        table = replace(self._table, is_for_training=True, target=name)
        cells = table.column(name)
        if not cells.are_numbers and are_booleans(cells.texts):
            return np.array([text.lower() == "true" for text in cells.texts])[cells.indices, None]
        return table.numbers(name)[:, None]

    def labels(self, name: str) -> np.ndarray:
        cells = self._table.column(name)
        return np.asarray((cells.values if cells.are_numbers else np.array(cells.texts))[cells.indices])

    def place(self, name: str, row: int, entry: int) -> str:
        return f"row {self._table.cells.index[row]} of the column {name!r}"


@dataclass
class ArraySheet:
    """With `episode_steps`, the arrays have an axis of episodes, each of that many steps, before the rows."""

    arrays: dict[str, np.ndarray]
    source: str
    rows: int
    episode_steps: int = 0

    @property
    def names(self) -> list[str]:
        return list(self.arrays)

    def labels(self, name: str) -> np.ndarray:
        return self._rows_of(name)[:, 0]

    def values(self, name: str) -> np.ndarray:
        if (values := self._rows_of(name)).dtype.kind not in "biuf":
            raise InputError(f"In {self.source}, {name!r} holds {values.dtype}. Save it as numbers.")
        return values

    def _rows_of(self, name: str) -> np.ndarray:
        array, steps = self.arrays[name], self.episode_steps
        wanted = (self.rows // steps, steps) if steps else (self.rows,)
        if array.shape[: len(wanted)] != wanted or not array.size:
            raise InputError(
                f"In {self.source}, {name!r} has the shape {array.shape}, and the actions' begins with "
                f"{wanted}. Give every array a row for each step. The observations that follow the steps go "
                "in next_observations."
            )
        return array.reshape(self.rows, -1)

    def place(self, name: str, row: int, entry: int) -> str:
        steps = self.episode_steps
        where = f"row {row % steps} of episode {row // steps}" if steps else f"row {row}"
        return f"{where}, column {entry} of the array {name!r} (counting from 0)"


def array_sheet(arrays: dict[str, np.ndarray], source: str, actions: str, action_size: int) -> ArraySheet:
    """The shape of the array called `actions` tells whether the first axis is of steps or of episodes."""
    shape = arrays[actions].shape
    # One row of `action_size` numbers is a step. Rows of several such steps are episodes.
    others = [each.shape for name, each in arrays.items() if name != actions and each.ndim > 1]
    has_episodes = (
        len(shape) > 1
        and math.prod(shape[1:]) != action_size == math.prod(shape[2:])
        and all(each.ndim != 1 or len(each) != shape[0] for each in arrays.values())
        and any(each[:2] in (shape[:2], (shape[0], shape[1] + 1)) for each in others)
    )
    if has_episodes:
        return ArraySheet(arrays, source, shape[0] * shape[1], shape[1])
    return ArraySheet(arrays, source, shape[0] if shape else 0)


def file_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, or those of a Minari data set's folder in the same layout."""
    return (
        _minari_arrays(path)
        if located(path).is_dir()
        else read_arrays(path, "arrays with a row for each step")
    )


def _minari_arrays(folder: Path) -> dict[str, np.ndarray]:
    require_extra("minari", "A Minari data set", "minari", "h5py")
    from minari import MinariDataset

    pieces: dict[str, list[np.ndarray]] = {}
    size = 0
    try:
        for number, episode in enumerate(MinariDataset(located(folder) / "data").iterate_episodes()):
            arrays = {
                "episode": np.full(len(episode), number),
                "actions": episode.actions,
                "rewards": episode.rewards,
                "terminated": episode.terminations,
            }
            for name, part in _named_parts("observations", episode.observations):
                arrays |= {name: part[:-1], f"next_{name}": part[1:]}
            for name, values in arrays.items():
                pieces.setdefault(name, []).append(np.asarray(values))
                size += pieces[name][-1].nbytes
            require_size(folder, size)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, ImportError) as error:
        raise InputError(f"Minari cannot read {folder}: {error}. Check that data set.") from error
    return {name: np.concatenate(values) for name, values in pieces.items()}


def _named_parts(name: str, values: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(values, dict | tuple):
        for key, part in values.items() if isinstance(values, dict) else enumerate(values):
            yield from _named_parts(f"{name}.{key}", part)
    else:
        yield name, np.asarray(values)


def words_of(name: object) -> list[str]:
    """The same for obs_0, Obs0, obs[0] and obs.0."""
    return re.findall(r"[^\W\d_]+|\d+", str(name).casefold())


def spelt_as_in(names: list[str], name: str, source: str) -> str:
    """The name as the file has it, which may be in another letter case."""
    if name in names:
        return name
    if len(found := [each for each in names if each.casefold() == name.casefold()]) == 1:
        return found[0]
    if "," in name:
        joined = name.replace(",", "+")
        raise InputError(f"{source} has no column {name!r}. Join several columns with +, as in {joined}.")
    raise InputError(
        f"{source} has no column {name!r}.{suggestion(name, names) or f' It has: {listed(names)}.'}"
    )


def listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + ", ..." * (len(names) > 12) or "none"

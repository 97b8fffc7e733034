"""A run's data: encoded, and split into the parts for training, choosing and testing."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from erl.data.cells import FEW_VALUES
from erl.data.coding import Coder, pictures_in
from erl.data.columns import (
    Column,
    Kind,
    Values,
    described,
    described_for_drawing,
    kind_of,
    values_of,
    without_spelling,
)
from erl.data.gaussians import LAYOUTS, gaussians
from erl.data.identifiers import described_identifier, identifiers_in
from erl.data.limits import FEWEST_ROWS, MOST_CLASSES, require_room
from erl.data.options import EVERY_COLUMN, DataOptions, GanOptions
from erl.data.pictures import ARRAY_SUFFIXES, checked_pictures, read_arrays
from erl.data.splitting import Rows, Split, split
from erl.data.tables import Table, read_table
from erl.errors import InputError, suggestion
from erl.seeds import Seeds


class Part(NamedTuple):
    """`targets` has class numbers or standardised values, or nothing."""

    rows: np.ndarray
    targets: np.ndarray


@dataclass(frozen=True)
class Dataset:
    """`options` are those that it was loaded with, with the names spelt as the file has them.

    `settled` has a value for those that were auto. `tied` counts the rows that followed another row.
    """

    coder: Coder
    target: Column | None
    training: Part
    validation: Part
    test: Part
    options: DataOptions
    settled: dict[str, Any]
    tied: int

    def digest(self) -> str:
        """The same for files that hold the same samples, however they are written."""
        description = {key: each for key, each in self.coder.description.items() if key != "identifiers"}
        if self.coder.columns:
            description["columns"] = [without_spelling(each, self.options) for each in self.coder.columns]
        target = self.target and without_spelling(self.target, self.options)
        digest = hashlib.sha256(json.dumps([description, target]).encode())
        for array in (*self.training, *self.validation, *self.test):
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]


def read_samples(
    path: Path, options: DataOptions, unused: int | None = None
) -> tuple[Table | np.ndarray, Table]:
    """The samples, and a table in which to look for the target. `unused` is as for `read_table`."""
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        table = read_table(path, options.dialect, unused)
        return table, table
    arrays, target = read_arrays(path), getattr(options, "target", None)
    used = {name: each for name, each in arrays.items() if name not in options.ignore}
    stacks = [name for name, each in used.items() if each.ndim > 2] or list(used.keys() - {target})
    if len(stacks) != 1:
        raise InputError(
            f"{path} must hold one array of pictures, and has: {', '.join(used)}. Name the others with "
            "ignore=."
        )
    pictures = checked_pictures(arrays[stacks[0]], path)
    if target in arrays and arrays[target].shape not in ((len(pictures),), (len(pictures), 1)):
        raise InputError(
            f"In {path}, {target} has the shape {arrays[target].shape}. Give one value for each of the "
            f"{len(pictures):,} pictures."
        )
    labels = {
        name: (each.astype(str) if each.dtype.kind in "SUb" else each.astype(each.dtype.name)).ravel()
        for name, each in arrays.items()
        if each.size == len(pictures)
    }
    return pictures, Table(pd.DataFrame(labels, range(len(pictures))), str(path))


def load_dataset(options: DataOptions, seed: int, spellings: Sequence[str] = ()) -> Dataset:
    """Scales come from the training part alone. Columns that are named in `spellings` are spelt so."""
    samples, table = _opened(options)
    table = replace(table.renamed(list(spellings)), has_options=True)
    options = _as_the_header_has_them(options, table, isinstance(samples, Table))
    target = _target(table, options)
    pictures, names, identifiers = _features(samples, table, target, options)

    if pictures is None:
        features = [values_of(table, name, kind_of(table, name, options), options) for name in names]
        require_room(len(table.cells), sum(len(each.choices) or 1 for each in features))
    else:
        require_room(len(pictures), pictures[0].size)
        features = [Values("", "number", pixel) for pixel in pictures.reshape(len(pictures), -1).T]
    found = _split(table, features, target, identifiers, options, Seeds(seed).rng("split"))
    training = found.parts[0]

    if pictures is not None:
        description = Coder.of_pictures(pictures[training], names).description
    elif isinstance(options, GanOptions):
        description = {
            "columns": [described_for_drawing(table, each, training, options) for each in features]
        }
    else:
        description = {"columns": [described(table, each, training) for each in features]}
    if identifiers:
        description["identifiers"] = [described_identifier(table, name) for name in identifiers]
    coder = Coder(description)
    rows = coder.encode(table if pictures is None else pictures)
    column, targets = _encoded_target(table, target, training)
    settled: dict[str, Any] = {"shuffle": found.shuffle, "order": found.order}
    settled["separator"] = table.dialect.separator if isinstance(samples, Table) else options.separator
    first, second, third = (Part(rows[part], targets[part]) for part in found.parts)
    return Dataset(coder, column, first, second, third, options, settled, found.tied)


def _opened(options: DataOptions) -> tuple[Table | np.ndarray, Table]:
    if isinstance(options, GanOptions) and options.data in LAYOUTS:
        table = gaussians(options.data, options.modes)
        return table, table
    unused = len({*options.ignore, *options.group}) + hasattr(options, "target")
    samples, table = read_samples(Path(options.data).expanduser(), options, unused)
    if (count := len(table.cells)) < FEWEST_ROWS:
        raise InputError(
            f"{table.source} has {count} samples, too few to split in three. Give {FEWEST_ROWS} or more."
        )
    return samples, table


def _as_the_header_has_them(options: DataOptions, table: Table, is_table: bool) -> DataOptions:
    def spelt(name: str) -> str:
        if is_table and not table.has(name) and name != EVERY_COLUMN:
            hint = suggestion(name, table.cells) or " Join several names with +."
            raise InputError(f"{table.source} has no column {name!r}.{hint}")
        return table.name_of(name) if table.has(name) else name

    lists = ("ignore", "categories", "numbers")
    changes: dict[str, Any] = {key: tuple(map(spelt, getattr(options, key))) for key in lists}
    changes["group"] = tuple(map(table.name_of, options.group))
    changes |= {
        key: table.name_of(name) for key in ("target", "order") if (name := getattr(options, key, ""))
    }
    return options.model_copy(update=changes)


def _target(table: Table, options: Any) -> Values | None:
    if isinstance(options, GanOptions):
        return None
    kind = kind_of(table, options.target, options)
    if options.task == "regression":
        kind = "date" if kind == "date" else "number"
    elif options.task == "classification" or (
        table.column(options.target).are_codes and not options.is_number(options.target)
    ):
        kind = "category"
    elif kind == "number":
        kind = _kind_of_numbers(options.target, np.unique(table.numbers(options.target)))
    return values_of(table, options.target, kind, options, MOST_CLASSES)


def _kind_of_numbers(name: str, distinct: np.ndarray) -> Kind:
    if (distinct % 1).any():
        return "number"
    if len(distinct) > FEW_VALUES and distinct[0] in (0, 1) and (np.diff(distinct) == 1).all():
        raise InputError(
            f"The target {name!r} has every whole number from {distinct[0]:.0f} to {distinct[-1]:.0f}, which "
            "may be classes or amounts. Add task=classification or task=regression."
        )
    return "category" if len(distinct) <= FEW_VALUES else "number"


def _encoded_target(
    table: Table, target: Values | None, training: np.ndarray
) -> tuple[Column | None, np.ndarray]:
    if target is None:
        return None, np.zeros(len(table.cells), np.float32)
    if not np.ptp(target.numbers[training]):
        raise InputError(f"{target.name!r} has one value in all the training rows. Name another target.")
    column = described(table, target, training)
    if target.kind == "category":
        return column, target.numbers
    return column, ((target.numbers - column["shift"]) / column["scale"]).astype(np.float32)


def _features(
    samples: Table | np.ndarray, table: Table, target: Values | None, options: DataOptions
) -> tuple[np.ndarray | None, list[str], list[str]]:
    """Any pictures, the columns to learn from, and the columns that name rows."""
    if not isinstance(samples, Table):
        return samples, [], []
    left_out = {*options.ignore, *options.group, target and target.name}
    names = [name for name in table.cells if name not in left_out]
    require_room(len(table.cells), len(names))
    are_all_pixels = options.shape and len(names) <= np.prod(options.shape)
    identifiers = [] if are_all_pixels else identifiers_in(table, names, target, options)
    if not (names := [name for name in names if name not in identifiers]):
        reason = f", since {identifiers[0]!r} only names its rows" if identifiers else ""
        raise InputError(f"{table.source} has no column left to learn from{reason}. Give more columns.")
    return pictures_in(table, names, options.shape) if options.shape else None, names, identifiers


def _split(
    table: Table,
    features: list[Values],
    target: Values | None,
    identifiers: list[str],
    options: DataOptions,
    rng: np.random.Generator,
) -> Split:
    def readable(names: Sequence[str]) -> list[Values]:
        found = []
        for name in filter(table.has, names):
            with suppress(InputError):  # a column that is left out need not be sound
                found.append(values_of(table, name, kind_of(table, name, options), options))
        return found

    def without_blanks(name: str) -> np.ndarray:
        """Rows whose identifier is missing have nothing in common."""
        cells = table.unchecked(name)
        is_blank = np.array([not text for text in cells.texts])[cells.places]
        return np.asarray(pd.factorize(np.where(is_blank, -1 - np.arange(len(is_blank)), cells.places))[0])

    numbered = [
        Values(name, "number", table.numbers(name))
        for name in identifiers
        if table.unchecked(name).are_numbers
    ]
    groupings = [
        without_blanks(name) for name in (*options.group, *identifiers * (options.repeats != "apart"))
    ]
    unused = readable([*options.ignore, *[options.order] * (not features[0].name and bool(options.order))])
    return split(Rows(table.source, features, target, unused, numbered, groupings), options, rng)

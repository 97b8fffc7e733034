"""A run's data: read from its file, split into a training, a validation and a test part, and encoded."""

import hashlib
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from erl.data.coding import Coder, pictures_in
from erl.data.columns import (
    Column,
    Description,
    Kind,
    describe,
    describe_for_sampling,
    kind_of,
    read_column,
    without_formatting,
)
from erl.data.gaussians import LAYOUTS, gaussians
from erl.data.limits import FEWEST_ROWS, MOST_CLASSES, require_room
from erl.data.options import EVERY_COLUMN, DataOptions, GanOptions, SupervisedOptions
from erl.data.splitting.duplicates import ungrouped
from erl.data.splitting.identifiers import describe_identifier, find_identifiers
from erl.data.splitting.split import Rows, Split, split_rows
from erl.errors import InputError, suggestion
from erl.input_files import ARRAY_SUFFIXES, checked_pictures, read_arrays
from erl.seeds import Seeds
from erl.tables import Table, read_table
from erl.tables.cells import FEW_VALUES


class Part(NamedTuple):
    """Encoded rows. `targets` has class indices or standardised values, or zeros if there is no target."""

    rows: np.ndarray
    targets: np.ndarray


@dataclass(frozen=True)
class Dataset:
    """`options` are those that it was loaded with, with column names spelt as in the file.

    `resolved_options` has the value that was found for each option that may be auto.
    """

    coder: Coder
    target: Description | None
    training: Part
    validation: Part
    test: Part
    options: DataOptions
    resolved_options: dict[str, Any]
    split: Split

    def digest(self) -> str:
        """Equal for files that hold the same samples, however they are written."""
        description = {key: each for key, each in self.coder.description.items() if key != "identifiers"}
        if self.coder.columns:
            description["columns"] = [without_formatting(each, self.options) for each in self.coder.columns]
        target = self.target and without_formatting(self.target, self.options)
        digest = hashlib.sha256(json.dumps([description, target]).encode())
        for array in (*self.training, *self.validation, *self.test):
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]


def load_dataset(options: DataOptions, seed: int, known_names: Sequence[str] = ()) -> Dataset:
    """Scales come from the training part alone.

    `known_names` are the columns of a model, whose order and letter case the file need not have.
    """
    pictures, table = _read_training_data(options)
    if known_names:
        table = table.arranged_like(list(known_names))
    options = _with_header_names(options, table, are_columns=pictures is None)
    table = replace(table, is_for_training=True, target=getattr(options, "target", ""))
    target = _read_target(table, options) if isinstance(options, SupervisedOptions) else None

    names, identifiers = _feature_names(table, target, options) if pictures is None else ([], [])
    if pictures is None and options.shape:
        pictures = pictures_in(table, names, options.shape)
    if pictures is None:
        features = [read_column(table, name, options) for name in names]
        _refuse_totals_row(table, [*features, target] if target else features, options)
        require_room(len(table), sum(len(each.choices) or 1 for each in features))
    else:
        require_room(len(pictures), pictures[0].size)
        features = [Column("", "number", pixel) for pixel in pictures.reshape(len(pictures), -1).T]
    split = split_rows(
        _rows(table, features, target, identifiers, options), options, Seeds(seed).rng("split")
    )

    if pictures is not None:
        description = Coder.for_pictures(pictures[split.training], names).description
    elif isinstance(options, GanOptions):
        description = {
            "columns": [describe_for_sampling(table, each, split.training, options) for each in features]
        }
    else:
        description = {"columns": [describe(table, each, split.training) for each in features]}
    if identifiers:
        description["identifiers"] = [describe_identifier(table, name) for name in identifiers]
    coder = Coder(description)
    rows = coder.encode(table if pictures is None else pictures)
    target_description, targets = _encode_target(table, target, split.training)
    training, validation, test = (Part(rows[part], targets[part]) for part in split[:3])
    resolved = {"shuffle": split.is_shuffled, "order": split.order, "separator": table.dialect.separator}
    return Dataset(coder, target_description, training, validation, test, options, resolved, split)


def read_samples(
    path: Path, options: DataOptions, unused_columns: int | None = None
) -> tuple[np.ndarray | None, Table]:
    """A CSV file gives no pictures.

    For a NumPy file, the table has the arrays with a value for each picture.
    """
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return None, read_table(path, options.dialect, unused_columns)
    arrays, target = read_arrays(path), getattr(options, "target", None)
    used = {name: each for name, each in arrays.items() if name not in options.ignore}
    candidates = [name for name, each in used.items() if each.ndim > 2] or list(used.keys() - {target})
    if len(candidates) != 1:
        raise InputError(
            f"{path} must hold one array of pictures, and has: {', '.join(used)}. Name the others with "
            "ignore=."
        )
    pictures = checked_pictures(arrays[candidates[0]], path)
    if target in arrays and arrays[target].shape not in ((len(pictures),), (len(pictures), 1)):
        raise InputError(
            f"In {path}, {target} has the shape {arrays[target].shape}. Give one value for each of the "
            f"{len(pictures):,} pictures."
        )
    columns = {
        name: each.astype(str if each.dtype.kind in "SUb" else each.dtype.name).ravel()
        for name, each in arrays.items()
        if each.size == len(pictures)
    }
    return pictures, Table(pd.DataFrame(columns, range(len(pictures))), str(path), options.dialect)


def _read_training_data(options: DataOptions) -> tuple[np.ndarray | None, Table]:
    if isinstance(options, GanOptions) and options.data in LAYOUTS:
        return None, gaussians(options.data, options.modes)
    unused_columns = len({*options.ignore, *options.group}) + isinstance(options, SupervisedOptions)
    pictures, table = read_samples(Path(options.data).expanduser(), options, unused_columns)
    if len(table) < FEWEST_ROWS:
        raise InputError(
            f"{table.source} has {len(table)} samples, too few to split in three. Give {FEWEST_ROWS} or more."
        )
    return pictures, table


def _with_header_names(options: DataOptions, table: Table, are_columns: bool) -> DataOptions:
    """The options with each name spelt as in the file. In a NumPy file, a name may be that of any array."""

    def header_name(name: str) -> str:
        if are_columns and not table.has(name) and name != EVERY_COLUMN:
            hint = suggestion(name, table.cells) or " Join several names with +."
            raise InputError(f"{table.source} has no column {name!r}.{hint}")
        return table.header_name(name) if table.has(name) else name

    changes: dict[str, Any] = {"group": tuple(map(table.header_name, options.group))}
    for option in ("ignore", "categories", "numbers"):
        changes[option] = tuple(map(header_name, getattr(options, option)))
    for option in ("target", "order"):
        if name := getattr(options, option, ""):
            changes[option] = table.header_name(name)
    return options.model_copy(update=changes)


def _read_target(table: Table, options: SupervisedOptions) -> Column:
    name = options.target
    kind = kind_of(table, name, options)
    if options.task == "regression":
        kind = "date" if kind == "date" else "number"
    elif options.task == "classification" or (table.column(name).are_codes and not options.is_number(name)):
        kind = "category"
    elif kind == "number":
        kind = _kind_of_numeric_target(name, np.unique(table.numbers(name)))
    return read_column(table, name, options, kind, MOST_CLASSES)


def _kind_of_numeric_target(name: str, distinct: np.ndarray) -> Kind:
    if (distinct % 1).any():
        return "number"
    if len(distinct) > FEW_VALUES and distinct[0] in (0, 1) and (np.diff(distinct) == 1).all():
        raise InputError(
            f"The target {name!r} has every whole number from {distinct[0]:.0f} to {distinct[-1]:.0f}, which "
            "may be classes or amounts. Add task=classification or task=regression."
        )
    return "category" if len(distinct) <= FEW_VALUES else "number"


def _encode_target(
    table: Table, target: Column | None, training: np.ndarray
) -> tuple[Description | None, np.ndarray]:
    if target is None:
        return None, np.zeros(len(table), np.float32)
    if not np.ptp(target.numbers[training]):
        raise InputError(f"{target.name!r} has one value in all the training rows. Name another target.")
    description = describe(table, target, training)
    if target.kind == "category":
        return description, target.numbers
    return description, ((target.numbers - description["shift"]) / description["scale"]).astype(np.float32)


def _feature_names(table: Table, target: Column | None, options: DataOptions) -> tuple[list[str], list[str]]:
    """The columns to learn from, and the identifier columns."""
    left_out = {*options.ignore, *options.group, table.target}
    names = [name for name in table.cells if name not in left_out]
    require_room(len(table), len(names))
    are_all_pixels = options.shape and len(names) <= math.prod(options.shape)
    identifiers = [] if are_all_pixels else find_identifiers(table, names, target, options)
    names = [name for name in names if name not in identifiers]
    if not names:
        reason = f", since {identifiers[0]!r} only names its rows" if identifiers else ""
        raise InputError(f"{table.source} has no column left to learn from{reason}. Give more columns.")
    return names, identifiers


def _refuse_totals_row(table: Table, columns: list[Column], options: DataOptions) -> None:
    """A spreadsheet's row of sums would pass for a sample, and would spoil every scale."""
    for column in (each for each in columns if each.kind == "number" and not options.is_number(each.name)):
        others, last = column.numbers[:-1], column.numbers[-1]
        if last > 3 * np.abs(others).max() and math.isclose(last, others.sum(), rel_tol=1e-4):
            raise InputError(
                f"In {table.source}, row {table.cells.index[-1]} of the column {column.name!r} is the sum of "
                "the rows above it. Remove the row of totals."
            )


def _rows(
    table: Table, features: list[Column], target: Column | None, identifiers: list[str], options: DataOptions
) -> Rows:
    """Gathers all that bears on the split."""
    unlearnt_names = list(options.ignore)
    if options.order and not features[0].name:  # beside pictures, the order is no feature
        unlearnt_names.append(options.order)
    ignored = []
    for name in filter(table.has, unlearnt_names):
        with suppress(InputError):  # a column that is left out may have faulty cells
            ignored.append(read_column(table, name, options))
    numeric = [name for name in identifiers if table.raw_column(name).are_numbers]
    groupings = []
    for name in (*options.group, *(identifiers if options.repeats != "apart" else ())):
        cells = table.raw_column(name)
        is_blank = np.array([not text for text in cells.texts])[cells.indices]
        groupings.append(ungrouped(cells.indices, is_blank))  # rows without a value have nothing in common
    numbered = [Column(name, "number", table.numbers(name)) for name in numeric]
    return Rows(table.source, features, target, ignored, numbered, groupings)

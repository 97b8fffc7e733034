"""Encoding samples as rows of float32, and decoding such rows. A saved model carries its coder as JSON."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from erl.data.columns import Description, describe_range, typed_labels
from erl.data.limits import require_room
from erl.data.splitting.identifiers import new_identifiers
from erl.errors import InputError
from erl.tables import Table
from erl.tables.dates import format_dates
from populations.networks.normaliser import CLIP


class Coder:
    """`description` has `columns` for a table, a `shape` for pictures, or both for pictures in a table.

    Numbers are standardised, and categories are one-hot. All pixels are scaled by one range to lie from 0 to
    1. A column with point masses is a number followed by a category, whose first choice means that the number
    applies, and whose other choices are the point masses.
    """

    def __init__(self, description: dict[str, Any]) -> None:
        self.description = description
        self.columns: list[Description] = description.get("columns", [])
        self.identifiers: list[Description] = description.get("identifiers", [])
        self.shape = tuple(description.get("shape", ()))
        self.names = [each["name"] for each in self.columns]
        stops = np.cumsum([0, *map(_encoded_width, self.columns)]).tolist()
        self.size: int = math.prod(self.shape) if self.shape else stops[-1]
        # Where in a row each column lies, where the one-hot parts lie, and where numbers with point masses
        # lie.
        self.slices = [slice(start, stop) for start, stop in pairwise(stops)]
        self.one_hot_slices: list[slice] = []
        self.gated_numbers: list[int] = []
        for column, part in zip(self.columns, self.slices, strict=True):
            if "choices" in column:
                self.one_hot_slices.append(part)
            elif "point_masses" in column:
                self.one_hot_slices.append(slice(part.start + 1, part.stop))
                self.gated_numbers.append(part.start)

    @classmethod
    def for_pictures(cls, training: np.ndarray, names: list[str] | None = None) -> "Coder":
        """`names` are the columns that hold the pixels, if the pictures came from a table."""
        layout = {"columns": [{"name": name} for name in names]} if names else {"dtype": training.dtype.name}
        return cls(layout | {"shape": list(training.shape[1:])} | describe_range(training))

    def leaves(self) -> list[dict[str, Any]]:
        """A row, described as an environment's observation is, for building a torch module."""
        leaf = {"kind": "box", "path": [], "shape": list(self.shape or [self.size])}
        return [leaf | ({"picture": {"peak": 1.0, "bytes": False}} if self.shape else {})]

    def encode(self, samples: Table | np.ndarray) -> np.ndarray:
        require_room(len(samples), self.size)
        if isinstance(samples, Table) and not self.columns:
            raise InputError(f"This model takes an array of pictures of the shape {self.shape}, not a table.")
        if isinstance(samples, Table) and not self.shape:
            return self._encode_table(samples)
        pictures = pictures_in(samples, self.names, self.shape) if isinstance(samples, Table) else samples
        if pictures.shape[1:] != self.shape:
            raise InputError(f"The pictures have the shape {pictures.shape[1:]}. Give ones of {self.shape}.")
        return self.scaled_pictures(pictures).reshape(-1, self.size)

    def scaled_pictures(self, pixels: np.ndarray) -> np.ndarray:
        """Pictures with values from 0 to 1."""
        low, high = self.description["low"], self.description["high"]
        return (pixels.reshape(-1, *self.shape).astype(np.float32) - low) / np.float32(high - low or 1)

    def _encode_table(self, table: Table) -> np.ndarray:
        rows = np.zeros((len(table), self.size), np.float32)
        for column, part in zip(self.columns, self.slices, strict=True):
            name = column["name"]
            if "choices" in column:
                rows[np.arange(len(rows)), part.start + table.codes(name, column["choices"])] = 1
                continue
            values = (
                table.seconds(name, column["dates"]["format"]) if "dates" in column else table.numbers(name)
            )
            rows[:, part.start] = ((values - column["shift"]) / column["scale"]).clip(-CLIP, CLIP)
            if "point_masses" in column:
                is_at_mass = values[:, None] == column["point_masses"]
                rows[:, part.start + 1 : part.stop] = np.c_[~is_at_mass.any(axis=1), is_at_mass]
        self.apply_gates(rows)
        return rows

    def apply_gates(self, rows: np.ndarray) -> None:
        """Sets each number to 0 in the rows that have one of its point masses instead."""
        for index in self.gated_numbers:
            rows[:, index] *= rows[:, index + 1]

    def decode(self, rows: np.ndarray) -> pd.DataFrame | np.ndarray:
        """Samples in the form of the training data. Identifier columns get new identifiers."""
        values = self.in_data_units(rows)
        if not self.columns:
            return values.astype(self.description["dtype"]).reshape(-1, *self.shape)
        table = self.as_table(values)
        for each in self.identifiers:
            position = min(each["position"], table.shape[1])
            table.insert(position, each["name"], new_identifiers(each, len(rows)))
        return table

    def in_data_units(self, rows: np.ndarray) -> np.ndarray:
        """A number for each column or pixel.

        A category is its index in the choices, and a date is in seconds.
        """
        if self.shape:
            low, high = self.description["low"], self.description["high"]
            return _clipped_and_rounded(rows.astype(float) * (high - low) + low, self.description)
        decoded = np.zeros((len(rows), len(self.columns)))
        for index, (column, part) in enumerate(zip(self.columns, self.slices, strict=True)):
            if "choices" in column:
                decoded[:, index] = rows[:, part].argmax(axis=1)
                continue
            values = rows[:, part.start].astype(float) * column["scale"] + column["shift"]
            values = _clipped_and_rounded(values, column)
            if "point_masses" in column:
                chosen = rows[:, part.start + 1 : part.stop].argmax(axis=1)
                values = np.where(chosen, np.array(column["point_masses"])[chosen - 1], values)
            decoded[:, index] = values
        return decoded

    def as_table(self, decoded: np.ndarray) -> pd.DataFrame:
        """The result of `in_data_units`, with each column's own type and spelling."""
        columns = {}
        for column, values in zip(self.columns, decoded.T, strict=True):
            if "choices" in column:
                columns[column["name"]] = typed_labels(column["choices"])[values.astype(int)]
            elif "dates" in column:
                columns[column["name"]] = format_dates(values, column["dates"])
            else:
                is_whole = (self.description if self.shape else column)["whole"]
                columns[column["name"]] = values.astype(np.int64) if is_whole else values
        return pd.DataFrame(columns)

    def fixed_decimals(self) -> dict[str, int]:
        """The number of decimals of each column in which every cell had the same number."""
        return {each["name"]: each["decimals"] for each in self.columns if each.get("is_padded")}


def pictures_in(table: Table, names: list[str], shape: tuple[int, ...]) -> np.ndarray:
    if len(names) != math.prod(shape):
        raise InputError(
            f"Pictures of the shape {list(shape)} take {math.prod(shape)} columns, and {table.source} has "
            f"{len(names)}. Fix the shape, or name the other columns with ignore=."
        )
    return np.stack([table.numbers(name) for name in names], axis=1).reshape(-1, *shape)


def resolution_of(column: Description) -> float:
    """What all the column's values are multiples of, or 0 if they are continuous."""
    if "dates" in column:
        return float(column["dates"]["step"])
    if column["whole"]:
        return 1.0
    return 10.0 ** -column["decimals"] if "decimals" in column else 0.0


def _clipped_and_rounded(values: np.ndarray, column: Description) -> np.ndarray:
    """Within the range of the training rows, and with no more digits than those had."""
    values, step = values.clip(column["low"], column["high"]), resolution_of(column)
    if step >= 1:
        values = (values / step).round() * step
    elif step:
        values = values.round(round(-math.log10(step)))
    return values + 0.0  # turns -0 into 0


def _encoded_width(column: Description) -> int:
    if "choices" in column:
        return len(column["choices"])
    return 2 + len(column["point_masses"]) if "point_masses" in column else 1

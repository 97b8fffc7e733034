"""Samples as rows of float32 and back. A coder is built from JSON, which is how a saved model carries it."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from erl.data.columns import Column, range_of, typed
from erl.data.dates import spelt
from erl.data.identifiers import new_identifiers
from erl.data.limits import require_room
from erl.data.tables import Table
from erl.errors import InputError
from populations.networks.normaliser import CLIP


def step_of(column: Column) -> float:
    """What its values are multiples of, or 0."""
    if "dates" in column:
        return float(column["dates"]["step"])
    return 1.0 if column["whole"] else 10.0 ** -column["decimals"] if "decimals" in column else 0.0


def _within(values: np.ndarray, column: Column) -> np.ndarray:
    """In the training rows' range, and no finer than they were."""
    values, step = values.clip(column["low"], column["high"]), step_of(column)
    if step:
        values = (values / step).round() * step if step >= 1 else values.round(round(-math.log10(step)))
    return values + 0.0  # which makes -0 into 0


def _width(column: Column) -> int:
    return (
        len(column["choices"])
        if "choices" in column
        else 2 + len(column["spikes"])
        if "spikes" in column
        else 1
    )


class Coder:
    """`description` has `columns` for a table, a `shape` for pictures, or both for pictures in a table.

    Numbers are standardised and categories one-hot. Pixels go from 0 to 1, all by one range. A column
    with `spikes` is a number and then a category: whether it holds that number, or else which spike.
    """

    def __init__(self, description: dict[str, Any]) -> None:
        self.description, self.columns = description, description.get("columns", [])
        self.shape = tuple(description.get("shape", ()))
        stops = np.cumsum([0, *map(_width, self.columns)]).tolist()
        self.slices = [slice(start, stop) for start, stop in pairwise(stops)]
        self.size: int = math.prod(self.shape) if self.shape else stops[-1]
        self.names = [each["name"] for each in self.columns]
        parts = list(zip(self.columns, self.slices, strict=True))
        self.categories = [
            slice(part.start + ("spikes" in each), part.stop)
            for each, part in parts
            if each.keys() & {"choices", "spikes"}
        ]
        # The numbers that are 0 unless the entry after them is 1.
        self.gated = [part.start for each, part in parts if "spikes" in each]
        self.identifiers = description.get("identifiers", [])

    @classmethod
    def of_pictures(cls, training: np.ndarray, names: list[str] | None = None) -> "Coder":
        layout = {"columns": [{"name": name} for name in names]} if names else {"dtype": training.dtype.name}
        return cls(layout | {"shape": list(training.shape[1:])} | range_of(training))

    def leaves(self) -> list[dict[str, Any]]:
        """As an observation's, for a torch module."""
        leaf = {"kind": "box", "path": [], "shape": list(self.shape or [self.size])}
        return [leaf | ({"picture": {"peak": 1.0, "bytes": False}} if self.shape else {})]

    def encode(self, samples: Table | np.ndarray) -> np.ndarray:
        require_room(len(samples.cells if isinstance(samples, Table) else samples), self.size)
        if isinstance(samples, Table) and not self.columns:
            raise InputError(f"This model takes an array of pictures of the shape {self.shape}, not a table.")
        if isinstance(samples, Table) and not self.shape:
            return self._encoded_table(samples)
        pictures = pictures_in(samples, self.names, self.shape) if isinstance(samples, Table) else samples
        if pictures.shape[1:] != self.shape:
            raise InputError(f"The pictures have the shape {pictures.shape[1:]}. Give ones of {self.shape}.")
        return self.shades(pictures).reshape(-1, self.size)

    def shades(self, pixels: np.ndarray) -> np.ndarray:
        """Pictures from 0 to 1."""
        low, high = self.description["low"], self.description["high"]
        return (pixels.reshape(-1, *self.shape).astype(np.float32) - low) / np.float32(high - low or 1)

    def _encoded_table(self, table: Table) -> np.ndarray:
        rows = np.zeros((len(table.cells), self.size), np.float32)
        for column, part in zip(self.columns, self.slices, strict=True):
            if "choices" in column:
                rows[np.arange(len(rows)), part.start + table.codes(column["name"], column["choices"])] = 1
                continue
            name, dates = column["name"], column.get("dates")
            values = table.seconds(name, dates["format"]) if dates else table.numbers(name)
            rows[:, part.start] = ((values - column["shift"]) / column["scale"]).clip(-CLIP, CLIP)
            if "spikes" in column:
                are_spikes = values[:, None] == column["spikes"]
                rows[:, part.start + 1 : part.stop] = np.c_[~are_spikes.any(axis=1), are_spikes]
        rows[:, self.gated] *= rows[:, [place + 1 for place in self.gated]]
        return rows

    def amounts(self, rows: np.ndarray) -> np.ndarray:
        """In the data's own units. A category is its place among the choices, and a date is in seconds."""
        if self.shape:
            low, high = self.description["low"], self.description["high"]
            return _within(rows.astype(float) * (high - low) + low, self.description)
        amounts = np.zeros((len(rows), len(self.columns)))
        for column, part, values in zip(self.columns, self.slices, amounts.T, strict=True):
            if "choices" in column:
                values[:] = rows[:, part].argmax(axis=1)
                continue
            values[:] = _within(rows[:, part.start].astype(float) * column["scale"] + column["shift"], column)
            if "spikes" in column:
                chosen = rows[:, part.start + 1 : part.stop].argmax(axis=1)
                values[:] = np.where(chosen, np.array(column["spikes"])[chosen - 1], values)
        return amounts

    def table_of(self, amounts: np.ndarray) -> pd.DataFrame:
        """The `amounts` with each column's own type and spelling."""
        columns = {}
        for column, values in zip(self.columns, amounts.T, strict=True):
            if "choices" in column:
                columns[column["name"]] = typed(column["choices"])[values.astype(int)]
            elif "dates" in column:
                columns[column["name"]] = spelt(values, column["dates"])
            else:
                is_whole = (self.description if self.shape else column)["whole"]
                columns[column["name"]] = values.astype(np.int64) if is_whole else values
        return pd.DataFrame(columns)

    def decode(self, rows: np.ndarray) -> pd.DataFrame | np.ndarray:
        """In the data's own form. Identifiers are new ones."""
        if not self.columns:
            return self.amounts(rows).astype(self.description["dtype"]).reshape(-1, *self.shape)
        table = self.table_of(self.amounts(rows))
        for each in self.identifiers:
            table.insert(min(each["place"], table.shape[1]), each["name"], new_identifiers(each, len(rows)))
        return table

    def decimals(self) -> dict[str, int]:
        """For the columns whose every cell had as many."""
        return {each["name"]: each["decimals"] for each in self.columns if each.get("is_padded")}


def pictures_in(table: Table, names: list[str], shape: tuple[int, ...]) -> np.ndarray:
    if len(names) != math.prod(shape):
        raise InputError(
            f"Pictures of the shape {list(shape)} take {math.prod(shape)} columns, and {table.source} has "
            f"{len(names)}. Mend the shape, or name the other columns with ignore=."
        )
    return np.stack([table.numbers(name) for name in names], axis=1).reshape(-1, *shape)

"""Deciding whether a column holds categories, dates or numbers, and describing it as JSON for a `Coder`.

A description has the column's `name`, and either its `choices`, or these keys:

- `shift` and `scale` standardise it, and `low`, `high` and `whole` give its range in the training rows.
- `dates` has the style in which a column of dates is written.
- For a generator, `decimals` and `is_padded` say how its numbers are written, and `point_masses` lists the
  exact values that many rows share, such as the zeros of a column that is mostly zero.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from erl.data.limits import MOST_CATEGORIES
from erl.data.options import DataOptions, GanOptions
from erl.errors import InputError
from erl.tables import Table
from erl.tables.cells import are_booleans
from erl.tables.dates import date_style

Description = dict[str, Any]
Kind = Literal["category", "date", "number"]
_FORMATTING_KEYS = ("dates", "decimals", "is_padded")
_MOST_DECIMALS = 10
_LEAST_POINT_MASS = 0.05


class Column(NamedTuple):
    """A column as numbers: its own, seconds since 1970, or indices into its `choices`."""

    name: str
    kind: Kind
    numbers: np.ndarray
    choices: tuple[str, ...] = ()


def kind_of(table: Table, name: str, options: DataOptions) -> Kind:
    cells = table.column(name)
    if name in options.categories:
        return "category"
    if name in options.numbers or (cells.are_numbers and options.is_number(name)):
        return "number"
    if cells.date_parses:
        return "date"
    if cells.are_codes:
        # Too many codes for categories may still inform a predictor by their order. A GAN would invent codes.
        is_usable_as_number = cells.distinct_count > MOST_CATEGORIES and not isinstance(options, GanOptions)
        return "number" if is_usable_as_number else "category"
    return "number" if cells.are_meant_as_numbers() else "category"


def read_column(
    table: Table,
    name: str,
    options: DataOptions,
    kind: Kind | None = None,
    most_choices: int = MOST_CATEGORIES,
) -> Column:
    kind = kind or kind_of(table, name, options)
    if kind != "category":
        return Column(name, kind, table.seconds(name) if kind == "date" else table.numbers(name))
    cells = table.column(name)
    keeps_spelling = name in options.categories or (cells.are_codes and not options.is_number(name))
    labels = table.labels(name, as_numbers=cells.are_numbers and not keeps_spelling)
    # By length first for digits, so that 9 comes before 10.
    choices = sorted(set(labels), key=lambda label: (label.isdecimal() * len(label), label))
    if are_booleans(choices) and not keeps_spelling:
        choices.sort(key=str.lower)
    if len(choices) > most_choices or len(choices) == len(labels):
        remedy = "Name another target" if name == table.target else f"Add ignore={name}"
        if cells.are_numbers:
            remedy += f", or add numbers={name} if they are amounts"
        raise InputError(
            f"The column {name!r} of {table.source} has {len(choices):,} different texts in {len(labels):,} "
            f"rows. Categories must recur, and be {most_choices} at most. {remedy}."
        )
    codes = {label: code for code, label in enumerate(choices)}
    return Column(name, kind, np.array([codes[label] for label in labels], np.int64), tuple(choices))


def describe(table: Table, column: Column, training: np.ndarray) -> Description:
    """Its categories, or the scale and range of its numbers in the `training` rows."""
    if column.kind == "category":
        return {"name": column.name, "choices": list(column.choices)}
    values = column.numbers[training]
    # A column that is nearly always zero gets a larger scale, so that its other values do not dwarf the rest.
    deviation = math.sqrt(values.var() * len(values) / max(np.count_nonzero(values), 1))
    description = {"name": column.name, "shift": float(values.mean()), "scale": deviation or 1.0}
    description |= describe_range(values)
    if column.kind == "date":
        cells = table.column(column.name)
        description["dates"] = date_style(cells.texts, cells.date_parses[0])
    return description


def describe_for_sampling(
    table: Table, column: Column, training: np.ndarray, options: DataOptions
) -> Description:
    """As `describe`, with what a generator's samples must reproduce: decimals and point masses."""
    was_text = table.cells[column.name].dtype == object
    if column.kind != "number" or not was_text:
        return describe(table, column, training)
    decimals, is_padded = table.column(column.name).decimals()
    formatting = {"decimals": decimals, "is_padded": is_padded} if decimals <= _MOST_DECIMALS else {}
    values = column.numbers[training]
    point_masses = [] if options.is_number(column.name) else _point_masses(values, 10.0**-decimals)
    if not point_masses:
        return describe(table, column, training) | formatting
    others = describe(table, column, training[~np.isin(values, point_masses)])
    return others | formatting | {"whole": describe_range(values)["whole"], "point_masses": point_masses}


def _point_masses(values: np.ndarray, step: float) -> list[float]:
    """Values that are far commoner than their neighbours. A network's smooth output would never hit them."""
    distinct, counts = np.unique(values, return_counts=True)
    # Samples are rounded to the step, so a value that is no commoner than the next gets its share anyway.
    is_adjacent = np.diff(distinct) < 1.5 * (step if (distinct % 1).any() else 1)
    neighbours = np.maximum(np.append(0, counts[:-1] * is_adjacent), np.append(counts[1:] * is_adjacent, 0))
    is_point_mass = (counts >= max(5, _LEAST_POINT_MASS * len(values))) & (counts > 3 * neighbours)
    if is_point_mass.all():  # the continuous part needs one value for its range
        is_point_mass[-1] = False
    return [float(each) for each in distinct[is_point_mass]]


def describe_range(values: np.ndarray) -> Description:
    is_whole = values.dtype.kind != "f" or bool((values % 1 == 0).all() and np.abs(values).max() < 2**53)
    return {"low": float(values.min()), "high": float(values.max()), "whole": is_whole}


def without_formatting(description: Description, options: DataOptions) -> Description:
    """Equal for columns that hold the same values, however those are written."""
    kept = {key: each for key, each in description.items() if key not in _FORMATTING_KEYS}
    if "choices" in kept and are_booleans(kept["choices"]) and kept["name"] not in options.categories:
        kept["choices"] = [each.capitalize() for each in kept["choices"]]
    return kept


def typed_labels(labels: list[str]) -> np.ndarray:
    """As booleans or integers if those are written back in the same spelling, and otherwise as text."""
    if set(labels) <= {"True", "False"}:
        return np.array([each == "True" for each in labels])
    if all(map(_is_plain_integer, labels)):
        return np.array([*map(int, labels)])
    return np.array(labels, object)


def _is_plain_integer(text: str) -> bool:
    digits = text.removeprefix("-")
    return digits.isdecimal() and len(digits) <= 15 and str(int(text)) == text

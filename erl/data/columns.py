"""What a column holds, described as JSON for a coder."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from erl.data.cells import are_flags
from erl.data.dates import style_of
from erl.data.limits import MOST_CATEGORIES
from erl.data.options import DataOptions, GanOptions
from erl.data.tables import Table
from erl.errors import InputError

Column = dict[str, Any]
Kind = Literal["category", "date", "number"]
# These say how a column is written, and nothing of what it holds.
_SPELLING = ("dates", "decimals", "is_padded")
_MOST_DECIMALS, _LEAST_SPIKE = 10, 0.05


class Values(NamedTuple):
    """A column as numbers: amounts, seconds since 1970, or places among its `choices`."""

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
    if cells.dates:
        return "date"
    if cells.are_codes:
        # Too many codes may still tell a predictor something by their order, but a GAN would invent some.
        return (
            "category" if len(cells.texts) <= MOST_CATEGORIES or isinstance(options, GanOptions) else "number"
        )
    return "number" if cells.are_meant_as_numbers() else "category"


def values_of(
    table: Table, name: str, kind: Kind, options: DataOptions, most: int = MOST_CATEGORIES
) -> Values:
    if kind != "category":
        return Values(name, kind, table.seconds(name) if kind == "date" else table.numbers(name))
    cells = table.column(name)
    keeps_spelling = name in options.categories or (cells.are_codes and not options.is_number(name))
    labels = table.labels(name, as_numbers=cells.are_numbers and not keeps_spelling)
    choices = sorted(set(labels), key=lambda label: (label.isdecimal() * len(label), label))
    if are_flags(choices) and not keeps_spelling:
        choices.sort(key=str.lower)
    if len(choices) > most or len(choices) == len(labels):
        amounts = f", or numbers={name} if they are amounts" * cells.are_numbers
        is_target = name == getattr(options, "target", None)
        raise InputError(
            f"The column {name!r} of {table.source} has {len(choices):,} different texts in {len(labels):,} "
            f"rows. Categories must recur, and be {most} at most. "
            + (f"Name another target{amounts}." if is_target else f"Add ignore={name}{amounts}.")
        )
    places = {label: place for place, label in enumerate(choices)}
    return Values(name, kind, np.array([places[label] for label in labels], np.int64), tuple(choices))


def described(table: Table, column: Values, training: np.ndarray) -> Column:
    """Its categories, or the scale and range of its numbers in the `training` rows."""
    if column.kind == "category":
        return {"name": column.name, "choices": list(column.choices)}
    values, cells = column.numbers[training], table.column(column.name)
    # As for observations: a column that is nearly always zero must not dwarf the rest when it is not.
    deviation = math.sqrt(values.var() * len(values) / max(np.count_nonzero(values), 1))
    style = {"dates": style_of(cells.texts, cells.dates[0])} if column.kind == "date" else {}
    return (
        {"name": column.name, "shift": float(values.mean()), "scale": deviation or 1.0}
        | range_of(values)
        | style
    )


def described_for_drawing(table: Table, column: Values, training: np.ndarray, options: DataOptions) -> Column:
    """Also what samples must repeat: the number of decimals, and any values that many rows share exactly."""
    if column.kind != "number" or table.cells[column.name].dtype != object:
        return described(table, column, training)
    decimals, is_padded = table.column(column.name).decimals()
    spelling = {"decimals": decimals, "is_padded": is_padded} if decimals <= _MOST_DECIMALS else {}
    values = column.numbers[training]
    if options.is_number(column.name) or not (spikes := _spikes(values)):
        return described(table, column, training) | spelling
    rest = described(table, column, training[~np.isin(values, spikes)])
    return rest | spelling | {"whole": range_of(values)["whole"], "spikes": spikes}


def _spikes(values: np.ndarray) -> list[float]:
    """Values that are far commoner than those next to them. A network's smooth output never hits one."""
    distinct, counts = np.unique(values, return_counts=True)
    # Whole numbers are rounded to, so one that is no commoner than its neighbours gets its share.
    is_next = (np.diff(distinct) == 1) & (not (distinct % 1).any())
    beside = np.maximum(np.append(0, counts[:-1] * is_next), np.append(counts[1:] * is_next, 0))
    is_spike = (counts >= max(5, _LEAST_SPIKE * len(values))) & (counts > 3 * beside)
    if is_spike.all():  # one value is left to be the rest
        is_spike[-1] = False
    return [float(each) for each in distinct[is_spike]]


def range_of(values: np.ndarray) -> Column:
    is_whole = values.dtype.kind != "f" or bool((values % 1 == 0).all() and np.abs(values).max() < 2**53)
    return {"low": float(values.min()), "high": float(values.max()), "whole": is_whole}


def without_spelling(column: Column, options: DataOptions) -> Column:
    """The same for columns that hold the same values."""
    kept = {key: each for key, each in column.items() if key not in _SPELLING}
    if "choices" in column and are_flags(column["choices"]) and column["name"] not in options.categories:
        kept["choices"] = [each.capitalize() for each in column["choices"]]
    return kept


def typed(choices: list[str]) -> np.ndarray:
    """As truth values or whole numbers if those are written back in the same spelling, else as text."""
    if set(choices) <= {"True", "False"}:
        return np.array([each == "True" for each in choices])
    digits = [each.removeprefix("-") for each in choices]
    if all(each.isdecimal() and len(each) <= 15 for each in digits) and choices == [
        str(int(each)) for each in choices
    ]:
        return np.array([*map(int, choices)])
    return np.array(choices, object)

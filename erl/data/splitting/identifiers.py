"""Recognising columns that only name their rows, such as an Id.

In a sorted table an identifier gives the target away, and no new row will have one that the model knows. So
such columns are not learnt from. Predictions repeat them, and a generator numbers its samples in their style.
"""

import re
from functools import cached_property
from typing import Any

import numpy as np

from erl.data.columns import Column, Description
from erl.data.limits import MOST_CATEGORIES
from erl.data.options import DataOptions
from erl.data.splitting.duplicates import group_equal_rows
from erl.data.splitting.time_order import is_autocorrelated, is_sorted, is_time, words_of
from erl.tables import Table
from erl.tables.cells import FEW_VALUES, Cells

_WHOLE_NAMES = {"index", "idx", "row", "key", "number", "num", "serial", "unnamed"}
_LAST_WORDS = {"id", "uid", "uuid", "guid", "no", "nr"}
# Above this share of distinct values, a column may be an identifier with a few repeats.
_NEARLY_UNIQUE = 0.9


def has_identifier_name(name: str) -> bool:
    if not (words := words_of(name)):
        return name == "#"
    return words[0] == "id" or words[-1] in _LAST_WORDS or set(words) <= _WHOLE_NAMES


def find_identifiers(
    table: Table, names: list[str], target: Column | None, options: DataOptions
) -> list[str]:
    """Those of the named columns that are identifiers."""
    return list(filter(_Search(table, names, target, options).is_identifier, names))


class _Search:
    def __init__(self, table: Table, names: list[str], target: Column | None, options: DataOptions) -> None:
        self._table, self._names, self._target, self._options = table, names, target, options
        self._groups_repeats = options.repeats != "apart"

    @cached_property
    def _distinct_rows(self) -> int:
        """A copied row has the identifier of its original, so copies are not counted."""
        if not self._groups_repeats:
            return len(self._table)
        columns = [self._table.raw_column(name).indices for name in self._names]
        return int(group_equal_rows(columns + ([self._target.numbers] if self._target else [])).max()) + 1

    def is_identifier(self, name: str) -> bool:
        cells, options = self._table.raw_column(name), self._options
        if name in (*options.categories, *options.numbers) or cells.distinct_count < FEW_VALUES:
            return False
        if cells.are_numbers and (options.is_number(name) or not cells.are_whole):
            return False
        is_unique = cells.distinct_count == self._distinct_rows
        is_nearly_unique = cells.distinct_count >= _NEARLY_UNIQUE * self._distinct_rows
        is_named = has_identifier_name(name)
        if is_named and is_unique:
            return True
        # An identifier that several rows share counts only if such rows are then kept in one part.
        if is_named and self._groups_repeats and (is_nearly_unique or self._determines_target(cells)):
            return True
        if cells.date_parses or (not cells.are_numbers and cells.are_meant_as_numbers()):
            return False
        if not cells.are_numbers or cells.are_codes:
            return is_unique or (is_nearly_unique and cells.distinct_count > MOST_CATEGORIES)
        column = Column(name, "number", cells.values[cells.indices])
        return is_unique and len(self._names) > 1 and not is_time(column) and self._only_numbers_rows(column)

    def _determines_target(self, cells: Cells) -> bool:
        """Whether rows with the same value have the same target, as the rows of one patient do."""
        if self._target is None:
            return False
        return bool(group_equal_rows([cells.indices, self._target.numbers]).max() == cells.indices.max())

    def _only_numbers_rows(self, column: Column) -> bool:
        """For unique whole numbers whose name gives no hint: the target's course along them decides."""
        if self._target is None:
            return False
        target = self._target._replace(
            numbers=self._target.numbers[np.argsort(column.numbers, kind="stable")]
        )
        if is_sorted(target) or (target.kind == "category" and is_autocorrelated(target)):
            return is_consecutive(column) or is_sorted(column)
        # If a numeric target changes gradually along a counter, the counter is the table's time.
        return is_consecutive(column) and not is_autocorrelated(target)


def is_consecutive(column: Column) -> bool:
    """Whether its distinct values are whole numbers that fill at least half of an evenly spaced sequence."""
    distinct = np.unique(column.numbers)
    if len(distinct) < FEW_VALUES or (distinct % 1).any() or np.abs(distinct).max() >= 2**53:
        return False
    spacing = np.gcd.reduce(np.diff(distinct).astype(np.int64))
    return bool(np.ptp(distinct) < 2 * len(distinct) * spacing)


def describe_identifier(table: Table, name: str) -> Description:
    """What `new_identifiers` needs to go on from the table's highest identifier, in the same style."""
    description = {"name": name, "position": list(table.cells).index(name)}
    matches = [re.fullmatch(r"(\D*)(\d{1,15})", text) for text in table.raw_column(name).texts]
    prefixes = {each[1] if each else None for each in matches}
    if len(prefixes) > 1 or None in prefixes:
        return description | {"prefix": f"{name} ", "digits": 0, "first": 1}
    numbers = [each[2] for each in matches if each]
    is_padded = any(each[0] == "0" and len(each) > 1 for each in numbers)
    digits, first = len(numbers[0]) if is_padded else 0, max(map(int, numbers)) + 1
    return description | {"prefix": prefixes.pop(), "digits": digits, "first": first}


def new_identifiers(description: Description, count: int) -> Any:
    numbers = description["first"] + np.arange(count)
    if not description["prefix"] and not description["digits"]:
        return numbers
    return [description["prefix"] + str(each).zfill(description["digits"]) for each in numbers]

"""Columns that name rows. A model that learnt from one would be scored on what no new row can tell it."""

import re
from functools import cache
from typing import Any

import numpy as np

from erl.data.cells import FEW_VALUES, Cells
from erl.data.columns import Values
from erl.data.limits import MOST_CATEGORIES
from erl.data.options import DataOptions
from erl.data.ordering import is_clock, is_serial, is_sorted, words_of
from erl.data.repeats import numbered_alike
from erl.data.tables import Table

_ALONE = {"index", "idx", "row", "key", "number", "num", "serial", "unnamed"}
_LAST = {"id", "uid", "uuid", "guid", "no", "nr"}


def is_called_identifier(name: str) -> bool:
    words = words_of(name)
    return name == "#" or (bool(words) and (words[-1] in _LAST or words[0] == "id" or set(words) <= _ALONE))


def identifiers_in(table: Table, names: list[str], target: Values | None, options: DataOptions) -> list[str]:
    @cache
    def different_rows() -> int:
        """A row that was copied has taken its identifier along."""
        if options.repeats == "apart":
            return len(table.cells)
        columns = [table.unchecked(name).places for name in names] + ([target.numbers] if target else [])
        return int(numbered_alike(columns).max()) + 1

    def is_identifier(name: str) -> bool:
        cells = table.unchecked(name)
        if (
            name in (*options.categories, *options.numbers)
            or (count := int(cells.places.max()) + 1) < FEW_VALUES
        ):
            return False
        if cells.are_numbers and (options.is_number(name) or not cells.are_whole):
            return False
        # One that several rows share counts only where such rows are kept together.
        is_shared_one = is_called_identifier(name) and options.repeats != "apart"
        if is_shared_one and (count >= 0.9 * different_rows() or (target and _settles(cells, target))):
            return True
        if is_called_identifier(name) and count == different_rows():
            return True
        if cells.dates or (not cells.are_numbers and cells.are_meant_as_numbers()):
            return False
        if not cells.are_numbers or cells.are_codes:
            return count == different_rows() or count > max(MOST_CATEGORIES, 0.9 * different_rows())
        column = Values(name, "number", cells.values[cells.places])
        return (
            len(names) > 1
            and count == different_rows()
            and not is_clock(column)
            and _only_counts(column, target)
        )

    return [name for name in names if is_identifier(name)]


def _settles(cells: Cells, target: Values) -> bool:
    """Whether rows that share it share their target, as several rows of one patient do."""
    return bool(numbered_alike([cells.places, target.numbers]).max() == cells.places.max())


def counts(column: Values) -> bool:
    """Whether it has whole numbers that lie close together, in any order, each in a row of its own."""
    distinct = np.unique(column.numbers)
    if len(distinct) < FEW_VALUES or (distinct % 1).any() or np.abs(distinct).max() >= 2**53:
        return False
    return bool(np.ptp(distinct) < 2 * len(distinct) * np.gcd.reduce(np.diff(distinct).astype(np.int64)))


def _only_counts(column: Values, target: Values | None) -> bool:
    """For whole numbers that never recur, under a name that does not tell."""
    if target is None:
        return False
    along = target._replace(numbers=target.numbers[np.argsort(column.numbers, kind="stable")])
    if is_sorted(along) or (along.kind == "category" and is_serial(along)):
        return counts(column) or is_sorted(column)
    # An amount that changes gradually along a counter makes that the table's time.
    return counts(column) and not is_serial(along)


def described_identifier(table: Table, name: str) -> dict[str, Any]:
    """Enough to number new rows in its style, from where the table's numbers end."""
    texts, place = table.unchecked(name).texts, list(table.cells).index(name)
    parts = [re.fullmatch(r"(\D*)(\d{1,15})", text) for text in texts]
    if len({each and each[1] for each in parts}) > 1 or not parts[0]:
        return {"name": name, "place": place, "prefix": f"{name} ", "digits": 0, "first": 1}
    numbers = [each[2] for each in parts if each]
    digits = len(numbers[0]) if any(each[0] == "0" and len(each) > 1 for each in numbers) else 0
    first = max(map(int, numbers)) + 1
    return {"name": name, "place": place, "prefix": parts[0][1], "digits": digits, "first": first}


def new_identifiers(style: dict[str, Any], count: int) -> Any:
    numbers = style["first"] + np.arange(count)
    if not style["prefix"] and not style["digits"]:
        return numbers
    return [style["prefix"] + str(each).zfill(style["digits"]) for each in numbers]

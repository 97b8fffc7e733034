"""Parts for training, choosing and testing, such that held-out rows are as new as the user's next rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from erl.data.columns import Values
from erl.data.identifiers import counts
from erl.data.limits import FEWEST_ROWS
from erl.data.options import DataOptions
from erl.data.ordering import drifts, is_clock, is_sorted
from erl.data.repeats import copies_among, joined, numbered_alike
from erl.errors import InputError


@dataclass(frozen=True)
class Rows:
    """`unused` has the columns that are not learnt from, but may tell the order or explain it.

    Rows that share a number in one of the `groupings` stay in one part.
    """

    source: str
    features: Sequence[Values]
    target: Values | None
    unused: Sequence[Values] = ()
    identifiers: Sequence[Values] = ()
    groupings: Sequence[np.ndarray] = ()


class Split(NamedTuple):
    """`order` names the column by which unshuffled rows were ordered. `tied` rows followed another."""

    parts: list[np.ndarray]
    shuffle: bool
    order: str
    tied: int


def split(rows: Rows, options: DataOptions, rng: np.random.Generator) -> Split:
    """Shuffled, each class is spread evenly over the parts. Else the last rows are the test's."""
    count, target = len(rows.features[0].numbers), rows.target
    copies = _copies(rows, options)
    groups = joined([copies, *rows.groupings])
    firsts = np.unique(groups, return_index=True)[1]
    clock, shuffle = _order(rows, options, firsts)
    order = np.argsort(clock.numbers[firsts], kind="stable") if clock else np.arange(len(firsts))
    classes = target.numbers if target and target.kind == "category" else np.zeros(count, int)
    if shuffle:
        shuffled = pd.Series(classes[firsts][order := rng.permutation(order)])
        alike = shuffled.groupby(shuffled)
        order = order[np.argsort((alike.cumcount() + 0.5) / alike.transform("size"), kind="stable")]

    ends = np.bincount(groups)[order].cumsum()
    validation, test = (max(2, round(share * count)) for share in (options.validation, options.test))
    second = min(int(ends.searchsorted(count - test, "right")), len(order) - 2)
    first = min(int(ends.searchsorted(ends[second - 1] - validation, "right")), second - 2)
    if len(order) < FEWEST_ROWS or first < 2:
        raise InputError(
            f"Once rows that are equal or share an identifier are kept together, {rows.source} has "
            f"{len(order)} groups of rows, and cannot be split in three. Give {FEWEST_ROWS} or more of like "
            "size. If new rows will repeat these too, add repeats=apart."
        )
    ranked = np.argsort(np.argsort(order)[groups], kind="stable")
    training, *held = np.split(ranked, ends[[first - 1, second - 1]])
    if (
        not shuffle
        and options.shuffle == "auto"
        and np.isin(classes[held[1]], classes[training]).mean() < 0.5
    ):
        by = f" by {clock.name!r}" if clock else ""
        raise InputError(
            f"The rows of {rows.source} seem to be in the order of time{by}, "
            "and most of the last ones have classes that the first ones lack. If that order means nothing, "
            "add shuffle=true" + (f",ignore={clock.name}." if clock else ".")
        )
    # A copy is no further evidence, and would make a score seem surer than it is.
    is_first = (
        ~pd.Series(numbered_alike([copies, target.numbers]) if target else copies).duplicated().to_numpy()
    )
    parts = [training, *(part[is_first[part]] for part in held)]
    return Split(parts, shuffle, clock.name if clock else "", count - len(order))


def _copies(rows: Rows, options: DataOptions) -> np.ndarray:
    """Rows are compared without any column that counts them."""
    count = len(rows.features[0].numbers)
    if options.repeats == "apart":
        return np.arange(count)
    columns = [each.numbers for each in rows.features if not _is_counter(each)]
    if not columns:
        return np.arange(count)
    alike = numbered_alike(columns)
    return alike if options.repeats == "together" else copies_among(columns, alike)


def _is_counter(column: Values) -> bool:
    head = column.numbers[:500]
    is_unique = len(pd.unique(head)) == len(head) and len(pd.unique(column.numbers)) == len(column.numbers)
    return column.kind == "number" and is_unique and counts(column)


def _order(rows: Rows, options: DataOptions, firsts: np.ndarray) -> tuple[Values | None, bool]:
    """The column that orders the rows, if any, and whether they are shuffled instead."""
    columns, target = [*rows.features, *rows.unused], rows.target
    if options.order:
        known = [*columns, *rows.identifiers, *([target] if target else [])]
        found = [each for each in known if each.name == options.order and each.kind != "category"]
        if not found or options.shuffle is True:
            raise InputError(
                f"order={options.order} needs a column of dates or numbers, and no shuffle=true."
            )
        return found[0], False
    if options.shuffle != "auto":
        return None, bool(options.shuffle)

    clocks = [each for each in columns if each.name and (is_clock(each) or _is_counter(each))]
    clocks.sort(key=lambda each: (not is_sorted(each), each.kind != "date"))
    # A generator is to imitate the whole table, so for it a date alone is no reason to hold the end back.
    if target and clocks and is_clock(clocks[0]) and (clocks[0].kind == "date" or is_sorted(clocks[0])):
        return clocks[0], False
    for clock in (*clocks, *rows.identifiers, None):
        along = firsts[np.argsort(clock.numbers[firsts], kind="stable")] if clock else firsts
        is_seen = any(clock is each for each in rows.features)
        if drifts([each for each in columns if each is not clock or is_seen], target, along, is_seen):
            return clock, False
    return None, True

"""Splitting rows into a training, a validation and a test part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from erl.data.columns import Column
from erl.data.limits import FEWEST_ROWS
from erl.data.options import DataOptions
from erl.data.splitting.duplicates import (
    group_copies,
    group_equal_rows,
    group_near_copies,
    merge_groupings,
    ungrouped,
)
from erl.data.splitting.identifiers import is_consecutive
from erl.data.splitting.time_order import is_sorted, is_time, is_time_series
from erl.errors import InputError


@dataclass(frozen=True)
class Rows:
    """What is known of the rows to split.

    The `ignored` columns and the numeric `identifiers` are not learnt from, but may give the rows' order in
    time. Rows that are together in any of the `groupings` stay in one part.
    """

    source: str
    features: Sequence[Column]
    target: Column | None
    ignored: Sequence[Column] = ()
    identifiers: Sequence[Column] = ()
    groupings: Sequence[np.ndarray] = ()

    def __len__(self) -> int:
        return len(self.features[0].numbers)


class Split(NamedTuple):
    """The row indices of each part, and how they were chosen.

    `order` names the column by which unshuffled rows were ordered, if any. `grouped_rows` counts the rows
    that were put in the same part as an earlier row of their group.
    """

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    is_shuffled: bool
    order: str
    grouped_rows: int


def split_rows(rows: Rows, options: DataOptions, rng: np.random.Generator) -> Split:
    """Whole groups go to a part: at random and stratified by class, or else the latest to the test."""
    target, (copies, near_copies) = rows.target, _group_copies(rows, options)
    groups = merge_groupings([copies, near_copies, *rows.groupings])
    first_rows = np.unique(groups, return_index=True)[1]
    classes = target.numbers if target and target.kind == "category" else np.zeros(len(rows), int)

    time, is_shuffled = _choose_order(rows, options, first_rows)
    if is_shuffled:
        group_order = _stratified_shuffle(classes[first_rows], rng)
    else:
        group_order = np.argsort(time.numbers[first_rows] if time else first_rows, kind="stable")
    row_order = np.argsort(np.argsort(group_order)[groups], kind="stable")
    boundaries = _boundaries(np.bincount(groups)[group_order], options, rows.source)
    training, validation, test = np.split(row_order, boundaries)

    if (
        not is_shuffled
        and options.shuffle == "auto"
        and np.isin(classes[test], classes[training]).mean() < 0.5
    ):
        by, ignore = (f" by {time.name!r}", f",ignore={time.name}") if time else ("", "")
        raise InputError(
            f"The rows of {rows.source} seem to be in the order of time{by}, and most of the last ones have "
            f"classes that the first ones lack. If that order means nothing, add shuffle=true{ignore}."
        )
    # A held-out copy is no further evidence, and would make the score's standard error too small.
    is_repeat = pd.Series(group_equal_rows([copies, target.numbers]) if target else copies).duplicated()
    validation, test = (part[~is_repeat.to_numpy()[part]] for part in (validation, test))
    return Split(
        training, validation, test, is_shuffled, time.name if time else "", len(rows) - len(first_rows)
    )


def _stratified_shuffle(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order in which each class is spread evenly from start to end."""
    order = rng.permutation(len(classes))
    by_class = pd.Series(classes[order]).groupby(classes[order])
    return np.asarray(
        order[np.argsort((by_class.cumcount() + 0.5) / by_class.transform("size"), kind="stable")]
    )


def _boundaries(group_sizes: np.ndarray, options: DataOptions, source: str) -> np.ndarray:
    """The rows at which the validation and the test part begin.

    Each gets its share, and two groups or more.
    """
    ends, count = group_sizes.cumsum(), len(group_sizes)
    if count >= FEWEST_ROWS:
        validation, test = (
            max(2, round(share * int(ends[-1]))) for share in (options.validation, options.test)
        )
        test_start = min(int(ends.searchsorted(ends[-1] - test, "right")), count - 2)
        validation_start = min(
            int(ends.searchsorted(ends[test_start - 1] - validation, "right")), test_start - 2
        )
        if validation_start >= 2:
            return ends[[validation_start - 1, test_start - 1]]
    raise InputError(
        f"Once rows that are equal or share an identifier are kept together, {source} has {count} groups of "
        f"rows, and cannot be split in three. Give {FEWEST_ROWS} or more groups of similar size. If new rows "
        "will repeat these too, add repeats=apart."
    )


def _group_copies(rows: Rows, options: DataOptions) -> tuple[np.ndarray, np.ndarray]:
    """The groups of exact and of near copies. Any counter is left out, since even copies differ in it."""
    columns = [each.numbers for each in rows.features if not _is_counter(each)]
    if options.repeats == "apart" or not columns:
        return np.arange(len(rows)), np.arange(len(rows))
    copies = group_equal_rows(columns) if options.repeats == "together" else group_copies(columns)
    near_copies = group_near_copies(columns)
    if rows.target and rows.target.kind == "category":
        # A class that is one tight cluster must not be held out whole.
        clusters_in_class = pd.Series(near_copies).groupby(rows.target.numbers).transform("nunique")
        near_copies = ungrouped(near_copies, clusters_in_class.to_numpy() == 1)
    return copies, near_copies


def _is_counter(column: Column) -> bool:
    # The first rows rule out most columns at little cost.
    is_unique = all(len(pd.unique(each)) == len(each) for each in (column.numbers[:500], column.numbers))
    return column.kind == "number" and is_unique and is_consecutive(column)


def _choose_order(rows: Rows, options: DataOptions, first_rows: np.ndarray) -> tuple[Column | None, bool]:
    """The column that orders the rows, if any, and whether they are shuffled instead."""
    columns, target = [*rows.features, *rows.ignored], rows.target
    if options.order:
        known = [*columns, *rows.identifiers, *([target] if target else [])]
        named = [each for each in known if each.name == options.order and each.kind != "category"]
        if not named or options.shuffle is True:
            raise InputError(
                f"order={options.order} needs a column of dates or numbers, and no shuffle=true."
            )
        return named[0], False
    if options.shuffle != "auto":
        return None, bool(options.shuffle)

    times = [each for each in columns if each.name and (is_time(each) or _is_counter(each))]
    times.sort(key=lambda each: (not is_sorted(each), each.kind != "date"))
    # A predictor will meet later rows. A generator imitates the whole table, so a date alone decides nothing.
    if target and times and is_time(times[0]) and (times[0].kind == "date" or is_sorted(times[0])):
        return times[0], False
    for time in (*times, *rows.identifiers, None):  # None stands for the order of the file
        order = first_rows[np.argsort(time.numbers[first_rows], kind="stable")] if time else first_rows
        is_feature = any(time is each for each in rows.features)
        if is_time_series(
            [each for each in columns if each is not time or is_feature], target, order, is_feature
        ):
            return time, False
    return None, True

"""Recognising rows that are in time order.

In such a table neighbouring rows are alike. A shuffled split would let a model look a test row's target up in
its neighbours, which it cannot do for the later rows that the user will give it.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from erl.data.columns import Column

_TIME_WORDS = {"time", "timestamp", "stamp", "date", "datetime", "epoch", "year", "month", "week", "day", "t"}
_FEWEST_DISTINCT_TIMES = 10
# Only this much of a table is examined.
_MOST_COLUMNS, _MOST_ROWS = 64, 20_000
_SHORTEST_SEGMENT = 20


def words_of(name: str) -> list[str]:
    """The words of a name such as customerID or order_date, in lower case."""
    return [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)]


def is_time(column: Column) -> bool:
    """Dates, numbers that are named as a time, or Unix times from 2001 to 2039 in seconds or milliseconds."""
    if column.kind == "category" or len(pd.unique(column.numbers)) < _FEWEST_DISTINCT_TIMES:
        return False
    low, high = column.numbers.min(), column.numbers.max()
    is_unix_time = any(unit < low < high < 2.2 * unit for unit in (1e9, 1e12))
    return column.kind == "date" or is_unix_time or not _TIME_WORDS.isdisjoint(words_of(column.name))


def is_sorted(column: Column, restarts: np.ndarray | None = None) -> bool:
    """Whether it only rises, only falls, or has the rows of each value next to each other.

    `restarts` marks the gaps between rows at which an earlier sort key changes, so that the order begins
    anew.
    """
    restarts = np.zeros(len(column.numbers) - 1, bool) if restarts is None else restarts
    steps = np.diff(column.numbers.astype(float))[~restarts]
    if not steps.any():
        return False
    if column.kind != "category" and ((steps >= 0).all() or (steps <= 0).all()):
        return True
    runs = 1 + restarts.sum() + np.count_nonzero(steps)
    if runs > len(column.numbers) / 2:
        return False
    blocks = np.append(0, restarts.cumsum())
    return bool(runs == len(set(zip(blocks, column.numbers, strict=True))))


def is_autocorrelated(
    column: Column, segments: np.ndarray | None = None, classes: Column | None = None
) -> bool:
    """Whether neighbouring rows are alike, once class means and each segment's trend are removed."""
    numbers = pd.Series(column.numbers)
    if column.kind == "category":
        signals = [(numbers == each).astype(float) for each in numbers.value_counts().index[:3]]
    else:
        signals = [numbers.rank() / len(numbers)]
    # The correlation at lag 1 must be four standard errors above zero, and large enough to matter.
    threshold = max(0.2, 4 / len(numbers) ** 0.5)
    for signal in signals:
        centred = signal - (signal.groupby(classes.numbers).transform("mean") if classes else signal.mean())
        residuals = (centred if segments is None else _detrended(centred, segments)).to_numpy()
        if residuals[1:] @ residuals[:-1] > threshold * (residuals @ residuals) + 1e-9:
            return True
    return False


def _detrended(signal: pd.Series, segments: np.ndarray) -> pd.Series:
    """The residuals of a least-squares line through each segment."""

    def means(values: pd.Series) -> pd.Series:
        return values.groupby(segments).transform("mean")

    positions = signal.index.to_series().astype(float)
    positions, signal = positions - means(positions), signal - means(signal)
    return signal - positions * means(signal * positions) / (means(positions**2) + 1e-12)


def is_time_series(
    columns: Sequence[Column], target: Column | None, order: np.ndarray, is_order_a_feature: bool
) -> bool:
    """Whether, in this `order` of the rows, neighbours share their target and a model could recognise them.

    A table that was merely sorted, by its class or by a feature, is not one: its neighbours are alike only in
    what follows from the sort keys.
    """
    order, columns = order[:_MOST_ROWS], columns[:: 1 + len(columns) // _MOST_COLUMNS]
    features = [each._replace(numbers=each.numbers[order]) for each in columns]
    if target is None:
        unsorted, segments = _without_sort_keys(features, len(order))
        # With one such column, a row's neighbours would tell nothing of its other columns.
        return sum(is_autocorrelated(each, segments) for each in unsorted) + is_order_a_feature >= 2

    target = target._replace(numbers=target.numbers[order])
    if not is_autocorrelated(target):
        return False
    unsorted, segments = _without_sort_keys([*features, target], len(order))
    classes = target if target.kind == "category" else None
    is_target_a_sort_key = not any(each is target for each in unsorted)
    if is_target_a_sort_key and classes:
        return False
    if not is_target_a_sort_key and not is_autocorrelated(target, segments):
        return False
    if is_order_a_feature and not is_target_a_sort_key:
        return True
    return any(is_autocorrelated(each, segments, classes) for each in unsorted if each is not target)


def _without_sort_keys(columns: list[Column], count: int) -> tuple[list[Column], np.ndarray | None]:
    """The columns that the rows are not sorted by.

    If there are sort keys, it also numbers segments of rows, within which those keys change little.
    """
    restarts, segments = np.zeros(count - 1, bool), None
    cuts = np.arange(1, count) % max(_SHORTEST_SEGMENT, count // 50) == 0
    while restarts.mean() < 0.5 and any(are_keys := [is_sorted(each, restarts) for each in columns]):
        for key in (each for each, is_key in zip(columns, are_keys, strict=True) if is_key):
            changes = key.numbers[1:] != key.numbers[:-1]
            restarts = restarts | changes
            if changes.mean() < 0.1:
                cuts |= changes
        columns = [each for each, is_key in zip(columns, are_keys, strict=True) if not is_key]
        segments = np.append(0, cuts.cumsum())
    return columns, segments

"""Whether rows are in the order of time. If so, a row's neighbours give it away, and new rows come later."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from erl.data.columns import Values

_CLOCK_WORDS = {
    "time",
    "timestamp",
    "stamp",
    "date",
    "datetime",
    "epoch",
    "year",
    "month",
    "week",
    "day",
    "t",
}
_FEWEST_MOMENTS, _MOST_COLUMNS, _MOST_ROWS, _SHORTEST_STRETCH = 10, 64, 20_000, 20


def words_of(name: str) -> list[str]:
    return [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)]


def is_clock(column: Values) -> bool:
    """Dates, numbers that are named as a time, or Unix times from 2001 to 2039 in seconds or milliseconds."""
    if column.kind == "category" or len(pd.unique(column.numbers)) < _FEWEST_MOMENTS:
        return False
    low, high = column.numbers.min(), column.numbers.max()
    is_unix = any(unit < low < high < 2.2 * unit for unit in (1e9, 1e12))
    return column.kind == "date" or is_unix or not _CLOCK_WORDS.isdisjoint(words_of(column.name))


def is_sorted(column: Values, edges: np.ndarray | None = None) -> bool:
    """Whether it rises, falls, or has each value in one long run. At `edges`, an earlier sort key changes."""
    edges = np.zeros(len(column.numbers) - 1, bool) if edges is None else edges
    steps = np.diff(column.numbers.astype(float))[~edges]
    if not steps.any():
        return False
    if column.kind != "category" and ((steps >= 0).all() or (steps <= 0).all()):
        return True
    if (runs := 1 + edges.sum() + np.count_nonzero(steps)) > len(column.numbers) / 2:
        return False
    return bool(runs == len(set(zip(np.append(0, edges.cumsum()), column.numbers, strict=True))))


def is_serial(column: Values, stretches: np.ndarray | None = None, classes: Values | None = None) -> bool:
    """Whether neighbours are alike, beyond what their classes and a line through each stretch explain."""
    numbers = pd.Series(column.numbers)
    if column.kind == "category":
        signals = [(numbers == each).astype(float) for each in numbers.value_counts().index[:3]]
    else:
        signals = [numbers.rank() / len(numbers)]
    for signal in signals:
        rest = signal - (signal.groupby(classes.numbers).transform("mean") if classes else signal.mean())
        if stretches is not None:
            rest = _without_lines(rest, stretches)
        left = rest.to_numpy()
        # Four standard errors, and enough to matter.
        if left[1:] @ left[:-1] > max(0.2, 4 / len(left) ** 0.5) * (left @ left) + 1e-9:
            return True
    return False


def _without_lines(signal: pd.Series, stretches: np.ndarray) -> pd.Series:
    def means(values: pd.Series) -> pd.Series:
        return values.groupby(stretches).transform("mean")

    places = signal.index.to_series().astype(float)
    places, signal = places - means(places), signal - means(signal)
    return signal - places * means(signal * places) / (means(places**2) + 1e-12)


def drifts(
    columns: Sequence[Values], target: Values | None, rows: np.ndarray, has_clock: bool = False
) -> bool:
    """Whether, in the order of `rows`, neighbours share their target and a model could tell who they are.

    A table that was merely sorted, by its class or by a feature, has neighbours that are alike only in what
    follows from the sort keys. `has_clock` says that a feature gives each row's place in this order.
    """
    rows, columns = rows[:_MOST_ROWS], columns[:: 1 + len(columns) // _MOST_COLUMNS]
    target = target and target._replace(numbers=target.numbers[rows])
    if target and not is_serial(target):
        return False
    features = [each._replace(numbers=each.numbers[rows]) for each in columns]
    free, stretches = _beside_sort_keys(features + ([target] if target else []), len(rows))
    is_free = any(each is target for each in free)
    classes = target if target and target.kind == "category" else None
    if (classes and not is_free) or (target and is_free and not is_serial(target, stretches)):
        return False
    drifting = sum(is_serial(each, stretches, classes) for each in free if each is not target)
    return drifting + (has_clock and (is_free or not target)) >= (1 if target else 2)


def _beside_sort_keys(columns: list[Values], count: int) -> tuple[list[Values], np.ndarray | None]:
    """The columns that the rows are not sorted by, and stretches of rows in which the keys change little."""
    edges, stretches = np.zeros(count - 1, bool), None
    cuts = np.arange(1, count) % max(_SHORTEST_STRETCH, count // 50) == 0
    while edges.mean() < 0.5 and any(are_keys := [is_sorted(each, edges) for each in columns]):
        for key in (each for each, is_key in zip(columns, are_keys, strict=True) if is_key):
            changes = key.numbers[1:] != key.numbers[:-1]
            edges, cuts = edges | changes, cuts | (changes & (changes.mean() < 0.1))
        columns = [each for each, is_key in zip(columns, are_keys, strict=True) if not is_key]
        stretches = np.append(0, cuts.cumsum())
    return columns, stretches

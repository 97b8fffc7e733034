"""Checking what a function returns, and reading it as scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from erl.errors import suggestion
from populations.constraints import total_violation
from populations.context import Scores

_TABLES = ("fitness", "cases", "objectives", "behaviour", "violation")
_ENTRIES = (*_TABLES, "behaviour_range")


class BadResult(ValueError):
    """The message goes on from the function's name."""


def read_tables(result: Any, rows: int) -> dict[str, np.ndarray]:
    """The result's entries with a row per genome, each as `[rows, columns]`."""
    if not isinstance(result, Mapping):
        return {"fitness": _table("fitness", result, rows)}
    for key in result:
        if key not in _ENTRIES:
            hint = suggestion(str(key), _ENTRIES) or f" It may return: {', '.join(_ENTRIES)}."
            raise BadResult(f"returned the unknown entry {key!r}.{hint}")
    tables = {key: _table(key, result[key], rows) for key in _TABLES if key in result}
    if not tables.keys() & {"fitness", "cases", "objectives"}:
        raise BadResult("returned neither fitness nor cases nor objectives")
    if "cases" in tables and "objectives" in tables:
        raise BadResult(
            "returned both cases and objectives. Leave out the cases: the objectives stand for them"
        )
    if "objectives" in tables and tables["objectives"].shape[1] < 2:
        raise BadResult("returned only one objective. Return it as the fitness")
    return tables


def _table(key: str, value: Any, rows: int) -> np.ndarray:
    """A copy, since the function may use its array again."""
    try:
        table = np.asarray(value)
    except Exception:  # ragged lists, or another library's arrays that refuse
        table = np.array(None)
    if table.dtype.kind not in "fiub":
        found = f"{type(value).__name__} {value!r:.40}"
    elif table.ndim not in (1, 2) or len(table) != rows or not _has_valid_width(key, table):
        found = f"the shape {table.shape}"
    else:
        return np.array(table if table.ndim == 2 else table[:, None], np.float64)
    wanted = "one number" if key == "fitness" else "a row of numbers"
    remedy = f"it must give {wanted} for each of the {rows} rows of genomes"
    if key == "fitness":
        remedy += ", as in genomes.sum(axis=1). More goes in a dict; see docs/reference/objectives.md"
    raise BadResult(f"returned {found} as its {key}; {remedy}")


def _has_valid_width(key: str, table: np.ndarray) -> bool:
    return table.ndim == 1 or table.shape[1] == 1 or (key != "fitness" and table.shape[1] > 1)


def as_scores(tables: dict[str, np.ndarray], behaviour_range: Any = None) -> Scores:
    """A row with any number that is not finite is NaN throughout, but for a violation above 0."""
    violation = total_violation(tables["violation"]) if "violation" in tables else None
    scored = [table for key, table in tables.items() if key != "violation"]
    is_finite = np.isfinite(
        np.concatenate(scored if violation is None else [*scored, violation[:, None]], axis=1)
    )
    if np.count_nonzero(is_finite) < is_finite.size:
        is_faulty = ~is_finite.all(axis=1)
        for table in scored:
            table[is_faulty] = np.nan
        if violation is not None:
            violation[is_faulty & (violation == 0)] = np.nan
    cases = tables.get("cases", tables.get("objectives"))
    fitness = tables["fitness"][:, 0] if cases is None or "fitness" in tables else cases.mean(axis=1)
    behaviour = tables.get("behaviour")
    return Scores(
        fitness, returns=cases, behaviour=behaviour, behaviour_range=behaviour_range, violation=violation
    )


def read_range(ends: Any, entries: int) -> tuple[np.ndarray, np.ndarray]:
    try:
        low, high = (np.full(entries, end, float) for end in ends)
        if np.isfinite(high - low).all() and (low < high).all():
            return low, high
    except (TypeError, ValueError):
        pass
    raise BadResult(
        f"returned the behaviour_range {ends!r:.60}; it must be (lowest, highest), each one number or "
        f"one for each of the {entries} entries of the behaviour"
    )

"""Following `info` entries through an episode: their sum, or with a suffix their last value, mean or peak."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from erl.envs.results import number
from erl.envs.wrappers import LAST_INFO
from erl.errors import InputError

_REDUCTIONS: dict[str, Callable[[list[float]], float]] = {
    "sum": sum,
    "last": lambda values: values[-1],
    "mean": lambda values: sum(values) / len(values),
    "max": max,
}
NOT_A_NUMBER_REMEDY = "Leave it out of --track-info and --constraint, or put a number for it in info."


class NotTrackable(InputError):
    """A tracked entry is not a number."""


@dataclass(frozen=True)
class TrackedInfo:
    """With `has_entries` the value may be an array.

    It gives name[0], name[1] and so on, which are not logged. With `each_step`, a recorded episode also has
    the value of every step, or NaN where a step has none, among its notes under `note`.
    """

    key: str
    how: str = "sum"
    has_entries: bool = False
    each_step: bool = False

    @classmethod
    def parse(cls, text: str, usually: str = "sum") -> "TrackedInfo":
        key, _, how = text.rpartition(":")
        return cls(key, how) if key and how in _REDUCTIONS else cls(text, usually)

    @property
    def name(self) -> str:
        """As in the logs, after `info_`."""
        return self.key if self.how == "sum" else f"{self.key}_{self.how}"

    @property
    def note(self) -> str:
        return f"info/{self.name}"


class InfoAccumulator:
    """One episode's values. A step that lacks the key, or has None, does not count."""

    def __init__(self, tracked: Sequence[TrackedInfo]) -> None:
        self._values: dict[TrackedInfo, list[Any]] = {each: [] for each in tracked}
        self.notes: dict[str, list[float]] = {each.note: [] for each in tracked if each.each_step}

    def add(self, info: dict[str, Any]) -> None:
        for tracked, values in self._values.items():
            value = (info if tracked.how == "sum" else info.get(LAST_INFO, info)).get(tracked.key)
            if value is not None:
                values.append((_entries if tracked.has_entries else _number)(value, f"info[{tracked.key!r}]"))
            if tracked.each_step:
                self.notes[tracked.note].append(math.nan if value is None else values[-1])

    def results(self) -> dict[str, float]:
        results: dict[str, float] = {}
        for each, values in self._values.items():
            if values and each.has_entries:
                columns = zip(*(values[-1:] if each.how == "last" else values), strict=False)
                results |= {
                    f"{each.name}[{i}]": _REDUCTIONS[each.how](list(c)) for i, c in enumerate(columns)
                }
            elif values:
                results[each.name] = _REDUCTIONS[each.how](values)
        return results


def _number(value: Any, what: str) -> float:
    try:
        return number(value, what, f" {NOT_A_NUMBER_REMEDY}")
    except InputError as error:
        raise NotTrackable(str(error)) from None


def _entries(value: Any, what: str) -> list[float]:
    try:
        return np.asarray(value, float).ravel().tolist()
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a number or an array of them, not {value!r:.60}.") from None

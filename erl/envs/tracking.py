"""Following `info` entries through an episode: their sum, or with a suffix their last value, mean or peak."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from erl.envs.results import number
from erl.envs.wrappers import LAST_INFO

_REDUCTIONS: dict[str, Callable[[list[float]], float]] = {
    "sum": sum,
    "last": lambda values: values[-1],
    "mean": lambda values: sum(values) / len(values),
    "max": max,
}


@dataclass(frozen=True)
class Tracked:
    key: str
    how: str = "sum"

    @classmethod
    def parse(cls, text: str) -> "Tracked":
        key, _, how = text.rpartition(":")
        return cls(key, how) if key and how in _REDUCTIONS else cls(text)

    @property
    def name(self) -> str:
        """As in the logs, after `info_`."""
        return self.key if self.how == "sum" else f"{self.key}_{self.how}"


class Tally:
    """One episode's values. A step that lacks the key, or has None, does not count."""

    def __init__(self, tracked: Sequence[Tracked]) -> None:
        self._values: dict[Tracked, list[float]] = {each: [] for each in tracked}

    def add(self, info: dict[str, Any]) -> None:
        for tracked, values in self._values.items():
            value = (info if tracked.how == "sum" else info.get(LAST_INFO, info)).get(tracked.key)
            if value is not None:
                values.append(number(value, f"info[{tracked.key!r}]"))

    def results(self) -> dict[str, float]:
        return {each.name: _REDUCTIONS[each.how](values) for each, values in self._values.items() if values}

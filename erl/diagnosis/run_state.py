"""What is known of a run of any kind: its settings, its champion, its logs and how far it has come."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from erl.diagnosis.findings import Remedy
from erl.settings.config import Config
from trackers.reading import typed_column


class Log:
    """A column is converted when it is first asked for. One that the log lacks is all NaN."""

    def __init__(self, path: Path, rows: list[list[str]]) -> None:
        self._path, self._columns = path, dict[str, np.ndarray]()
        self.names, *self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            return np.full(len(self), np.nan)
        if name not in self._columns:
            index = self.names.index(name)
            self._columns[name] = np.array(*typed_column(self._path, name, [r[index] for r in self._rows]))
        return self._columns[name]

    def curve(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The frames and the values of the rows in which the column is filled."""
        filled = np.isfinite(self[name])
        return self["frames"][filled], self[name][filled]

    def last(self, name: str) -> float | None:
        values = self.curve(name)[1]
        return float(values[-1]) if len(values) else None


@dataclass
class RunState:
    """`champion` is the saved policy's `info`, and `frames` are those in the logs."""

    folder: Path
    config: Config
    champion: dict[str, Any]
    frames: int
    is_live: bool
    log: Callable[[str], Log]
    """Reads the log of that name."""

    @cached_property
    def progress(self) -> Log:
        return self.log("progress")

    @property
    def is_at_limit(self) -> bool:
        return self.frames >= self.config.frames

    @property
    def standing(self) -> str:
        if self.is_at_limit:
            return f"has taken all of its {self.frames:,} frames"
        verb = "is running, and has taken" if self.is_live else "has stopped after"
        return f"{verb} {self.frames:,} of {self.config.frames:,} frames"

    def train_longer(self, factor: int, least: int = 0) -> Remedy:
        if self.is_live:
            return Remedy("Let it run, and look again later:", "diagnose")
        if not self.is_at_limit:
            return Remedy("Let it take the rest of its frames:", "resume")
        return Remedy("Give it more frames:", "resume", {"frames": max(factor * self.frames, least)})


def value_at(curve: tuple[np.ndarray, np.ndarray], frames: float) -> float:
    """The latest value by then, or the first if there was none yet."""
    return float(curve[1][max(int(np.searchsorted(curve[0], frames, "right")) - 1, 0)])

"""The archive of MAP-Elites: a grid over behaviour that keeps the fittest genome of each cell."""

import math
from typing import Any

import numpy as np

MOST_CELLS = 10_000_000


class Archive:
    """`rows` has named arrays with a row per filled cell; `fitness` and `behaviour` are among them.

    Behaviour outside `low` to `high` goes to a cell at the edge. Along an entry that `grows`, the range
    doubles instead, and cells merge.
    """

    def __init__(self, shape: tuple[int, ...], low: np.ndarray, high: np.ndarray, grows: np.ndarray) -> None:
        self.shape, self.low, self.high, self._grows = shape, low.copy(), high.copy(), grows
        self._row_of = np.full(math.prod(shape), -1, np.int32)
        self._store: dict[str, np.ndarray] = {}
        self.size = 0

    @property
    def rows(self) -> dict[str, np.ndarray]:
        return {name: array[: self.size] for name, array in self._store.items()}

    @property
    def coverage(self) -> float:
        return self.size / len(self._row_of)

    def cells(self, behaviour: np.ndarray) -> np.ndarray:
        """The cell `[N, entries]` of each behaviour."""
        shape = np.array(self.shape)
        return np.clip((behaviour - self.low) / (self.high - self.low) * shape, 0, shape - 1).astype(int)

    def add(self, **entries: np.ndarray) -> np.ndarray:
        """Indices of the entries that took a cell. Fitness and behaviour must be finite."""
        if self._grows.any() and self._widen(entries["behaviour"]) and self.size:
            earlier = {name: array.copy() for name, array in self.rows.items()}
            self._row_of[:], self.size = -1, 0
            self._insert(earlier)
        return self._insert(entries)

    def _widen(self, behaviour: np.ndarray) -> bool:
        least, most, widened = behaviour.min(axis=0), behaviour.max(axis=0), False
        while True:
            below, above = self._grows & (least < self.low), self._grows & (most > self.high)
            if not (below | above).any():
                return widened
            width, widened = self.high - self.low, True
            self.low, self.high = self.low - below * width, self.high + (above & ~below) * width

    def _insert(self, entries: dict[str, np.ndarray]) -> np.ndarray:
        fitness = entries["fitness"]
        cells = np.ravel_multi_index(tuple(self.cells(entries["behaviour"]).T), self.shape)
        order = np.argsort(-fitness, kind="stable")
        best = order[np.unique(cells[order], return_index=True)[1]]
        self._reserve_rows(entries, self.size + len(best))
        rows = self._row_of[cells[best]]
        is_new = rows < 0
        wins = is_new | (fitness[best] > self._store["fitness"][rows])
        rows[is_new] = self._row_of[cells[best[is_new]]] = self.size + np.arange(is_new.sum())
        self.size += int(is_new.sum())
        rows, winners = rows[wins], best[wins]
        for name, array in entries.items():
            self._store[name][rows] = array[winners]
        return np.asarray(winners)

    def _reserve_rows(self, entries: dict[str, np.ndarray], rows: int) -> None:
        if self._store and len(self._store["fitness"]) >= min(rows, len(self._row_of)):
            return
        kept = self.rows
        for name, array in entries.items():
            self._store[name] = np.zeros((min(2 * rows, len(self._row_of)), *array.shape[1:]), array.dtype)
            self._store[name][: self.size] = kept.get(name, 0)

    def state(self) -> dict[str, Any]:
        grid = {"shape": list(self.shape), "low": self.low, "high": self.high, "grows": self._grows}
        return grid | {"rows": self.rows}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Archive":
        archive = cls(tuple(state["shape"]), state["low"], state["high"], state["grows"])
        archive._store = {name: array.copy() for name, array in state["rows"].items()}
        cells = archive.cells(state["rows"]["behaviour"])
        archive.size = len(cells)
        archive._row_of[np.ravel_multi_index(tuple(cells.T), archive.shape)] = np.arange(len(cells))
        return archive

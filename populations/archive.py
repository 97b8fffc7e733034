"""The archive of MAP-Elites: a grid over behaviour that keeps the fittest genome of each cell."""

import math
from typing import Any

import numpy as np

MOST_CELLS = 10_000_000
# In cells. A behaviour on an edge, such as 0.29 of 100 cells from 0 to 1, may be rounded to just below it.
_EDGE_TOLERANCE = 1e-8


class Archive:
    """`rows` has named arrays with a row per filled cell; `fitness`, `behaviour` and `cell` are among them.

    Behaviour outside `low` to `high` goes to a cell at the edge. Along an entry that `grows`, the range
    doubles instead, and cells merge.
    """

    def __init__(self, shape: tuple[int, ...], low: np.ndarray, high: np.ndarray, grows: np.ndarray) -> None:
        self.shape, self.low, self.high, self._grows = shape, low.copy(), high.copy(), grows
        self._row_of = np.full(math.prod(shape), -1, np.int32)
        self._can_grow = bool(grows.any())
        self._cell_counts = np.array(shape)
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
        places = (behaviour - self.low) / (self.high - self.low) * self._cell_counts + _EDGE_TOLERANCE
        return np.minimum(np.maximum(places, 0), self._cell_counts - 1).astype(int)

    def add(self, **entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Indices of the entries that took a cell, and their rows. Fitness and behaviour must be finite."""
        if self._can_grow and self._widen(entries["behaviour"]) and self.size:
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

    def _insert(self, entries: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        fitness = entries["fitness"]
        cells = np.ravel_multi_index(tuple(self.cells(entries["behaviour"]).T), self.shape)
        entries = entries | {"cell": cells}
        self._reserve_rows(entries, self.size + len(cells))
        rows = self._row_of[cells]
        hopeful = np.nonzero((rows < 0) | (fitness > self._store["fitness"][rows]))[0]
        if not len(hopeful):
            return hopeful, hopeful
        hopeful = hopeful[np.lexsort((-fitness[hopeful], cells[hopeful]))]
        # The first of each cell is its fittest.
        winners = hopeful[np.concatenate([[True], cells[hopeful[1:]] != cells[hopeful[:-1]]])]
        if len(new := winners[rows[winners] < 0]):
            rows[new] = self._row_of[cells[new]] = np.arange(self.size, self.size + len(new))
            self.size += len(new)
        rows = rows[winners]
        for name, array in entries.items():
            self._store[name][rows] = array[winners]
        return winners, rows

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
        archive.size = len(state["rows"]["cell"])
        archive._row_of[state["rows"]["cell"]] = np.arange(archive.size)
        return archive

"""Proportional prioritised replay (Schaul et al. 2016). Each learner has its own priorities."""

from typing import Any

import numpy as np

from portfolio.replay.store import Replay

# Keeps a step that the critic predicts exactly from never being drawn again.
_LEAST_ERROR = 1e-3


class SumTree:
    """A binary tree in one array: node n has the children 2n and 2n + 1, and the root is node 1.

    A parent is always recomputed from its children. So no rounding error builds up, and the tree
    is a function of its leaves, which is all that a checkpoint needs.
    """

    def __init__(self, capacity: int) -> None:
        self._depth = (capacity - 1).bit_length()
        self._first_leaf = 1 << self._depth
        self._nodes = np.zeros(2 * self._first_leaf)
        self.leaves = self._nodes[self._first_leaf :]

    @property
    def total(self) -> float:
        return float(self._nodes[1])

    def set(self, rows: np.ndarray, values: np.ndarray | float) -> None:
        self.leaves[rows] = values
        nodes, changed = self._nodes, rows + self._first_leaf
        for level in reversed(range(self._depth)):
            width = 1 << level
            if width <= 4 * len(changed):  # adding up a whole level is quicker than picking from it
                nodes[width : 2 * width] = (
                    nodes[2 * width : 4 * width : 2] + nodes[2 * width + 1 : 4 * width : 2]
                )
            else:
                left = changed & ~1
                changed = changed >> 1
                nodes[changed] = nodes.take(left) + nodes.take(left + 1)

    def find(self, shares: np.ndarray) -> np.ndarray:
        """The rows at which the running sum of the leaves passes these shares of the total."""
        node, rest = np.ones(shares.shape, np.int64), shares * self.total
        for _ in range(self._depth):
            node += node
            left = self._nodes.take(node)
            beyond = rest >= left
            rest -= left * beyond
            node += beyond
        return node - self._first_leaf


class Priorities:
    """A row is drawn in proportion to its last error to the power `exponent`.

    A step that this learner has not seen gets the highest priority that it has given so far.
    """

    MOST_BYTES_PER_STEP = 32

    def __init__(self, replay: Replay, exponent: float, importance_exponent: float) -> None:
        self._replay, self._exponent, self._importance_exponent = replay, exponent, importance_exponent
        self._tree, self._highest, self._written = SumTree(replay.capacity), 1.0, 0

    def choose(self, updates: int, batch: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows `[updates, batch]`, and their importance weights, whose mean in each batch is 1."""
        replay = self._replay
        if self._written < replay.written:
            new = np.arange(max(self._written, replay.written - replay.capacity), replay.written)
            self._tree.set(new % replay.capacity, self._highest)
            self._written = replay.written
        shares = (np.arange(batch) + rng.random((updates, batch))) / batch
        # Rounding can carry a search past the last row that is in use.
        rows = np.minimum(self._tree.find(shares), len(replay) - 1)
        weights = self._tree.leaves.take(rows) ** -self._importance_exponent
        return rows, weights / weights.mean(axis=1, keepdims=True)

    def record(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """Set these rows' priorities from their absolute errors, unless the learner has diverged."""
        # In float32, so that a checkpoint can hold them exactly in that type.
        priorities = (errors.ravel().astype(np.float32) + _LEAST_ERROR) ** self._exponent
        if np.isfinite(priorities).all():
            self._tree.set(rows.ravel(), priorities)
            self._highest = max(self._highest, float(priorities.max()))

    def state(self) -> dict[str, Any]:
        leaves = self._tree.leaves[: min(self._written, self._replay.capacity)]
        return {"leaves": leaves.astype(np.float32), "highest": self._highest, "written": self._written}

    def restore(self, state: dict[str, Any]) -> None:
        self._tree = SumTree(self._replay.capacity)
        self._tree.set(np.arange(len(state["leaves"])), state["leaves"])
        self._highest, self._written = state["highest"], state["written"]

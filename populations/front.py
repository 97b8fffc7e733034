"""The Pareto front of all that a search has found. Every objective is maximised."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from populations.niching import crowding

MOST_POINTS, MOST_OBJECTIVES = 5000, 31
# Beyond this, the exact hypervolume of thousands of points takes minutes.
_MOST_OBJECTIVES_FOR_EXACT, _SAMPLES = 4, 2048


class Front:
    """`objectives` and `genomes` have a row per point that no other dominates, by the first objective.

    Past `MOST_POINTS`, the most crowded are dropped.
    """

    def __init__(self, objectives: np.ndarray, genomes: np.ndarray) -> None:
        self.objectives, self.genomes = objectives, genomes

    def __len__(self) -> int:
        return len(self.objectives)

    def joined(self, objectives: np.ndarray, genomes: np.ndarray) -> "Front":
        """The front of these points and its own. Of equal points, the earlier stays."""
        import moocore

        objectives, genomes = np.vstack([self.objectives, objectives]), np.vstack([self.genomes, genomes])
        kept = np.unique(objectives, axis=0, return_index=True)[1]
        if len(kept) > 1:
            kept = kept[moocore.is_nondominated(objectives[kept], maximise=True)]
        if len(kept) > MOST_POINTS:
            kept = kept[np.sort(np.argsort(-crowding(objectives[kept]), kind="stable")[:MOST_POINTS])]
        return Front(objectives[kept], genomes[kept])

    def hypervolume(self, reference: ArrayLike) -> float:
        """The volume that the front dominates above `reference`. With over four objectives, an estimate."""
        import moocore

        reference = np.broadcast_to(np.asarray(reference, float), self.objectives.shape[1])
        gains = self.objectives[(self.objectives > reference).all(axis=1)] - reference
        if not len(gains):
            return 0.0
        origin, units = np.zeros(len(reference)), gains.max(axis=0)
        if len(reference) <= _MOST_OBJECTIVES_FOR_EXACT:
            return float(moocore.hypervolume(gains, origin, maximise=True))
        # The estimate is only good for objectives of like size.
        return float(
            moocore.hv_approx(gains / units, origin, maximise=True, nsamples=_SAMPLES) * units.prod()
        )


class FrontRecorder:
    """Collects points, and filters them only now and then, since a front is far larger than a generation."""

    def __init__(self) -> None:
        self._front: Front | None = None
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._waiting_points = 0

    @property
    def width(self) -> int | None:
        """The number of objectives, once there have been any."""
        return None if self._front is None else self._front.objectives.shape[1]

    def add(self, objectives: np.ndarray, genomes: np.ndarray, is_feasible: np.ndarray) -> None:
        is_feasible = is_feasible & np.isfinite(objectives).all(axis=1)
        if self._front is None:
            self._front = Front(objectives[:0], genomes[:0])
        self._waiting.append((objectives[is_feasible], genomes[is_feasible]))
        self._waiting_points += len(self._waiting[-1][0])
        if self._waiting_points >= max(len(self._front), MOST_POINTS // 10):
            self._front, self._waiting, self._waiting_points = self.front(), [], 0

    def front(self) -> Front | None:
        """None before the first `add`. Asking changes nothing, so it does not matter when a run saves."""
        if self._front is None or not self._waiting:
            return self._front
        return self._front.joined(*map(np.vstack, zip(*self._waiting, strict=True)))

    def state(self) -> dict[str, Any] | None:
        return None if self._front is None else vars(self._front) | {"waiting": self._waiting}

    def restore(self, state: dict[str, Any] | None) -> None:
        self._front = None if state is None else Front(state["objectives"], state["genomes"])
        self._waiting = [] if state is None else [(each[0], each[1]) for each in state["waiting"]]
        self._waiting_points = sum(len(objectives) for objectives, _ in self._waiting)

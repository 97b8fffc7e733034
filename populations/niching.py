"""Selection operators that use more than fitness, to keep a population diverse. They are meant as examples.

They follow the rules of `selection`, and take a `context`. A class is made once per run, from the SPEC's
options. It may have `state` and `restore`, and `survivors`, which then chooses the elites.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from populations.breeding import best_of
from populations.constraints import penalised
from populations.context import Context
from populations.selection import tournament, universal

__all__ = ["Novelty", "Nsga2", "Sharing", "lexicase"]

_ROWS_AT_ONCE = 256


def lexicase(
    fitness: np.ndarray, count: int, rng: np.random.Generator, *, context: Context, epsilon: float = 1.0
) -> np.ndarray:
    """La Cava et al. 2016: for each parent, go through the cases in a random order, and keep only the
    members that are within `epsilon` median absolute deviations of the best that is left.
    """
    _require(0 <= epsilon < np.inf, "epsilon must be 0 or more")
    finite = _finite_members(fitness, context.returns, context.violation)
    if not len(finite):
        return tournament(fitness, count, rng)
    cases = context.returns[finite].T
    tolerance = epsilon * np.median(np.abs(cases - np.median(cases, axis=1, keepdims=True)), axis=1)
    left = np.ones((count, len(finite)), bool)
    for case in rng.random((len(cases), count)).argsort(axis=0):  # a case for each parent
        scores = np.where(left, cases[case], -np.inf)
        left &= scores >= (scores.max(axis=1) - tolerance[case])[:, None]
        if left.sum() == count:
            break
    return finite[np.where(left, rng.random(left.shape), -1).argmax(axis=1)]


class Novelty:
    """Lehman and Stanley 2011: tournaments of `size` by the mean distance to the nearest behaviours.

    Those come from the population and from an archive, which a random `share` of each generation enters,
    and which keeps the newest `capacity`.
    """

    needs_behaviour = True

    def __init__(
        self, *, neighbours: int = 10, share: float = 0.1, capacity: int = 2000, size: int = 3
    ) -> None:
        _require_counts(neighbours=neighbours, capacity=capacity, size=size)
        _require(0 <= share <= 1, "share must be from 0 to 1")
        self._neighbours, self._share, self._capacity, self._size = neighbours, share, capacity, size
        self._archive: np.ndarray | None = None

    def survivors(
        self, fitness: np.ndarray, count: int, rng: np.random.Generator, *, context: Context
    ) -> np.ndarray:
        return best_of(
            penalised(novelty(fitness, context, self._neighbours, self._archive), context.violation), count
        )

    def __call__(
        self, fitness: np.ndarray, count: int, rng: np.random.Generator, *, context: Context
    ) -> np.ndarray:
        scores = novelty(fitness, context, self._neighbours, self._archive)
        added = _behaviour(context)[np.isfinite(scores) & (rng.random(len(scores)) < self._share)]
        if len(added):
            known = added if self._archive is None else np.concatenate([self._archive, added])
            self._archive = known[-self._capacity :]
        return tournament(penalised(scores, context.violation), count, rng, size=self._size)

    def state(self) -> dict[str, Any]:
        return {"archive": self._archive}

    def restore(self, state: dict[str, Any]) -> None:
        self._archive = state["archive"]


class Sharing:
    """Goldberg and Richardson 1987: fitness above the worst is divided by the niche count within `radius`.

    Distance is `on` genomes or behaviour. A radius of 0 stands for half the typical distance.
    """

    def __init__(self, *, radius: float = 0.0, on: str = "genomes") -> None:
        _require(0 <= radius < np.inf, "radius must be 0 or more")
        _require(on in ("genomes", "behaviour"), "on must be genomes or behaviour")
        self._radius, self.needs_behaviour = radius, on == "behaviour"

    def __call__(
        self, fitness: np.ndarray, count: int, rng: np.random.Generator, *, context: Context
    ) -> np.ndarray:
        points = _behaviour(context) if self.needs_behaviour else context.genomes
        finite, shared = _finite_members(fitness, points), np.full(len(fitness), np.nan)
        if len(finite):
            points, above_worst = points[finite].astype(float), fitness[finite] - fitness[finite].min()
            radius = self._radius or np.sqrt(points.var(axis=0).sum() / 2) or 1.0
            niche_counts = [
                np.maximum(1 - rows / radius, 0).sum(axis=1) for rows in _distances(points, points)
            ]
            shared[finite] = (above_worst if above_worst.any() else 1) / np.maximum(
                np.concatenate(niche_counts), 1
            )
        return universal(shared, count, rng)


class Nsga2:
    """Deb et al. 2002: survivors and tournaments use Pareto front, and then crowding distance.

    `objectives` are joined by +, and each is maximised, or with a leading - minimised: return, length,
    novelty, behaviour (each entry), cases (each episode), or the name of a tracked info entry. Infeasible
    members come after every front, by their violation.
    """

    def __init__(self, *, objectives: str = "return+novelty") -> None:
        _require(isinstance(objectives, str), "objectives must be names joined by +, as in return+-cost")
        self._names = [name.strip() for name in objectives.split("+")]
        self.needs_behaviour = any(name.lstrip("-") in ("novelty", "behaviour") for name in self._names)

    def survivors(
        self, fitness: np.ndarray, count: int, rng: np.random.Generator, *, context: Context
    ) -> np.ndarray:
        return best_of(self._rank_and_crowding(fitness, context), count)

    def __call__(
        self, fitness: np.ndarray, count: int, rng: np.random.Generator, *, context: Context
    ) -> np.ndarray:
        return tournament(self._rank_and_crowding(fitness, context), count, rng, size=2)

    def _rank_and_crowding(self, fitness: np.ndarray, context: Context) -> np.ndarray:
        """Minus the number of the front, plus a crowding distance that is scaled to below 1."""
        values = np.column_stack([_objective(name, fitness, context) for name in self._names])
        finite, scores = _finite_members(fitness, values, context.violation), np.full(len(fitness), np.nan)
        for number, front in enumerate(fronts(values[finite])):
            scores[finite[front]] = np.arctan(crowding(values[finite[front]])) / 2 - number
        return penalised(scores, context.violation)


OPERATORS: dict[str, Callable[..., Any]] = {
    "lexicase": lexicase,
    "novelty": Novelty,
    "sharing": Sharing,
    "nsga2": Nsga2,
}


def novelty(
    fitness: np.ndarray, context: Context, neighbours: int, archive: np.ndarray | None = None
) -> np.ndarray:
    """The mean distance to the nearest behaviours, with each entry standardised. NaN for a faulty member."""
    finite, scores = _finite_members(fitness, _behaviour(context)), np.full(len(fitness), np.nan)
    if len(finite):
        known = _behaviour(context)[finite]
        known = known if archive is None else np.concatenate([known, archive])
        deviation = known.std(axis=0)
        known = known / np.where(deviation > 1e-12 * np.abs(known).max(axis=0), deviation, np.inf)
        nearest = min(neighbours, len(known) - 1)  # besides itself
        sums = [
            np.partition(rows, nearest, axis=1)[:, : nearest + 1].sum(axis=1)
            for rows in _distances(known[: len(finite)], known)
        ]
        scores[finite] = np.concatenate(sums) / max(nearest, 1)
    return scores


def fronts(values: np.ndarray) -> Iterator[np.ndarray]:
    """Non-dominated sorting: the indices of each Pareto front in turn, with every column maximised."""
    no_worse = np.ones((len(values), len(values)), bool)
    for column in values.T:
        no_worse &= column[:, None] >= column
    dominates = no_worse & ~no_worse.T
    dominated_by = dominates.sum(axis=0)
    while len(front := np.flatnonzero(dominated_by == 0)):
        yield front
        dominated_by -= dominates[front].sum(axis=0)
        dominated_by[front] = -1


def crowding(values: np.ndarray) -> np.ndarray:
    """Crowding distance: the gap between a row's neighbours, summed over columns. Infinite at the ends."""
    distances = np.zeros(len(values))
    for column in values.T:
        order = np.argsort(column, kind="stable")
        if width := column[order[-1]] - column[order[0]]:
            distances[order[1:-1]] += (column[order[2:]] - column[order[:-2]]) / width
            distances[order[[0, -1]]] = np.inf
    return distances


def _objective(name: str, fitness: np.ndarray, context: Context) -> np.ndarray:
    if name.startswith("-"):
        return -_objective(name[1:], fitness, context)
    if name == "novelty":
        return novelty(fitness, context, neighbours=10)
    known = {"return": fitness, "length": context.lengths.mean(axis=1), "cases": context.returns}
    known |= context.info
    found = _behaviour(context) if name == "behaviour" else known.get(name.replace(":", "_"))
    if found is None:
        raise ValueError(
            f"there is no objective {name!r}. Choose from novelty, behaviour, {', '.join(known)}, or add "
            "it to --track-info"
        )
    return found


def _behaviour(context: Context) -> np.ndarray:
    if context.behaviour is None:
        raise ValueError("it needs the members' behaviour, and none was given")
    return context.behaviour


def _finite_members(fitness: np.ndarray, rows: np.ndarray, violation: np.ndarray | None = None) -> np.ndarray:
    """With a `violation`, only the feasible ones."""
    is_finite = np.isfinite(fitness) & np.isfinite(rows).all(axis=1)
    return np.flatnonzero(is_finite if violation is None else is_finite & (violation == 0))


def _distances(points: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    """`[points, others]`, a few rows at a time, so that a large population fits in memory."""
    centre = others.mean(axis=0)
    points, others = points - centre, others - centre
    lengths = (others**2).sum(axis=1)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = points[start : start + _ROWS_AT_ONCE]
        yield np.sqrt(np.maximum((rows**2).sum(axis=1)[:, None] + lengths - 2 * rows @ others.T, 0))


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _require_counts(**options: int) -> None:
    for name, value in options.items():
        _require(isinstance(value, int) and value >= 1, f"{name} must be a whole number of 1 or more")

"""Selection operators: which members become parents.

Every operator is a function ``(fitness, count, rng, **options) -> indices`` that returns exactly `count`
indices into `fitness`, repeats allowed, in no meaningful order. Higher fitness is better, tied members
have equal chances, and a non-finite fitness (NaN or either infinity) ranks last.

See Blickle and Thiele 1996, "A comparison of selection schemes used in evolutionary algorithms".
"""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["proportional", "random", "rank", "softmax", "tournament", "truncation", "universal"]

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
LARGEST_TOURNAMENT = 10_000


def tournament(fitness: ArrayLike, count: int, rng: np.random.Generator, *, size: int = 3) -> Indices:
    """Each parent is the best of `size` members drawn with replacement."""
    if not _is_whole(size) or size < 1:
        raise ValueError(f"size must be a whole number of at least 1, not {size!r}. Try tournament,size=3.")
    if size > LARGEST_TOURNAMENT:
        raise ValueError(f"size may be {LARGEST_TOURNAMENT:,} at most, not {size:,}. Try truncation instead.")
    scores = _scores(fitness, count)
    entrants = uniform_indices(len(scores), (count, size), rng)
    # Entrants come in random order, so argmax's preference for the first of equals favours nobody.
    return entrants[np.arange(count), scores[entrants].argmax(axis=1)]


def truncation(fitness: ArrayLike, count: int, rng: np.random.Generator, *, fraction: float = 0.5) -> Indices:
    """Parents are drawn uniformly from the best `fraction` of the members, rounded up."""
    if not (_is_number(fraction) and 0 < fraction <= 1):
        raise ValueError(
            f"fraction must be above 0 and at most 1, not {fraction!r}. Try truncation,fraction=0.5."
        )
    scores = _scores(fitness, count)
    places = max(1, math.ceil(round(fraction * len(scores), 9)))  # 0.28 * 25 is a hair above 7
    worse, tied = _worse_and_tied(scores)
    better = len(scores) - worse - tied
    # Members tied at the cut share the places that are left.
    weights = np.clip((places - better) / tied, 0, 1)
    return _roulette(weights * np.isfinite(scores), count, rng)


def rank(fitness: ArrayLike, count: int, rng: np.random.Generator, *, pressure: float = 2.0) -> Indices:
    """Linear ranking: the best member gets `pressure` times an even share, the worst `2 - pressure` times."""
    if not (_is_number(pressure) and 1 <= pressure <= 2):
        raise ValueError(f"pressure must be from 1 to 2, not {pressure!r}. Try rank,pressure=1.8.")
    scores = _scores(fitness, count)
    worse, tied = _worse_and_tied(scores)
    position = (worse + (tied - 1) / 2) / max(1, len(scores) - 1)
    return _roulette(2 - pressure + 2 * (pressure - 1) * position, count, rng)


def proportional(
    fitness: ArrayLike, count: int, rng: np.random.Generator, *, window: bool = False
) -> Indices:
    """Roulette wheel: chances are proportional to fitness.

    Fitness is measured from zero, or from the worst member if that is negative or `window` is true.
    """
    return _roulette(_wheel(_scores(fitness, count), window), count, rng)


def universal(fitness: ArrayLike, count: int, rng: np.random.Generator, *, window: bool = False) -> Indices:
    """Stochastic universal sampling (Baker 1987): `proportional`'s wheel, spun once with `count` pointers.

    Each member gets its expected number of children, rounded up or down.
    """
    weights = _wheel(_scores(fitness, count), window)
    pointers = (rng.random() + np.arange(count)) / max(1, count)
    # The pointers meet members in order; unshuffled, neighbouring parents would be crossed with themselves.
    return rng.permutation(_members_at(pointers, weights))


def softmax(
    fitness: ArrayLike,
    count: int,
    rng: np.random.Generator,
    *,
    temperature: float = 1.0,
    standardise: bool = True,
) -> Indices:
    """Boltzmann selection: chances are proportional to ``exp(fitness / temperature)``.

    With `standardise`, the temperature is in standard deviations of the population's fitness, so that one
    value suits tasks whose returns differ in scale. Without it, it is in units of fitness.
    """
    if not (_is_number(temperature) and temperature > 0):
        raise ValueError(f"temperature must be above 0, not {temperature!r}. Try softmax,temperature=1.")
    _check_switch("standardise", standardise)
    scores = _scores(fitness, count)
    finite = np.isfinite(scores)
    weights = np.zeros(len(scores))
    if finite.any():
        values = scores[finite]
        if standardise:
            values = _unit_scale(values)
            values = values / (values.std() or 1.0)
        with np.errstate(over="ignore", under="ignore"):  # a huge gap becomes -inf, and so a weight of 0
            weights[finite] = np.exp((values - values.max()) / temperature)
    return _roulette(weights, count, rng)


def random(fitness: ArrayLike, count: int, rng: np.random.Generator) -> Indices:
    """The control: parents are drawn uniformly, whatever their fitness."""
    return rng.integers(len(_scores(fitness, count)), size=count)


OPERATORS: dict[str, Callable[..., Indices]] = {
    each.__name__: each for each in (tournament, truncation, rank, proportional, universal, softmax, random)
}


def uniform_indices(stop: int, shape: int | tuple[int, ...], rng: np.random.Generator) -> Indices:
    """`rng.integers`, which for a small generation takes several times as long."""
    return (rng.random(shape) * stop).astype(np.int64)


def _scores(fitness: ArrayLike, count: int) -> Floats:
    """Check the arguments that all operators share; return fitness with every non-finite value at -inf."""
    values = np.asarray(fitness, dtype=np.float64)
    if values.ndim != 1 or len(values) == 0:
        raise ValueError(
            f"fitness has shape {values.shape}. Pass one number per member, for 1 or more members."
        )
    if not _is_whole(count) or count < 0:
        raise ValueError(f"count is {count!r}. Pass the number of parents wanted: a whole number, 0 or more.")
    return np.where(np.isfinite(values), values, -np.inf)


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _check_switch(name: str, value: object) -> None:
    if value not in (True, False):
        raise ValueError(f"{name} is a switch, not {value!r}. Write {name}=true or {name}=false.")


def _worse_and_tied(scores: Floats) -> tuple[Indices, Indices]:
    """For each member: how many are worse, and how many (itself included) are tied with it."""
    ordered = np.sort(scores)
    worse = np.searchsorted(ordered, scores, side="left")
    return worse, np.searchsorted(ordered, scores, side="right") - worse


def _unit_scale(values: Floats) -> Floats:
    """Scale into [-1, 1], so that sums, differences and squares cannot overflow."""
    return values / (np.abs(values).max() or 1.0)


def _wheel(scores: Floats, window: bool) -> Floats:
    """Each member's slice of the roulette wheel."""
    _check_switch("window", window)
    finite = np.isfinite(scores)
    weights = np.zeros(len(scores))
    if finite.any():
        values = _unit_scale(scores[finite])
        slices = values - (values.min() if window else min(0.0, values.min()))
        weights[finite] = slices if slices.any() else 1.0
    return weights


def _roulette(weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    return _members_at(rng.random(count), weights)


def _members_at(pointers: Floats, weights: Floats) -> Indices:
    """The members under `pointers` (in [0, 1]) on a wheel; one with no weight at all is split evenly."""
    if not weights.any():
        weights = np.ones(len(weights))
    edges = np.cumsum(weights)
    members = np.searchsorted(edges / edges[-1], pointers, side="right")
    # Rounding can put a pointer on the last edge itself.
    return np.minimum(members, np.flatnonzero(weights)[-1])

"""Mutation and crossover of bit strings and permutations, with the signatures of `mutation` and `crossover`.

See Eiben and Smith 2015, "Introduction to Evolutionary Computing", chapter 4.
"""

from collections.abc import Callable

import numpy as np

from populations.networks.layout import Layout

__all__ = ["flip", "insertion", "inversion", "one_point", "order", "pmx", "swap", "two_point"]


def flip(genomes: np.ndarray, layout: Layout, rng: np.random.Generator, *, genes: float = 1.0) -> np.ndarray:
    """Standard bit mutation: each of n bits flips with the chance `genes` / n, so at times none does."""
    if not 0 < genes <= genomes.shape[1]:
        raise ValueError(f"genes must be above 0 and at most the {genomes.shape[1]} bits, not {genes}")
    return genomes ^ (rng.random(genomes.shape) < genes / genomes.shape[1])


def swap(genomes: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """Two genes change places."""
    (one, other), places = _two_places(len(genomes), genomes.shape[1], rng), np.arange(genomes.shape[1])
    return np.take_along_axis(genomes, np.select([places == one, places == other], [other, one], places), 1)


def inversion(genomes: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """A stretch of two or more genes is reversed. In a tour, this is the 2-opt move."""
    (start, end), places = (
        np.sort(_two_places(len(genomes), genomes.shape[1], rng), axis=0),
        np.arange(genomes.shape[1]),
    )
    is_inside = (start <= places) & (places <= end)
    return np.take_along_axis(genomes, np.where(is_inside, start + end - places, places), 1)


def insertion(genomes: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """One gene moves to another place, and those in between close the gap."""
    (old, new), places = _two_places(len(genomes), genomes.shape[1], rng), np.arange(genomes.shape[1])
    shifted = places + ((old <= places) & (places < new)) - ((new < places) & (places <= old))
    return np.take_along_axis(genomes, np.where(places == new, old, shifted), 1)


def one_point(first: np.ndarray, second: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """The genes before a random cut come from the first parent, and the rest from the second."""
    cuts = rng.integers(1, max(2, first.shape[1]), (len(first), 1))
    return np.where(np.arange(first.shape[1]) < cuts, first, second)


def two_point(first: np.ndarray, second: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """The genes between two random cuts come from the second parent."""
    return np.where(_stretches(first, rng)[0], second, first)


def order(first: np.ndarray, second: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """Order crossover (Davis 1985): a stretch of the first parent stays in place.

    From its end on, and wrapping round, the other genes follow in the order of the second parent.
    """
    is_kept, stop = _stretches(first, rng)
    rows, wrapped = np.arange(len(first))[:, None], (stop + np.arange(first.shape[1])) % first.shape[1]
    donors, is_free = second[rows, wrapped], ~is_kept[rows, wrapped]
    is_missing = ~is_kept[rows, first.argsort(axis=1)[rows, donors]]
    children = first.copy()
    children[np.nonzero(is_free)[0], wrapped[is_free]] = donors[is_missing]
    return children


def pmx(first: np.ndarray, second: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """Partially mapped crossover (Goldberg and Lingle 1985): a stretch of the first parent stays in place.

    The rest is the second parent's. A gene that the stretch has already gives way to the one it displaced.
    """
    is_kept, _ = _stretches(first, rng)
    place_in_first, children = first.argsort(axis=1), np.where(is_kept, first, second)
    rows, places = np.nonzero(~is_kept)
    while len(rows):
        sources = place_in_first[rows, children[rows, places]]
        is_repeated = is_kept[rows, sources]
        rows, places = rows[is_repeated], places[is_repeated]
        children[rows, places] = second[rows, sources[is_repeated]]
    return children


def _two_places(count: int, places: int, rng: np.random.Generator) -> np.ndarray:
    """`[2, count, 1]`: pairs of different places, all equally likely."""
    one = rng.integers(places, size=(count, 1))
    return np.array([one, (one + rng.integers(1, places, (count, 1))) % places])


def _stretches(genomes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Whether each gene lies between two random cuts, and the second cuts."""
    count, genes = genomes.shape
    start, stop = np.sort(_two_places(count, genes + 1, rng), axis=0)
    return (start <= np.arange(genes)) & (np.arange(genes) < stop), stop


MUTATIONS: dict[str, Callable[..., np.ndarray]] = {
    each.__name__: each for each in (flip, swap, inversion, insertion)
}
CROSSOVERS: dict[str, Callable[..., np.ndarray]] = {
    each.__name__: each for each in (one_point, two_point, order, pmx)
}

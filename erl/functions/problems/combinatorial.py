"""Problems on bit strings and permutations. An `instance` is the same in every run."""

from functools import lru_cache

import numpy as np

from erl.functions.problems.classic import Result, summed

_MOST_NEIGHBOURS = 8
# Contributions are whole multiples of this, so that their sums are exact and the optimum scores exactly 0.
_NK_UNIT = 2.0**-24


def onemax(genomes: np.ndarray, rng: np.random.Generator, *, noise: float = 0.0) -> Result:
    """Minus the number of zeros."""
    return summed(genomes - 1.0, rng, noise)


def leadingones(genomes: np.ndarray, rng: np.random.Generator, *, noise: float = 0.0) -> Result:
    """Minus the number of bits from the first zero on."""
    return summed(np.minimum.accumulate(genomes, axis=1) - 1.0, rng, noise)


def nk(
    genomes: np.ndarray, rng: np.random.Generator, *, noise: float = 0.0, k: int = 4, instance: int = 1
) -> Result:
    """Kauffman's NK landscape: the mean of a random number for each bit and the `k` after it, in a ring."""
    genes = genomes.shape[1]
    if type(k) is not int or not 0 <= k <= min(_MOST_NEIGHBOURS, genes - 1) or genes > 10_000:
        raise ValueError(
            f"k must be a whole number below genes, from 0 to {_MOST_NEIGHBOURS}, and genes at most 10,000"
        )
    table, optimum = _landscape(genes, k, instance)
    patterns = genomes[:, (np.arange(genes)[:, None] + np.arange(k + 1)) % genes] @ 2 ** np.arange(k, -1, -1)
    terms = table[np.arange(genes), patterns]
    result = summed((terms - optimum / genes) / genes, rng, noise)
    return result if noise else result | {"fitness": (terms.sum(axis=1) - optimum) / genes}


@lru_cache(maxsize=4)
def _landscape(genes: int, k: int, instance: int) -> tuple[np.ndarray, float]:
    """Each bit's contribution by its pattern, and the highest sum, which dynamic programming finds."""
    table = np.random.default_rng([genes, k, instance]).integers(2**24, size=(genes, 2 ** (k + 1))) * _NK_UNIT
    # The highest sum so far, by the ring's first k bits and by the last k bits that have been chosen.
    sums = np.where(np.eye(2**k, dtype=bool), 0.0, -np.inf)
    for contributions in table:
        sums = (sums.repeat(2, axis=1) + contributions).reshape(2**k, 2, 2**k).max(axis=1)
    return table, float(sums.diagonal().max())


def tsp(genomes: np.ndarray, rng: np.random.Generator, *, noise: float = 0.0, instance: int = 1) -> Result:
    """Minus the length of a round trip through random cities in the unit square."""
    stops = cities(genomes.shape[1], instance)[genomes]
    return summed(-np.abs(stops - np.roll(stops, -1, axis=1)), rng, noise)


@lru_cache(maxsize=4)
def cities(count: int, instance: int) -> np.ndarray:
    """Their places, as complex numbers."""
    return np.asarray(np.random.default_rng([count, instance]).random((count, 2)) @ [1, 1j])

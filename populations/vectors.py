"""Genomes that are not the weights of a network: real vectors, bit strings and permutations."""

import numpy as np
from numpy.typing import ArrayLike

from populations.networks.layout import BITS, PERMUTATION, REAL, Layout, Segment
from populations.species import GenomeType

MOST_GENES = 10_000_000


class Vectors(GenomeType):
    """`genome` is real, bits or permutation. A permutation holds each number from 0 to `genes` - 1 once.

    Real genes start uniformly from `low` to `high`. If `bounded`, children are clipped to that range.
    """

    name, network = "vector", None

    def __init__(
        self,
        genes: int,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        bounded: bool = True,
        genome: str = REAL,
    ) -> None:
        if isinstance(genes, bool) or not isinstance(genes, int | np.integer) or not 1 <= genes <= MOST_GENES:
            raise ValueError(f"genes must be a whole number from 1 to {MOST_GENES:,}, not {genes!r}")
        if genome not in (REAL, BITS, PERMUTATION):
            raise ValueError(f"genome must be {REAL}, {BITS} or {PERMUTATION}, not {genome!r}")
        if genome != REAL and (low is not None or high is not None):
            raise ValueError(f"genome={genome} has no range, so leave out low and high")
        if genome == PERMUTATION and genes < 2:
            raise ValueError("a permutation needs at least 2 genes")
        lowest, highest = {REAL: (-1, 1), BITS: (0, 1), PERMUTATION: (0, genes - 1)}[genome]
        ends = lowest if low is None else low, highest if high is None else high
        try:
            self.low, self.high = (np.broadcast_to(np.asarray(each, float), genes).copy() for each in ends)
        except (TypeError, ValueError):
            raise ValueError(f"low and high must each be one number, or a list of {genes}") from None
        if not (np.abs([self.low, self.high]).max() < 1e30 and (self.low < self.high).all()):
            raise ValueError("low must be below high, and both within 1e30 of zero")
        # Bits are as wide as any integer, so that a function's arithmetic on them cannot overflow.
        self.dtype = np.float64 if genome == REAL else np.int64
        # One layer of neurons with one input each, so that the operators for networks apply too.
        segments = (Segment("genes", "weight", (1, int(genes)), 0),)
        bounds = (self.low, self.high) if bounded and genome == REAL else None
        self.layout = self.prior_layout = Layout(segments, self.high - self.low, bounds, genome)

    def initial_genomes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """From equal generators, fewer members are the first rows of more."""
        draws = rng.random((count, self.layout.size))
        if self.layout.genome == REAL:
            return np.asarray(self.low + self.layout.span * draws)
        return (draws < 0.5 if self.layout.genome == BITS else draws.argsort(axis=1)).astype(self.dtype)

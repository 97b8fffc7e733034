"""Plain vectors: genomes that are not the weights of a network."""

import numpy as np
from numpy.typing import ArrayLike

from populations.networks.layout import Layout, Segment
from populations.species import GenomeType

MOST_GENES = 10_000_000


class Vectors(GenomeType):
    """Initial members are uniform from `low` to `high`. If `bounded`, children are clipped to that range."""

    name, network = "vector", None

    def __init__(
        self, genes: int, low: ArrayLike = -1.0, high: ArrayLike = 1.0, bounded: bool = True
    ) -> None:
        if isinstance(genes, bool) or not isinstance(genes, int | np.integer) or not 1 <= genes <= MOST_GENES:
            raise ValueError(f"genes must be a whole number from 1 to {MOST_GENES:,}, not {genes!r}")
        try:
            wanted = [np.broadcast_to(np.asarray(each, float), genes) for each in (low, high)]
        except (TypeError, ValueError):
            raise ValueError(f"low and high must each be one number, or a list of {genes}") from None
        if not (np.abs(wanted).max() < 1e30 and (wanted[0] < wanted[1]).all()):
            raise ValueError("low must be below high, and both within 1e30 of zero")
        # Rounded inward, so that no float32 gene lies outside the range that was asked for.
        lows, highs = (each.astype(np.float32) for each in wanted)
        self._low = np.where(lows < wanted[0], np.nextafter(lows, np.inf), lows)
        self._high = np.where(highs > wanted[1], np.nextafter(highs, -np.inf), highs)
        # One layer of neurons with one input each, so that the operators for networks apply too.
        segments = (Segment("genes", "weight", (1, int(genes)), 0),)
        bounds = (self._low, self._high) if bounded else None
        self.layout = self.prior_layout = Layout(segments, self._high - self._low, bounds)

    def initial_genomes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(self._low, self._high, (count, self.layout.size)).astype(np.float32)

"""Differential evolution."""

import numpy as np

from populations.breeding import Breeder, BreedingContext, Offspring
from populations.context import Context

_MEMBERS_PER_GENE, _MOST_DEFAULT_MEMBERS = 10, 1000


class DifferentialEvolution(Breeder):
    """Storn and Price 1997: DE/rand/1/bin, or with `base=best` DE/best/1/bin.

    Each member's mutant is a base plus `f` times the difference of two other members. Its trial vector takes
    each gene from the mutant with the chance `cr`, and one for certain, and replaces it unless it is worse.
    A generation holds the members, and then their trial vectors in the same order.
    """

    defaults = {"elite_share": 0.0}  # noqa: RUF012
    takes_migrants, needs_real_genes = False, True
    keeps_winner = reuses_scores = can_restart = True

    def __init__(self, *, f: float = 0.5, cr: float = 0.9, base: str = "rand") -> None:
        if not (0 < f <= 2 and 0 <= cr <= 1 and base in ("rand", "best")):
            raise ValueError("it needs 0 < f <= 2, a cr from 0 to 1, and rand or best as its base")
        self._weight, self._crossover_chance, self._starts_from_best = f, cr, base == "best"

    def default_population(self, genes: int) -> int:
        return min(_MEMBERS_PER_GENE * genes, _MOST_DEFAULT_MEMBERS)

    def start(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        if count < 4:
            raise self.error_type("The evolution de needs at least 4 members. Raise --population.")
        self.offspring_count = self._size = count
        return context.genomes

    def survivors(self, context: BreedingContext, count: int, rng: np.random.Generator) -> np.ndarray:
        places = np.arange(self._size)
        if len(context.fitness) == self._size:
            return places
        members, trials = np.where(np.isfinite(context.fitness), context.fitness, -np.inf).reshape(2, -1)
        return np.asarray(places + self._size * (trials >= members))

    def breed(self, context: BreedingContext, count: int, rng: np.random.Generator) -> Offspring:
        picked = context.survivors[_with_others(count, 3, rng)]
        if self._starts_from_best:
            picked[1] = context.survivors[0]
        members, bases, ones, others = context.genomes[picked]
        is_mutated = rng.random(members.shape) < self._crossover_chance
        is_mutated[np.arange(count), rng.integers(members.shape[1], size=count)] = True
        trials = np.where(is_mutated, bases + self._weight * (ones - others), members)
        if (bounds := context.layout.bounds) is not None:
            # Halfway to the bound (Zhang and Sanderson 2009). Clipped members would cease to differ.
            inside = trials.clip(*bounds)
            trials = np.where(trials == inside, trials, (members + inside) / 2)
        return Offspring(trials, picked[:2].T.tolist(), "crossover")


def _with_others(members: int, others: int, rng: np.random.Generator) -> np.ndarray:
    """`[1 + others, members]`: each member's index, and then random ones, with no repeat in a column."""
    picked = [np.arange(members)]
    for _ in range(others):
        draws = rng.integers(members - len(picked), size=members)
        for taken in np.sort(picked, axis=0):
            draws += draws >= taken
        picked.append(draws)
    return np.array(picked)

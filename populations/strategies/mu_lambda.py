"""The (mu + lambda) and (mu, lambda) evolutionary algorithms, and NSGA-II, which is one of the first kind."""

from typing import Any

import numpy as np

from populations.breeding import Breeder, BreedingContext, Offspring, Operators, rank
from populations.context import Context
from populations.strategies.genetic import Genetic

_MOST_MEMBERS = 10_000


class _MuLambda(Breeder):
    """The best `mu` members are the parents of `lambda` children. Of equals, the younger is preferred.

    0 chooses a default for either. The selection operator picks among the parents, by default uniformly.
    """

    defaults = {  # noqa: RUF012
        "selection": "random",
        "crossover_rate": 0.0,
        "mutation_rate": 1.0,
        "elite_share": 0.0,
    }
    operators = ("selection", "crossover", "mutation")
    takes_migrants, can_restart = False, True

    def __init__(self, operators: Operators, *, mu: int = 0, **others: Any) -> None:
        # No parameter can be called lambda.
        self._mu, self._lambda = mu, others.pop("lambda", 0)
        if others:
            raise ValueError(f"its options are mu and lambda, and not {min(others)}")
        if not all(type(each) is int and 0 <= each <= _MOST_MEMBERS for each in (self._mu, self._lambda)):
            raise ValueError(f"mu and lambda must be whole numbers of at most {_MOST_MEMBERS:,}")
        self._operators, self._genetic = operators, Genetic(operators)

    def _first(self, context: Context, count: int) -> np.ndarray:
        if count > len(context.genomes):
            raise self.error_type(f"This evolution starts with {count} members. Raise --population to that.")
        return context.genomes[:count]

    def _best(self, context: BreedingContext, rng: np.random.Generator) -> np.ndarray:
        select, members = self._operators.select, len(context.fitness)
        if members <= self._mu:
            return np.arange(members)
        if getattr(select, "chooses_survivors", False):
            return np.asarray(select.survivors(context.fitness, self._mu, rng, context=context))
        return members - 1 - rank(context.fitness[::-1])[: self._mu]

    def _children(
        self, parents: np.ndarray, context: BreedingContext, count: int, rng: np.random.Generator
    ) -> Offspring:
        parents = parents if len(parents) else np.arange(len(context.fitness))  # all were faulty
        if len(parents) == 1:
            first_parents = mates = parents.repeat(count)
        else:
            picked = self._operators.select(
                context.fitness[parents], 2 * count, rng, context=context.of(parents)
            )
            first_parents, mates = rng.permutation(parents[picked]).reshape(2, count)
        return self._genetic.children(context, first_parents, mates, rng)


class Plus(_MuLambda):
    """Parents and children compete for the `mu` places. Both numbers default to the population's size.

    With `mu=1,lambda=1` and standard bit mutation, this is the (1+1) EA.
    """

    keeps_winner = reuses_scores = True

    def default_population(self, genes: int) -> int | None:
        return self._mu if self._mu and self._lambda else None

    def start(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        self._mu = self._mu or count
        self.offspring_count = self._lambda = self._lambda or count
        return self._first(context, self._mu)

    def survivors(self, context: BreedingContext, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._best(context, rng)

    def breed(self, context: BreedingContext, count: int, rng: np.random.Generator) -> Offspring:
        return self._children(context.survivors, context, count, rng)


class Comma(_MuLambda):
    """Only children can become parents. `lambda` defaults to the population's size, and `mu` to a quarter."""

    def default_population(self, genes: int) -> int | None:
        return self._lambda or None

    def start(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        self.offspring_count = self._lambda = self._lambda or count
        self._mu = self._mu or max(1, self._lambda // 4)
        if self._mu > self._lambda:
            raise self.error_type(
                f"The evolution comma cannot choose {self._mu} parents from {self._lambda} children. "
                "Lower mu, or raise lambda."
            )
        return self._first(context, self._lambda)

    def breed(self, context: BreedingContext, count: int, rng: np.random.Generator) -> Offspring:
        return self._children(self._best(context, rng), context, count, rng)


class Nsga2Strategy(Plus):
    """Deb et al. 2002: `Plus`, with survivors and parents chosen by Pareto front and crowding distance."""

    defaults = {**Plus.defaults, "population": 100, "selection": "nsga2", "crossover_rate": 0.9}  # noqa: RUF012

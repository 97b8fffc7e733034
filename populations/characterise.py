"""Measures a selection operator on synthetic, normally distributed fitness, with no environment.

Intensity and loss of diversity are those of Blickle and Thiele 1996; takeover time follows Goldberg and
Deb 1991.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from populations.context import Context

_Step = Callable[[NDArray[np.int64], int], NDArray[np.int64]]
Selection = Callable[[NDArray[np.float64], int, np.random.Generator], NDArray[np.int64]]

# Budgets are in members, so that a large population costs about what a small one does.
_MEMBERS_FOR_ONE_STEP = 100_000  # puts the standard error of an intensity near 0.003
_MEMBERS_FOR_TAKEOVER = 10_000
_MOST_MEMBERS = 100_000
_CASES = 10


@dataclass(frozen=True)
class Profile:
    """What an operator does to a population of one size, at one level of noise."""

    intensity: float
    """The parents' mean true fitness above the population's, in standard deviations of the population."""
    intensity_error: float
    """The standard error of `intensity`."""
    loss_of_diversity: float
    """The share of members that get no child when the whole population is replaced."""
    takeover_time: float
    """Median generations of selection alone until copies of one member fill the population.

    Infinite if that is beyond `takeover_limit`.
    """
    best_takes_over: float
    """The share of trials that ended with the truly best member filling the population."""


def takeover_limit(members: int) -> int:
    """Generations after which a takeover trial is given up. Drift alone needs about twice `members`."""
    return 5 * members + 20


def check_conditions(*, members: int, noise: float, mean: float, seed: int) -> None:
    """Raise ValueError unless `characterise` can work with these."""
    if members < 2:
        raise ValueError(f"A population of {members} leaves nothing to select. Use 2 or more members.")
    if members > _MOST_MEMBERS:
        raise ValueError(f"A population has {_MOST_MEMBERS:,} members at most, not {members:,}.")
    if not 0 <= noise < math.inf:
        raise ValueError(f"The noise is {noise}. Give a standard deviation of 0 or more, such as 0.5.")
    if not abs(mean) <= 1e9:
        raise ValueError(f"The mean fitness is {mean}. Give a number from -1e9 to 1e9.")
    if seed < 0:
        raise ValueError(f"The seed is {seed}. Give a whole number, 0 or more.")


def characterise(
    select: Selection,
    *,
    members: int = 100,
    noise: float = 0.0,
    mean: float = 0.0,
    seed: int = 0,
    make_operator: Callable[[], Callable[..., NDArray[np.int64]]] | None = None,
) -> Profile:
    """Profile `select` on true fitness of the given `mean` and a standard deviation of 1.

    The operator sees true fitness plus fresh normal noise of standard deviation `noise`. If `make_operator`
    is given, it makes a new operator for each trial, which also gets a context. Such operators are slower,
    so there are fewer trials.
    """
    check_conditions(members=members, noise=noise, mean=mean, seed=seed)
    # Separate streams, so that all operators meet the same populations.
    fitness_rng, noise_rng, operator_rng, features_rng = np.random.default_rng(seed).spawn(4)

    def trial(fitness: NDArray[np.float64]) -> _Step:
        operator = make_operator() if make_operator else None
        features = features_rng.standard_normal((members, 2 * _CASES + 2)) if make_operator else np.zeros(0)

        def step(ancestors: NDArray[np.int64], generation: int) -> NDArray[np.int64]:
            seen = fitness[ancestors] + noise * noise_rng.standard_normal(members)
            if operator is None:
                return select(seen, members, operator_rng)
            return operator(seen, members, operator_rng, _context(seen, features[ancestors], generation))

        return step

    def populations(budget: int, fewest: int, most: int) -> NDArray[np.float64]:
        budget //= 10 if make_operator else 1
        return fitness_rng.normal(mean, 1.0, (min(max(budget // members, fewest), most), members))

    gains, losses = [], []
    for fitness in populations(_MEMBERS_FOR_ONE_STEP, 20, 10_000):
        chosen = trial(fitness)(np.arange(members), 1)
        gains.append((fitness[chosen].mean() - fitness.mean()) / fitness.std())
        losses.append(1 - len(np.unique(chosen)) / members)

    trials = [_takeover(fitness, trial(fitness)) for fitness in populations(_MEMBERS_FOR_TAKEOVER, 5, 400)]
    times, wins = zip(*trials, strict=True)
    return Profile(
        intensity=float(np.mean(gains)),
        intensity_error=float(np.std(gains, ddof=1) / math.sqrt(len(gains))),
        loss_of_diversity=float(np.mean(losses)),
        takeover_time=float(np.median(times)),
        best_takes_over=float(np.mean(wins)),
    )


def _context(fitness: NDArray[np.float64], features: NDArray[np.float64], generation: int) -> Context:
    """Cases scatter around the fitness, which is their mean. Genes and behaviour are unrelated to it."""
    scatter, members = features[:, :_CASES], len(fitness)
    return Context(
        generation=generation,
        frames=generation * members * _CASES,
        genomes=features[:, _CASES:-2].astype(np.float32),
        fitness=fitness,
        returns=fitness[:, None] + scatter - scatter.mean(axis=1, keepdims=True),
        lengths=np.ones((members, _CASES), int),
        ages=np.zeros(members, int),
        origins=("initial" if generation == 1 else "clone",) * members,
        behaviour=features[:, -2:],
    )


def _takeover(fitness: NDArray[np.float64], step: _Step) -> tuple[float, bool]:
    """Generations until one member's copies fill the population, and whether it was the best member."""
    ancestors = np.arange(len(fitness))
    for generation in range(1, takeover_limit(len(fitness)) + 1):
        ancestors = ancestors[step(ancestors, generation)]
        if (ancestors == ancestors[0]).all():
            return generation, bool(ancestors[0] == fitness.argmax())
    return math.inf, False

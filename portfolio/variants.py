"""Policies that a learner would have with other multipliers, learned from replay without any new frames."""

import copy
from collections.abc import Generator, Sequence

import numpy as np

from populations.networks.normaliser import Scaling
from portfolio.portfolio import Portfolio

# Each takes this share of the learner's updates so far, or more if those cost under so many milliseconds.
_SHARE, _LEAST_COST, _MOST_UPDATES = 0.05, 150, 3000
# A variant is the mean of the weights after each of the later half of so many parts, which evens out noise.
_PARTS = 20


def variants(
    portfolio: Portfolio, index: int, factors: Sequence[float], scaling: Scaling, rng: np.random.Generator
) -> Generator[np.ndarray, None, None]:
    """Trains the learner with each factor on its multipliers in turn. Closing puts it back as it was."""
    assert portfolio.penalties
    learner, weights = portfolio.learners[index], portfolio.penalties.weights[index]
    count = min(max(_SHARE * portfolio.updates[index], _LEAST_COST / learner.update_cost), _MOST_UPDATES)
    part = max(1, round(count / _PARTS / learner.cycle)) * learner.cycle
    state, own_weights = copy.deepcopy(learner.state()), weights.copy()
    try:
        for factor in factors:
            weights[:], genomes = factor * own_weights, []
            for _ in range(_PARTS):
                learner.assign(part, scaling, rng)
                if learner.train() is None:
                    return
                genomes.append(learner.genome())
            yield np.mean(genomes[_PARTS // 2 :], axis=0)
    finally:
        weights[:] = own_weights
        learner.restore(state)

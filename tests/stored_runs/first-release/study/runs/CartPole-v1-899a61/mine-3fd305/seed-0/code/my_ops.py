import numpy as np


def pick(fitness, count, rng, *, best=2):
    return np.argsort(-fitness)[rng.integers(best, size=count)]


def shake(genomes, layout, rng, *, context, sigma=0.05):
    return genomes + sigma * rng.standard_normal(genomes.shape) * context.states.std()


def blend(first, second, layout, rng):
    return (first + second) / 2

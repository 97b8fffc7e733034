"""Operators, a breeder, an allocator and a behaviour, as a user would write them."""

from collections import deque

import numpy as np

from populations import Offspring


class Impatient:
    """Its state is of kinds that JSON would change."""

    def __init__(self, *, patience=2):
        self.patience = patience
        self.bests, self.wins, self.noise = deque(maxlen=3), {}, np.random.default_rng(5)

    def __call__(self, fitness, count, rng, *, context):
        self.bests.append((context.generation, np.float32(np.nanmax(fitness))))
        self.wins[int(np.nanargmax(fitness))] = context.generation
        shift = len(self.bests) * self.patience + sum(self.wins) + self.bests[0][0]
        return (self.noise.integers(len(fitness), size=count) + shift) % len(fitness)

    def state(self):
        return {"bests": self.bests, "wins": self.wins, "noise": self.noise}

    def restore(self, state):
        self.bests, self.wins, self.noise = state["bests"], state["wins"], state["noise"]


class Climber:
    """A (1 + lambda) strategy with a shrinking step."""

    defaults = {"population": 6}  # noqa: RUF012
    columns = ("step",)

    def __init__(self, *, step=0.3):
        self.step = step

    def survivors(self, context, count, rng):
        return [np.nan_to_num(context.fitness, nan=-np.inf).argmax()]

    def breed(self, context, count, rng):
        (best,), self.step = self.survivors(context, 1, rng), 0.97 * self.step
        noise = rng.normal(0, self.step, (count, context.genomes.shape[1]))
        return Offspring(context.genomes[best] + noise, [[best]] * count, "mutation")

    def log(self):
        return {"step": self.step}

    def state(self):
        return self.step

    def restore(self, state):
        self.step = state


class InTurn:
    """All the rollouts go to one learner after another, and all the updates to the first."""

    def __init__(self, learners, *, stride=1):
        self.learners, self.stride, self.turn = learners, stride, 0

    def shares(self, standing):
        self.turn += self.stride
        return np.eye(self.learners)[[self.turn % self.learners, 0]]

    def state(self):
        return self.turn

    def restore(self, state):
        self.turn = state


def where_it_ended(episode):
    return episode.observations[-1]

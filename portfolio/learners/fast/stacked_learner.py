"""A row of a stack, as a `Learner`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from portfolio.costs import Costs
from portfolio.learner import Learner, LearnerSpec, Measurements
from portfolio.learner_setup import Setup
from portfolio.learners.fast.stack import Stack, row_state
from portfolio.replay.store import Replay, Trajectory


class SharedStack:
    """Gathers the work of a stack's rows, and does all of it when the first of them trains."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self._counts = [0] * len(stack.settings)
        self._rngs: list[Any] = [None] * len(stack.settings)
        self._measured: list[Measurements] = []

    def assign(self, row: int, updates: int, scaling: Scaling, rng: np.random.Generator) -> None:
        self._counts[row], self._rngs[row], self._scaling = updates, rng, scaling

    def train(self, row: int) -> Measurements:
        if self._counts[row]:
            counts, self._counts = self._counts, [0] * len(self._counts)
            self._measured = self.stack.train(counts, self._scaling, self._rngs)
        return self._measured[row]


class StackedLearner:
    threaded = False
    columns: tuple[str, ...] = ()

    def __init__(self, spec: LearnerSpec, shared: SharedStack, row: int, setup: Setup, costs: Costs) -> None:
        self.name, self.algorithm_name, self.settings = spec.name, spec.algorithm_name, spec.settings
        self.stack, self.row = shared.stack, row
        self._shared, self._setup = shared, setup
        self.on_policy, self.cycle = self.stack.algorithm.on_policy, self.stack.cycle
        self.observes = self.on_policy
        self.sample_cost = costs.of_sample(self.stack.products)
        self.update_cost = costs.of_update(self.stack.products, setup.batch)

    def actor(self, scaling: Scaling, rng: np.random.Generator | None = None) -> Actor:
        stack, row = self.stack, self.row
        exploration = stack.algorithm.exploration(stack.settings[row], stack.blueprints, stack.row(row))
        genome = stack.genome(row) if rng is None else stack.rollout_genome(row, rng)
        return Actor(self._setup.network, genome, scaling, exploration)

    def genome(self) -> np.ndarray:
        return self.stack.genome(self.row)

    def load(self, genome: np.ndarray) -> None:
        self.stack.load(self.row, genome)

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        inputs = np.concatenate([np.ones((len(states), 1)), states, actions], axis=1, dtype=np.float32)
        xp, view = self._setup.replay.xp, self.stack.view(slice(self.row, self.row + 1), len(states))
        return xp.numpy(view.value(xp.array(inputs.T[None, None]))).ravel()

    def observe(
        self, episodes: Sequence[Trajectory], scaling: Scaling, rng: np.random.Generator
    ) -> Measurements | None:
        # A buffer of their own, since the shared one may be too small to hold them.
        shared, steps = self._setup.replay, sum(len(each[2]) for each in episodes)
        fresh = Replay(shared.xp, steps, shared.observation_size, shared.action_size)
        for episode in episodes:
            fresh.add(*episode[:5])
        measured = self.stack.learn(self.row, fresh, scaling)
        return measured if self.stack.healthy(self.row) else None

    def assign(self, updates: int, scaling: Scaling, rng: np.random.Generator) -> None:
        self._shared.assign(self.row, updates, scaling, rng)

    def train(self) -> Measurements | None:
        measured = self._shared.train(self.row)
        return measured if self.stack.healthy(self.row) else None

    def reset(self, rng: np.random.Generator) -> None:
        self.stack.reset(self.row, rng)

    def state(self) -> dict[str, Any]:
        return self.stack.state(self.row)

    def restore(self, state: dict[str, Any]) -> None:
        self.stack.restore(self.row, state)


def unstacked_states(learners: Sequence[Learner], stacks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each learner's state, from a checkpoint of the first release, which has one entry per stack."""
    rows = [learner for learner in learners if isinstance(learner, StackedLearner)]
    stored = dict(zip(dict.fromkeys(learner.stack for learner in rows), stacks, strict=True))
    return [row_state(stored[learner.stack], learner.row) for learner in rows]

"""The learners of a run, their replay buffer and their allocator, behind one face."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from populations.networks.protocol import Network
from portfolio.allocator import Ucb
from portfolio.learner import Settings
from portfolio.learners.fast.algorithm import Algorithm
from portfolio.learners.fast.blueprints import Blueprints
from portfolio.learners.fast.stack import Stack
from portfolio.replay.hindsight import Goals
from portfolio.replay.store import Replay

# Maps a learner's index to its own generator.
Streams = Callable[[int], np.random.Generator]
# An episode as `Replay.add` takes it: observations, actions, rewards, terminated and producer.
Played = tuple[np.ndarray, np.ndarray, np.ndarray, bool, int]


@dataclass(frozen=True)
class LearnerSpec:
    name: str
    algorithm_name: str
    algorithm: type[Algorithm[Any]]
    settings: Settings


class Portfolio:
    def __init__(
        self,
        learners: Sequence[LearnerSpec],
        network: Network,
        blueprints: Blueprints,
        replay: Replay,
        allocator: Ucb,
        batch: int,
        streams: Streams,
        goals: Goals | None = None,
    ) -> None:
        self.learners, self.replay, self.allocator = learners, replay, allocator
        self._network, self._blueprints = network, blueprints
        groups: dict[Any, list[int]] = {}
        for index, learner in enumerate(learners):
            structure = tuple(getattr(learner.settings, option) for option in learner.settings.structure)
            groups.setdefault((learner.algorithm, structure), []).append(index)
        self._stacks: list[tuple[Stack, list[int]]] = []
        for (algorithm, _), indices in groups.items():
            settings, rngs = (
                [learners[index].settings for index in indices],
                [streams(index) for index in indices],
            )
            stack = Stack(algorithm, settings, indices, blueprints, replay, batch, rngs, goals)
            self._stacks.append((stack, indices))
        self._places = {index: (stack, row) for stack, rows in self._stacks for row, index in enumerate(rows)}
        self._costs = np.array([self._places[index][0].update_cost for index in range(len(learners))])
        self._on_policy = np.array([learner.algorithm.on_policy for learner in learners])
        self._on_policy_cost = 0.0
        self._owed = np.zeros(len(learners))
        self.updates = np.zeros(len(learners), np.int64)
        self.resets = np.zeros(len(learners), np.int64)

    def actor(self, index: int, scaling: Scaling, rng: np.random.Generator | None = None) -> Actor:
        """A copy of the learner's policy, with its exploration noise. `rng` draws noise on the weights."""
        stack, row = self._places[index]
        exploration = stack.algorithm.exploration(stack.settings[row], self._blueprints, stack.row(row))
        genome = stack.genome(row) if rng is None else stack.rollout_genome(row, rng)
        return Actor(self._network, genome, scaling, exploration)

    def genome(self, index: int) -> np.ndarray:
        stack, row = self._places[index]
        return stack.genome(row)

    def load(self, index: int, genome: np.ndarray) -> None:
        stack, row = self._places[index]
        stack.load(row, genome)

    def ranking(self) -> list[int]:
        """The learners that have played since their last reset, best first."""
        values = self.allocator.values
        return [int(index) for index in np.argsort(-values, kind="stable") if np.isfinite(values[index])]

    def deal(self, slots: int) -> list[int]:
        """The learner that plays each rollout. On-policy learners always play, and leave a slot to deal."""
        reserved = np.flatnonzero(self._on_policy).tolist()
        return self.allocator.deal(max(slots, len(reserved) + (not self._on_policy.all())), reserved)

    def update_shares(self) -> np.ndarray:
        """Each learner's share of the updates from replay, of which on-policy learners take none."""
        shares = self.allocator.update_shares()
        if self._on_policy.any():
            shares = np.where(self._on_policy, 0, shares)
            shares /= shares.sum() or 1
        return shares

    def update_cost(self) -> float:
        """Estimated milliseconds per update, at the present shares."""
        return float(self.update_shares() @ self._costs)

    def spent(self) -> float:
        """Estimated milliseconds of all updates so far."""
        return float(self.updates @ self._costs) + self._on_policy_cost

    def earn(self, updates: float) -> None:
        """Share out updates, to be taken by the next `train`."""
        earned = updates * self.update_shares()
        self._owed += earned
        self.allocator.charge(earned)

    def train(self, scaling: Scaling, streams: Streams) -> dict[int, dict[str, float]]:
        """Take the updates that are owed, and reset any learner that diverged. Returns measurements."""
        reports = {}
        for stack, indices in self._stacks:
            counts = (self._owed[indices] + 1e-9).astype(np.int64) // stack.cycle * stack.cycle
            if not counts.any():
                continue
            rngs = [streams(index) for index in indices]
            measured = stack.train(counts.tolist(), scaling, rngs)
            self._owed[indices] -= counts
            self.updates[indices] += counts
            for row, index in enumerate(indices):
                if not stack.healthy(row):
                    self._reset(index, rngs[row])
                elif counts[row]:
                    reports[index] = measured[row]
        return reports

    def take_in(
        self, episodes: Sequence[Played], scaling: Scaling, streams: Streams
    ) -> dict[int, dict[str, float]]:
        """Store a round's episodes, played under `scaling`. On-policy learners learn from theirs now."""
        replay, reports = self.replay, {}
        for episode in episodes:
            replay.add(*episode)
        for index in np.flatnonzero(self._on_policy).tolist():
            own = [episode for episode in episodes if episode[-1] == index]
            if not own:
                continue
            # A buffer of their own, since the shared one may be too small to hold them.
            steps = sum(len(rewards) for _, _, rewards, _, _ in own)
            fresh = Replay(replay.xp, steps, replay.observation_size, replay.action_size)
            for episode in own:
                fresh.add(*episode)
            stack, row = self._places[index]
            measured = stack.learn(row, fresh, scaling)
            self.updates[index] += 1
            self._on_policy_cost += stack.sample_cost * steps
            if stack.healthy(row):
                reports[index] = measured
            else:
                self._reset(index, streams(index))
        return reports

    def _reset(self, index: int, rng: np.random.Generator) -> None:
        stack, row = self._places[index]
        stack.reset(row, rng)
        self.allocator.forget(index)
        self.resets[index] += 1

    def critic(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The best learner's values `[N]` for normalised states and actions."""
        stack, row = self._places[next(iter(self.ranking()), 0)]
        inputs = np.concatenate([np.ones((len(states), 1)), states, actions], axis=1, dtype=np.float32)
        xp = self.replay.xp
        values = stack.view(slice(row, row + 1), len(states)).value(xp.array(inputs.T[None, None]))
        return xp.numpy(values).ravel()

    def state(self) -> dict[str, Any]:
        """Everything but the replay buffer, which is stored piece by piece."""
        return {
            "stacks": [stack.state() for stack, _ in self._stacks],
            "allocator": self.allocator.state(),
            "owed": self._owed,
            "on_policy_cost": self._on_policy_cost,
            "updates": self.updates,
            "resets": self.resets,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for (stack, _), saved in zip(self._stacks, state["stacks"], strict=True):
            stack.restore(saved)
        self.allocator.restore(state["allocator"])
        self._owed, self.updates, self.resets = state["owed"], state["updates"], state["resets"]
        self._on_policy_cost = state["on_policy_cost"]

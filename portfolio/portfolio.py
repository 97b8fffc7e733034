"""The learners of a run, with their shared replay buffer and their allocator."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from portfolio.allocator import Ucb
from portfolio.averages import Average
from portfolio.learner import Learner, Measurements
from portfolio.options import ReplaySettings
from portfolio.processes import Processes
from portfolio.replay.penalties import PenalisedRewards
from portfolio.replay.rewards import RAW_REWARDS, RewardStatistics, RewardView
from portfolio.replay.store import Replay, Trajectory
from portfolio.threads import train_concurrently

if TYPE_CHECKING:
    from portfolio.search.cost import SearchCost

# Maps a learner's index to its own generator.
Streams = Callable[[int], np.random.Generator]


class Portfolio:
    """`threads` is how many learners may update at once. No result depends on it.

    `with_layer_norm` makes the learners again with `layer_norm=auto` turned on. Those take over if an episode
    of the warm-up reaches a terminal state.
    """

    def __init__(
        self,
        learners: Sequence[Learner],
        replay: Replay,
        allocator: Ucb,
        threads: int = 1,
        reward_statistics: RewardStatistics | None = None,
        with_layer_norm: Callable[[], Sequence[Learner]] | None = None,
        processes: Processes | None = None,
    ) -> None:
        self.processes = processes or Processes()
        self._reward_statistics, self._with_layer_norm = reward_statistics, with_layer_norm
        self.penalties = reward_statistics if isinstance(reward_statistics, PenalisedRewards) else None
        self.learners, self.replay, self.allocator, self.threads = learners, replay, allocator, threads
        # Whether its updates should have a thread of their own while episodes are played.
        self.trains_on_thread = False
        self._costs = np.array([learner.update_cost for learner in learners])
        self._on_policy = np.array([learner.on_policy for learner in learners])
        # Estimated milliseconds that are not covered by the counts of updates at today's costs.
        self._other_cost = 0.0
        self._scheduled = np.zeros(len(learners))
        self.updates = np.zeros(len(learners), np.int64)
        self.resets = np.zeros(len(learners), np.int64)
        shares = [getattr(learner.settings, "average_share", 0) for learner in learners]
        self.searches: dict[int, SearchCost] = {}
        self.averages = {index: Average(share) for index, share in enumerate(shares) if share}

    def actor(self, index: int, scaling: Scaling, rng: np.random.Generator | None = None) -> Actor:
        """A copy of the policy, with its exploration noise. With `rng`, noisy weights are sampled."""
        return self.learners[index].actor(scaling, rng)

    def evaluation_actor(self, index: int, scaling: Scaling) -> Actor:
        """The policy to evaluate: the learner's running mean, if it keeps one."""
        actor, average = self.actor(index, scaling), self.averages.get(index)
        return replace(actor, weights=average.genome) if average and average.genome is not None else actor

    def genome(self, index: int) -> np.ndarray:
        return self.learners[index].genome()

    def load(self, index: int, genome: np.ndarray) -> None:
        self.learners[index].load(genome)

    def ranking(self) -> list[int]:
        """The learners that have played since their last reset, best first."""
        values = self.allocator.values
        return [int(index) for index in np.argsort(-values, kind="stable") if np.isfinite(values[index])]

    def allocate(self, slots: int) -> list[int]:
        """The learner for each rollout. On-policy learners always play, and leave the others one."""
        reserved = np.flatnonzero(self._on_policy).tolist()
        return self.allocator.allocate(max(slots, len(reserved) + (not self._on_policy.all())), reserved)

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
        """Estimated milliseconds of all updates and searches so far."""
        search_cost = sum(each.spent() for each in self.searches.values())
        return float(self.updates @ self._costs) + self._other_cost + search_cost

    def search_cost(self, rollouts: int) -> float:
        """Estimated milliseconds per frame of a round's rollouts, of which each planning learner has one."""
        costs = [
            each.cost_per_frame + self.learners[index].sample_cost for index, each in self.searches.items()
        ]
        return sum(costs) / (
            len(costs) if len(costs) == len(self.learners) else max(rollouts, len(costs) + 1)
        )

    def committed_costs(self) -> np.ndarray:
        """Estimated milliseconds of each learner's updates, taken or scheduled, and of its searches."""
        searches = [self.searches[i].spent() if i in self.searches else 0 for i in range(len(self.learners))]
        return np.asarray((self.updates + self._scheduled) * self._costs + searches)

    def schedule_updates(self, updates: float) -> None:
        """Share out updates, to be taken by the next `train`."""
        shares = updates * self.update_shares()
        self._scheduled += shares
        self.allocator.record_updates(shares)

    def train(self, scaling: Scaling, streams: Streams) -> dict[int, Measurements]:
        """Take the scheduled updates, and reset any learner that diverged."""
        cycles = np.array([learner.cycle for learner in self.learners])
        counts = (self._scheduled + 1e-9).astype(np.int64) // cycles * cycles
        rngs = {index: streams(index) for index in np.flatnonzero(counts).tolist()}
        if rngs and self._reward_statistics:
            self._reward_statistics.freeze_shift()
            self._resolve_layer_norm()
        for index, rng in rngs.items():
            self.learners[index].assign(int(counts[index]), scaling, rng)
        longest_first = sorted(rngs, key=lambda index: -counts[index] * self._costs[index])
        results = train_concurrently({index: self.learners[index] for index in longest_first}, self.threads)
        self._scheduled -= counts
        self.updates += counts
        reports = {}
        for index, rng in rngs.items():
            measured = results[index]
            if measured is None:
                self._reset(index, rng)
            else:
                reports[index] = self._view(index).reported(measured)
                if average := self.averages.get(index):
                    average.add(self.genome(index), int(counts[index]))
        return reports

    def _resolve_layer_norm(self) -> None:
        if (
            self._with_layer_norm
            and self._reward_statistics
            and self._reward_statistics.is_settled
            and self._reward_statistics.ended_in_warm_up
        ):
            adapted, self._with_layer_norm = self._with_layer_norm(), None
            for new, old in zip(adapted, self.learners, strict=True):
                new.restore(old.state())
            self.learners, self._costs = adapted, np.array([learner.update_cost for learner in adapted])

    def store(
        self, episodes: Sequence[Trajectory], scaling: Scaling, streams: Streams
    ) -> dict[int, Measurements]:
        """Store a round's episodes, played under `scaling`. Learners that observe learn from theirs now."""
        replay, reports = self.replay, {}
        for episode in episodes:
            replay.add(
                episode.observations,
                episode.actions,
                episode.rewards,
                episode.terminated,
                episode.producer,
                episode.costs,
            )
        if episodes and self._reward_statistics:
            self._reward_statistics.add(
                [each.rewards for each in episodes], any(each.terminated for each in episodes)
            )
        if self.penalties:
            episodes = [*map(self.penalties.take, episodes)]
        for index, learner in enumerate(self.learners):
            own = [episode for episode in episodes if episode.producer == index] if learner.observes else []
            if not own:
                continue
            measured = learner.observe(own, scaling, streams(index))
            self.updates[index] += learner.on_policy and measured != {}
            self._other_cost += learner.sample_cost * sum(len(episode.rewards) for episode in own)
            if measured is None:
                self._reset(index, streams(index))
            elif measured:
                reports[index] = measured
                if learner.on_policy and (average := self.averages.get(index)):
                    average.add(self.genome(index), 1)
        return reports

    def store_demonstrations(
        self, episodes: Sequence[Trajectory], scaling: Scaling, streams: Streams
    ) -> None:
        """Where episodes end by themselves they end the warm-up, so that skill is no survival bonus."""
        statistics = self._reward_statistics
        if episodes and statistics and statistics.has_ended:
            statistics.freeze_shift()
        self.store(episodes, scaling, streams)

    def _view(self, index: int) -> RewardView:
        settings = self.learners[index].settings
        return (
            self._reward_statistics.view(settings, index)
            if self._reward_statistics and isinstance(settings, ReplaySettings)
            else RAW_REWARDS
        )

    def _reset(self, index: int, rng: np.random.Generator) -> None:
        self.learners[index].reset(rng)
        self.allocator.reset(index)
        self.resets[index] += 1
        if average := self.averages.get(index):
            average.reset()

    def critic(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The best learner's values `[N]` for normalised states and actions."""
        best = next(iter(self.ranking()), 0)
        values: np.ndarray = self._view(best).in_raw_units(self.learners[best].value(states, actions))
        return values

    def state(self) -> dict[str, Any]:
        """Everything but the replay buffer, which is stored piece by piece."""
        return {
            "learners": [learner.state() for learner in self.learners],
            "allocator": self.allocator.state(),
            "owed": self._scheduled,
            "on_policy_cost": self._other_cost,
            "spent": self.spent(),
            "updates": self.updates,
            "resets": self.resets,
            "tally": self._reward_statistics.state() if self._reward_statistics else None,
            "averages": [each.state() for each in self.averages.values()],
            "searches": [[each.frames, each.steps] for each in self.searches.values()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        for learner, saved in zip(self.learners, state["learners"], strict=True):
            learner.restore(saved)
        self.allocator.restore(state["allocator"])
        self._scheduled, self.updates, self.resets = state["owed"], state["updates"], state["resets"]
        self._other_cost = state["on_policy_cost"]
        if self._reward_statistics:
            self._reward_statistics.restore(state["tally"])
            self._resolve_layer_norm()
        for average, saved in zip(self.averages.values(), state["averages"], strict=True):
            average.restore(saved)
        for searches, counts in zip(self.searches.values(), state["searches"], strict=True):
            searches.frames, searches.steps = counts
        # An update's cost changes if the run resumes with another kernel or device. What was spent does not.
        self._other_cost += state["spent"] - self.spent()

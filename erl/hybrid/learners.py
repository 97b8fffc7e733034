"""The learners' role in a generation: they play rollouts, store all shared episodes, and take updates."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from erl.champion.racing import Candidate
from erl.errors import RunError
from erl.hybrid.evaluation.plan import Family
from erl.hybrid.record import Result
from erl.hybrid.sampler import Pending, Sampler
from erl.hybrid.step import Step
from erl.rollout.jobs import Episode, Job, by_agent
from erl.settings.config import Config
from populations.context import Critic
from populations.networks.normaliser import Normaliser, Scaling
from portfolio.allocator import Progress
from portfolio.faults import LearnerFault
from portfolio.portfolio import Portfolio
from portfolio.replay.store import POPULATION, Trajectory

_log = logging.getLogger("erl")


class RolloutRules:
    """Every rollout explores, and its return is its learner's score. Subclasses change that.

    In each method, `learners` has the learner of each of the present step's rollouts.
    """

    def jobs(self, learners: Sequence[int], jobs: list[Job]) -> list[Job]:
        return jobs

    def producers(self, learners: Sequence[int]) -> list[int]:
        """Whose steps each rollout's count as in replay."""
        return list(learners)

    def record(self, learners: Sequence[int], rollouts: list[Result]) -> None:
        """Called before the rollouts are scored."""

    def score(self, learner: int, total: float) -> float:
        return total

    def families(self, is_near: Sequence[bool], scaling: Scaling, rng: np.random.Generator) -> list[Family]:
        """For the last evaluation. `is_near` says of each learner whether it is near the lead."""
        return []


@dataclass
class Learners:
    """Without a portfolio, all that is learned from an episode is how to scale its observations."""

    config: Config
    sampler: Sampler
    normaliser: Normaliser
    portfolio: Portfolio | None
    rules: RolloutRules
    diverged: list[int] = field(default_factory=list, init=False)
    """The learners that were reset during the present step."""
    step_costs: np.ndarray = field(default_factory=lambda: np.zeros(0), init=False)
    """Estimated milliseconds that the last step committed each learner to."""

    @property
    def count(self) -> int:
        return len(self.portfolio.learners) if self.portfolio else 0

    @property
    def has_on_policy(self) -> bool:
        return self.portfolio is not None and any(each.on_policy for each in self.portfolio.learners)

    @property
    def recency(self) -> float:
        """The weight of the newest rollout in a learner's score."""
        return self.portfolio.allocator.recency if self.portfolio else 1.0

    def set_shares(self, shares: np.ndarray, bounds: np.ndarray) -> None:
        """An allocator other than the default keeps to its own shares."""
        if self.portfolio and isinstance(allocator := self.portfolio.allocator, Progress):
            allocator.shares, allocator.bounds = shares / shares.sum(), bounds

    def allocate(self, rollouts: int) -> tuple[int, ...]:
        """The learner that plays each rollout."""
        return tuple(self.portfolio.allocate(rollouts)) if self.portfolio else ()

    def jobs(self, step: Step) -> list[Job]:
        self.diverged, seeds, jobs = [], self.sampler.seeds, []
        for slot, learner in enumerate(step.learners):
            assert self.portfolio
            actor = self.portfolio.actor(
                learner, self.normaliser.scaling, seeds.rng("weights", step.index, slot)
            )
            start, noise = seeds.episode("rollout", step.index, slot), seeds.key("noise", step.index, slot)
            name = f"learner {self.portfolio.learners[learner].name}"
            jobs.append(Job(name, actor, start, self.sampler.cap.steps, noise_seed=noise, record=True))
        return self.rules.jobs(step.learners, jobs)

    def train_while(self, step: Step, pending: Pending) -> tuple[list[Result], list[Result]]:
        """Take the updates that earlier steps earned, while this step's episodes are played."""
        if self.portfolio is None or not self.config.overlap:
            return pending()
        if not self.portfolio.trains_on_thread:
            self._train(step)
            return pending()
        # Updates go to another thread, since this one may have episodes to play.
        with ThreadPoolExecutor(1) as thread:
            training = thread.submit(self._train, step)
            results = pending()
        training.result()
        return results

    def record(self, step: Step, shared: list[Episode], rollouts: list[Result]) -> None:
        """Store the step's episodes: those that the members shared, and the learners' own."""
        own = [each.episode for each in rollouts]
        episodes = [*map(self.sampler.crashes.as_experience, shared + own)]
        if portfolio := self.portfolio:
            before = portfolio.committed_costs()
            producers = [POPULATION] * len(shared) + self.rules.producers(step.learners)
            self._store(portfolio, step, episodes, producers)
        # The normaliser moves last, so that on-policy learners see the steps as they did when playing.
        if seen := [episode.steps.observations for episode in by_agent(episodes) if episode.steps]:
            self.normaliser.update(*seen)
        if not portfolio:
            return
        self._record_rollouts(portfolio, step, rollouts)
        if len(portfolio.replay) >= min(max(self.config.warmup_frames, 1), portfolio.replay.capacity):
            portfolio.schedule_updates(sum(each.length for each in episodes) * self.config.updates_per_frame)
        frames = np.bincount(
            np.array(step.learners[: len(own)], int), [each.length for each in own], self.count
        )
        frame_costs = [self.config.frame_cost + learner.sample_cost for learner in portfolio.learners]
        self.step_costs = frames * frame_costs + np.maximum(portfolio.committed_costs() - before, 0)
        if not self.config.overlap or not self.sampler.budget.left:
            self._learn(portfolio, step, "last updates", portfolio.train)

    def _store(self, portfolio: Portfolio, step: Step, episodes: list[Episode], producers: list[int]) -> None:
        sound = []
        played = zip(episodes, producers, strict=False)
        for episode, producer in [(each, producer) for team, producer in played for each in by_agent([team])]:
            if steps := episode.steps:
                rewards, ended = steps.rewards * self.config.reward_scale, episode.terminated
                costs = self.sampler.scoring.costs(episode)
                sound.append(
                    Trajectory(
                        steps.observations, steps.actions, rewards, ended, producer, steps.notes, costs
                    )
                )
        self._learn(portfolio, step, "on-policy updates", partial(portfolio.store, sound))

    def _record_rollouts(self, portfolio: Portfolio, step: Step, rollouts: list[Result]) -> None:
        self.rules.record(step.learners, rollouts)
        scores = []
        for learner, (_, episode, is_whole) in zip(step.learners, rollouts, strict=False):
            if learner in portfolio.searches:
                portfolio.searches[learner].add(episode.length, episode.search_steps)
            if is_whole:
                step.record.rollouts.setdefault(learner, []).append(episode)
            # A learner that was just reset is not the one that earned this return.
            if is_whole and learner not in self.diverged:
                total = self.sampler.crashes.as_experience(episode).total
                scores.append((learner, self.rules.score(learner, total)))
        if step.learners:
            portfolio.allocator.record(scores)

    def _train(self, step: Step) -> None:
        assert self.portfolio
        self._learn(self.portfolio, step, "updates", self.portfolio.train)

    def _learn(self, portfolio: Portfolio, step: Step, purpose: str, updates: Callable[..., Any]) -> None:
        record, resets = step.record, portfolio.resets.copy()
        try:
            streams = partial(self.sampler.seeds.rng, purpose, step.index)
            record.measurements |= updates(self.normaliser.scaling, streams)
        except LearnerFault as fault:
            raise RunError(f"{fault} Fix it, then resume.") from fault
        for learner in np.flatnonzero(portfolio.resets > resets).tolist():
            name = portfolio.learners[learner].name
            self.diverged.append(learner)
            _log.warning("The learner %s diverged in generation %d and was reset.", name, record.generation)

    def scores(self) -> list[float]:
        """Each learner's running mean return, or NaN if it has not played."""
        return self.portfolio.allocator.values.tolist() if self.portfolio else []

    def spent(self) -> float:
        """Estimated milliseconds of all updates and searches so far."""
        return self.portfolio.spent() if self.portfolio else 0.0

    def cost_per_frame(self) -> float:
        """Estimated milliseconds of the updates and searches that a frame of a rollout earns."""
        assert self.portfolio
        updates = self.config.updates_per_frame * self.portfolio.update_cost()
        return updates + self.portfolio.search_cost(self.config.rollouts)

    def has_average(self, index: int) -> bool:
        return self.portfolio is not None and index in self.portfolio.averages

    def candidate(self, index: int) -> Candidate:
        assert self.portfolio
        name = self.portfolio.learners[index].name
        actor = self.portfolio.evaluation_actor(index, self.normaliser.scaling)
        return Candidate(name, name, actor.greedy(), actor, self.scores()[index])

    def migrants(self, generation: int) -> dict[str, np.ndarray]:
        """The genomes of the best trained learners, by name, if a migration is due after that generation."""
        portfolio = self.portfolio
        if portfolio is None or generation % self.config.migration_period:
            return {}
        trained = [i for i in portfolio.ranking() if portfolio.updates[i] and i not in self.diverged]
        return {portfolio.learners[i].name: portfolio.genome(i) for i in trained[: int(self.config.migrants)]}

    def critic(self) -> Critic | None:
        return self.portfolio.critic if self.portfolio else None

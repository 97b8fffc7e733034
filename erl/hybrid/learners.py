"""The learners' role in a generation: they play rollouts, store all shared episodes, and take updates."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from erl.champion.racing import Candidate
from erl.errors import RunError
from erl.hybrid.crashes import Crashes
from erl.hybrid.record import GenerationRecord, Result
from erl.hybrid.sampler import Pending, Sampler
from erl.hybrid.step import Step
from erl.rollout.jobs import Episode, Job
from erl.settings.config import Config
from populations.context import Critic
from populations.networks.normaliser import Normaliser
from portfolio.faults import LearnerFault
from portfolio.portfolio import Portfolio
from portfolio.replay.store import POPULATION, Trajectory

_log = logging.getLogger("erl")


@dataclass
class Learners:
    """Without a portfolio, all that is learned from an episode is how to scale its observations."""

    config: Config
    sampler: Sampler
    normaliser: Normaliser
    portfolio: Portfolio | None
    crashes: Crashes
    # How many resets the generation's record held when this step's rollouts began.
    _earlier_resets: int = field(default=0, init=False)

    def allocate(self, rollouts: int) -> tuple[int, ...]:
        """The learner that plays each rollout."""
        return tuple(self.portfolio.allocate(rollouts)) if self.portfolio else ()

    def jobs(self, step: Step) -> list[Job]:
        self._earlier_resets, jobs = len(step.record.diverged), []
        for slot, learner in enumerate(step.learners):
            assert self.portfolio
            start = step.record.generation, step.index, slot
            rng, name = self.sampler.seeds.rng("weights", *start), self.portfolio.learners[learner].name
            actor = self.portfolio.actor(learner, self.normaliser.scaling, rng)
            jobs.append(self.sampler.job(f"learner {name}", actor, ("rollout", *start)))
        return jobs

    def train_while(self, step: Step, pending: Pending) -> tuple[list[Result], list[Result]]:
        """Take the updates that earlier steps earned, while this step's episodes are played."""
        if self.portfolio is None or not self.config.overlap:
            return pending()
        if self.portfolio.threads == 1:
            self._train(step)
            return pending()
        # With a core to spare, updates go to a thread, since this one may have episodes to play.
        with ThreadPoolExecutor(1) as thread:
            training = thread.submit(self._train, step)
            results = pending()
        training.result()
        return results

    def record(self, step: Step, shared: list[Episode], rollouts: list[Result]) -> None:
        """Store the step's episodes: those that the members shared, and the learners' own."""
        if step.island:
            self._store(step, [(episode, POPULATION) for episode in shared])
            return
        step.record.add_rollouts(step.learners, rollouts)
        episodes = [*shared, *(each.episode for each in rollouts)]
        self.crashes.note(episodes, list(step.record.scored.values()))
        producers = [POPULATION] * len(shared) + list(step.learners)
        self._store(step, list(zip(map(self.crashes.as_experience, episodes), producers, strict=False)))
        if self.portfolio:
            self._report_to_allocator(self.portfolio, step, rollouts)
            self._earn_updates(self.portfolio, sum(episode.length for episode in episodes), step.intensity)
            if not self.config.overlap:
                self._train(step)

    def finish(self, record: GenerationRecord) -> None:
        """At the frame limit no step follows, so the updates that are owed are taken now."""
        if self.portfolio and not self.sampler.budget.left:
            self._train(Step(record, record.planned_rounds))

    def _store(self, step: Step, episodes: list[tuple[Episode, int]]) -> None:
        sound = []
        for episode, producer in episodes:
            if steps := episode.steps:
                rewards = steps.rewards * self.config.reward_scale
                sound.append(
                    Trajectory(
                        steps.observations, steps.actions, rewards, episode.terminated, producer, steps.notes
                    )
                )
        # The normaliser moves last, so that on-policy learners see the steps as they did when playing.
        if self.portfolio:
            self._learn(self.portfolio, step, partial(self.portfolio.store, sound))
        if sound:
            self.normaliser.update(np.concatenate([each.observations for each in sound]))

    def _report_to_allocator(self, portfolio: Portfolio, step: Step, rollouts: list[Result]) -> None:
        # A learner that was just reset is not the one that earned these returns.
        reset, returns = step.record.diverged[self._earlier_resets :], []
        for learner, (_, episode, is_whole) in zip(step.learners, rollouts, strict=False):
            if learner in portfolio.searches:
                portfolio.searches[learner].add(episode.length, episode.search_steps)
            if is_whole and learner not in reset:
                returns.append((learner, self.crashes.as_experience(episode).total))
        portfolio.allocator.record(returns)

    def _earn_updates(self, portfolio: Portfolio, frames: int, intensity: float) -> None:
        if len(portfolio.replay) >= min(max(self.config.warmup_frames, 1), portfolio.replay.capacity):
            portfolio.schedule_updates(frames * self.config.updates_per_frame * intensity)

    def _train(self, step: Step) -> None:
        assert self.portfolio
        self._learn(self.portfolio, step, self.portfolio.train)

    def _learn(self, portfolio: Portfolio, step: Step, updates: Callable[..., Any]) -> None:
        record, resets = step.record, portfolio.resets.copy()
        streams = partial(self.sampler.seeds.rng, "updates", record.generation, step.index)
        try:
            record.measurements |= updates(self.normaliser.scaling, streams)
        except LearnerFault as fault:
            raise RunError(f"{fault} Mend it, then resume.") from fault
        for learner in np.flatnonzero(portfolio.resets > resets).tolist():
            name = portfolio.learners[learner].name
            record.diverged.append(learner)
            _log.warning("The learner %s diverged in generation %d and was reset.", name, record.generation)

    def score(self) -> float:
        """The best learner's running mean return, or NaN if none has played."""
        best = self.portfolio.ranking()[:1] if self.portfolio else []
        return float(self.portfolio.allocator.values[best[0]]) if self.portfolio and best else math.nan

    def spent(self) -> float:
        """Estimated milliseconds of all updates and searches so far."""
        return self.portfolio.spent() if self.portfolio else 0.0

    def owed(self) -> float:
        """Estimated milliseconds of the updates that are earned and not yet taken."""
        return self.portfolio.scheduled_cost() if self.portfolio else 0.0

    def cost_per_frame(self) -> float | None:
        """Estimated milliseconds of the updates and searches that a frame earns. None without learners."""
        if self.portfolio is None:
            return None
        updates = self.config.updates_per_frame * self.portfolio.update_cost()
        return updates + self.portfolio.search_cost(self.config.rollouts)

    def candidates(self) -> Iterator[Candidate]:
        if portfolio := self.portfolio:
            for index, learner in enumerate(portfolio.learners):
                actor, score = (
                    portfolio.evaluation_actor(index, self.normaliser.scaling),
                    portfolio.allocator.values,
                )
                yield Candidate(learner.name, learner.name, actor.greedy(), actor, score[index])

    def migrants(self, record: GenerationRecord) -> dict[str, np.ndarray]:
        """The genomes of the best trained learners, by name, if a migration is due."""
        portfolio = self.portfolio
        if portfolio is None or not record.members or record.generation % self.config.migration_period:
            return {}
        trained = [i for i in portfolio.ranking() if portfolio.updates[i] and i not in record.diverged]
        return {portfolio.learners[i].name: portfolio.genome(i) for i in trained[: int(self.config.migrants)]}

    def critic(self) -> Critic | None:
        return self.portfolio.critic if self.portfolio else None

"""Playing one generation: its rounds, the updates beside them, and the islands' turns between them."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from erl.errors import RunError
from erl.hybrid.crashes import Crashes
from erl.hybrid.islands import Island, Islands
from erl.hybrid.outliers import RewardOutliers
from erl.hybrid.record import GenerationRecord
from erl.hybrid.split import Plan
from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import Episode, Job, Runner
from erl.seeds import Seeds
from erl.settings.config import Config
from populations.networks.acting import Actor
from populations.networks.normaliser import Normaliser
from portfolio.faults import LearnerFault
from portfolio.portfolio import Portfolio
from portfolio.replay.store import POPULATION, Trajectory

_log = logging.getLogger("erl")


@dataclass
class Rounds:
    """It fills in `record`, which has no island's episodes. So those go to `count_faults` from here."""

    config: Config
    seeds: Seeds
    normaliser: Normaliser
    portfolio: Portfolio | None
    islands: Islands | None
    budget: FrameBudget
    outliers: RewardOutliers
    crashes: Crashes
    runner: Runner
    step_cap: int
    record: GenerationRecord
    count_faults: Callable[[list[Episode]], object]

    def play(self, plan: Plan, actors: list[Actor]) -> None:
        """Members are spread over the rounds. An island's turn takes the place of rounds of equal cost."""
        index, position, played = 0, 0.0, 0
        while self.budget.left and (position < plan.rounds or played < len(actors)):
            due = sum(member * plan.rounds // len(actors) <= position for member in range(len(actors)))
            before = self._committed_cost() if self.islands else 0.0
            self._round(plan, index, actors, range(played, due))
            index, position, played = index + 1, position + 1, due
            if self.islands:
                cost = self._committed_cost() - before
                position += self._contest(index, self.islands, cost) / max(cost, 1e-9)
        if not self.budget.left:
            self._train(plan.rounds)

    def _committed_cost(self) -> float:
        assert self.portfolio
        spent = self.budget.frames * self.config.frame_cost + self.portfolio.spent()
        return spent + self.portfolio.scheduled_cost()

    def _contest(self, index: int, islands: Islands, cost: float) -> float:
        """After a round of that cost, the islands that are due play. Returns what they cost."""
        assert self.portfolio
        best, before = self.portfolio.ranking()[:1], self.budget.frames
        islands.contest.charge(0, cost, self.portfolio.allocator.values[best[0]] if best else math.nan)
        length = float(np.mean([episode.length for episode in self.record.episodes]))
        while self.budget.left and (island := islands.due(length)):
            self._island_turn(index, islands, island)
        return (self.budget.frames - before) * self.config.frame_cost

    def _island_turn(self, index: int, islands: Islands, island: Island) -> None:
        jobs = island.jobs(self.config.fitness_episodes, self.step_cap)
        results = self._while_training(index, self._start(jobs))
        episodes = [episode for episode, _ in results]
        self._store(index, [(episode, POPULATION) for episode in islands.lessons(episodes)])
        islands.settle(island, results, self.budget.frames)
        frames = self.record.island_frames
        frames[island.name] = frames.get(island.name, 0) + sum(episode.length for episode in episodes)
        self.count_faults(episodes)

    def _round(self, plan: Plan, index: int, actors: list[Actor], playing: range) -> None:
        """Those members and one deal of learner rollouts play; then their steps are stored."""
        config, portfolio, record = self.config, self.portfolio, self.record
        members = [(member, episode) for member in playing for episode in range(config.fitness_episodes)]
        learners = portfolio.allocate(plan.rollouts) if portfolio else []
        jobs = []
        for member, episode in members:
            name = f"member {record.members[member].number}"
            jobs.append(self._job(name, actors[member], ("fitness", record.generation, episode), member))
        if portfolio:
            for slot, learner in enumerate(learners):
                name, start = f"learner {portfolio.learners[learner].name}", (record.generation, index, slot)
                actor = portfolio.actor(learner, self.normaliser.scaling, self.seeds.rng("weights", *start))
                jobs.append(self._job(name, actor, ("rollout", *start)))

        resets_before = len(record.diverged)
        before, collect = self.budget.frames, self._start(jobs)
        results = self._while_training(index, collect) if config.overlap else collect()

        producers = [POPULATION] * len(members) + learners
        played = [(episode, producer) for (episode, _), producer in zip(results, producers, strict=False)]
        record.add(results, [member for member, _ in members], learners)
        self.crashes.note([episode for episode, _ in results], list(record.scored.values()))
        played = [(self.crashes.as_experience(episode), producer) for episode, producer in played]
        self._store(index, played)
        capped = (
            job for job, (episode, whole) in zip(jobs, results, strict=False) if whole and episode.capped
        )
        record.capped_job = next(capped, record.capped_job)
        if portfolio:
            for each, producer in played:
                if producer in portfolio.searches:
                    portfolio.searches[producer].add(each.length, each.search_steps)
            rollouts = zip(learners, results[len(members) :], strict=False)
            # A learner that was just reset is not the one that earned these returns.
            lost = record.diverged[resets_before:]
            portfolio.allocator.record(
                [
                    (each, self.crashes.as_experience(episode).total)
                    for each, (episode, whole) in rollouts
                    if whole and each not in lost
                ]
            )
            if len(portfolio.replay) >= min(max(config.warmup_frames, 1), portfolio.replay.capacity):
                portfolio.schedule_updates(
                    (self.budget.frames - before) * config.updates_per_frame * plan.intensity
                )
        if not config.overlap:
            self._train(index)

    def _start(self, jobs: list[Job]) -> Callable[[], list[tuple[Episode, bool]]]:
        collect = self.budget.start(self.runner, jobs)
        return lambda: self.outliers.clipped(jobs, collect())

    def _while_training(self, index: int, collect: Callable[[], Any]) -> Any:
        """With a core to spare, updates go to a thread, since this one may have episodes to play."""
        if self.portfolio is None or self.portfolio.threads == 1:
            self._train(index)
            return collect()
        with ThreadPoolExecutor(1) as thread:
            training = thread.submit(self._train, index)
            results = collect()
        training.result()
        return results

    def _job(self, policy: str, actor: Actor, start: tuple[Any, ...], member: int = 0) -> Job:
        """Members share their start seeds, and each has its own noise."""
        seed, noise_seed = self.seeds.episode(*start), self.seeds.key(*start, member)
        return Job(policy, actor, seed, self.step_cap, noise_seed=noise_seed, record=True)

    def _store(self, index: int, episodes: list[tuple[Episode, int]]) -> None:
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
            self._learn(self.portfolio, index, partial(self.portfolio.store, sound))
        if sound:
            self.normaliser.update(np.concatenate([each.observations for each in sound]))

    def _train(self, index: int) -> None:
        if self.portfolio:
            self._learn(self.portfolio, index, self.portfolio.train)

    def _learn(self, portfolio: Portfolio, index: int, updates: Callable[..., Any]) -> None:
        record, resets = self.record, portfolio.resets.copy()
        try:
            record.measurements |= updates(
                self.normaliser.scaling,
                lambda learner: self.seeds.rng("updates", record.generation, index, learner),
            )
        except LearnerFault as fault:
            raise RunError(f"{fault} Mend it, then resume.") from fault
        for learner in np.flatnonzero(portfolio.resets > resets).tolist():
            name = portfolio.learners[learner].name
            record.diverged.append(learner)
            _log.warning("The learner %s diverged in generation %d and was reset.", name, record.generation)

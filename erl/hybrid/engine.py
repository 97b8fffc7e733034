"""The generation loop. It knows roles, and nothing of files, flags or particular algorithms."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from erl.champion.racing import Candidate
from erl.champion.schedule import EvaluationSchedule
from erl.envs.task import Task
from erl.errors import RunError
from erl.hybrid.behaviour import Behaviour
from erl.hybrid.best_action import BestAction
from erl.hybrid.candidates import learner_candidates, member_candidates
from erl.hybrid.crashes import Crashes
from erl.hybrid.evaluator import Evaluator
from erl.hybrid.islands import Islands
from erl.hybrid.outliers import RewardOutliers
from erl.hybrid.record import GenerationRecord
from erl.hybrid.rounds import Rounds
from erl.hybrid.split import FixedSplit, Outcome, Plan
from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import TRAIN, Episode, Runner
from erl.rollout.step_caps import StepCap
from erl.seeds import Seeds
from erl.settings.config import Config
from populations.networks.acting import Actor
from populations.networks.normaliser import Normaliser, Scaling
from populations.population import Population, Surroundings, rank
from portfolio.portfolio import Portfolio

FAULTY_GENERATIONS = 3
_CONTEXT_STATES, _SURPRISING_STEPS = 256, 500
_log = logging.getLogger("erl")


def _fixed_length(episodes: list[Episode]) -> int:
    """The length at which the environment truncates, if it truncated them all; else 0."""
    lengths = [each.length for each in episodes if not each.capped]
    is_fixed = len(lengths) > 2 and len(set(lengths)) == 1 and not any(each.terminated for each in episodes)
    return lengths[0] if is_fixed else 0


@dataclass
class Counters:
    generation: int = 0
    faults: int = 0
    faulty_generations: int = 0
    winner_was_migrant: bool = False
    migrant_fates: dict[str, int] = field(default_factory=lambda: {"elite": 0, "selected": 0, "discarded": 0})


@dataclass
class Engine:
    config: Config
    tasks: Mapping[str, Task]
    seeds: Seeds
    normaliser: Normaliser
    population: Population | None
    portfolio: Portfolio | None
    split: FixedSplit
    evaluator: Evaluator
    schedule: EvaluationSchedule
    budget: FrameBudget
    best_action: BestAction
    operators_want_context: bool = False
    behaviour: Behaviour | None = None
    islands: Islands | None = None
    counters: Counters = field(default_factory=Counters)
    outliers: RewardOutliers = field(default_factory=RewardOutliers)
    crashes: Crashes = field(init=False)
    cap: StepCap = field(init=False)
    _played: tuple[GenerationRecord, list[Actor]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.crashes = Crashes(has_witnesses=self.config.population > 1)
        self.cap = StepCap(self.tasks[TRAIN], self.config.frame_cost)

    def generation(self, runner: Runner) -> GenerationRecord:
        self.counters.generation += 1
        plan, spent = self._plan(), self.update_cost()
        record = GenerationRecord(self.counters.generation)
        actors = self.population.actors(self.normaliser.scaling) if self.population else []
        if self.population:
            record.members = self.population.members
            record.diversity = self.population.diversity()
            record.favourite = self.population.favourite_actor(self.normaliser.scaling)
            record.takeover = self.population.takeover()
            record.boltzmann_share = self.population.boltzmann_share()

        self._rounds(runner, record).play(plan, actors)
        self._check_faults(record)
        self.evaluator.frames += self.cap.review(
            runner, record.episodes, record.capped_job, self.budget.frames
        )
        self.best_action.consider(record.episodes)
        fitness = record.settle_fitness(self.config.fitness_episodes)
        record.update_cost = self.update_cost() - spent
        if self.islands and record.generation == 1:
            self.islands.contest.note_founders(fitness)

        if not self.budget.left or self.schedule.due(self.budget.frames, self.cost()):
            self._evaluate(runner, record, actors, last=not self.budget.left)
        self._played = record, actors
        if self.population and record.all_scored:
            self._record_outcome(record)
            self._evolve(self.population, record, fitness, actors[0].scaling)
        elif self.population and record.scored:
            scores = record.scores(self.budget.frames, self.behaviour)
            self.population.conclude(scores, Surroundings(played=actors[0].scaling))
        return record

    def _plan(self) -> Plan:
        if self.portfolio is None:
            return Plan(1, 0)
        per_frame = self.config.updates_per_frame * self.portfolio.update_cost()
        per_frame += self.portfolio.search_cost(self.config.rollouts)
        return self.split.plan(self.config.rollouts, self.config.frame_cost, per_frame)

    def _rounds(self, runner: Runner, record: GenerationRecord) -> Rounds:
        parts = self.config, self.seeds, self.normaliser, self.portfolio, self.islands, self.budget
        return Rounds(*parts, self.outliers, self.crashes, runner, self.cap.steps, record, self._count_faults)

    def _count_faults(self, episodes: list[Episode]) -> list[str]:
        faults = [episode.fault for episode in episodes if episode.fault]
        if faults and not self.counters.faults:
            _log.warning("An episode was faulty: %s. The column faults counts such episodes.", faults[0])
        self.counters.faults += len(faults)
        return faults

    def _check_faults(self, record: GenerationRecord) -> None:
        counters, faults = self.counters, self._count_faults(record.episodes)
        counters.faulty_generations = (
            counters.faulty_generations + 1 if len(faults) == len(record.episodes) else 0
        )
        if counters.faulty_generations >= FAULTY_GENERATIONS:
            raise RunError(
                f"Every episode of {FAULTY_GENERATIONS} generations in a row was faulty: {faults[0]}. "
                "Mend the environment, then resume."
            )

    def update_cost(self) -> float:
        """Estimated milliseconds of all gradient updates so far."""
        return self.portfolio.spent() if self.portfolio else 0.0

    def cost(self) -> float:
        """Estimated milliseconds of all training so far."""
        return self.budget.frames * self.config.frame_cost + self.update_cost()

    @property
    def record(self) -> GenerationRecord:
        """That of the generation that was just played."""
        return self._played[0]

    def evaluate_now(self, runner: Runner, last: bool = True) -> None:
        """Judge the generation that was just played, by default as the run's last."""
        self._evaluate(runner, *self._played, last=last)

    def best_in_training(self) -> Actor:
        """The greedy form of whatever has lately earned most."""
        return max(
            self._candidates(*self._played), key=lambda each: np.nan_to_num(each.training_return, nan=-np.inf)
        ).actor

    def _candidates(self, record: GenerationRecord, actors: list[Actor]) -> list[Candidate]:
        return [
            *learner_candidates(self.portfolio, self.normaliser.scaling),
            *member_candidates(record, actors, self.evaluator.wants_portable),
            *(self.islands.candidates() if self.islands else ()),
        ]

    def _evaluate(self, runner: Runner, record: GenerationRecord, actors: list[Actor], last: bool) -> None:
        evaluator, frames = self.evaluator, self.budget.frames
        longest = max(each.length for each in record.episodes)
        cap = _fixed_length(record.episodes) or self.cap.steps
        # A greedy policy may last much longer than the noisy ones have, and no test is cut short.
        length = min(cap, max(_SURPRISING_STEPS, 2 * longest))
        test_frames = evaluator.test_episodes() * min(cap, 2 * length)
        race_budget = self.schedule.budget(frames, evaluator.frames, test_frames, length, last)
        if race_budget is None:
            return
        candidates = [*self._candidates(record, actors), *self.best_action.take(self.normaliser.scaling)]
        evaluator.is_wary, evaluator.step_cap = bool(self.counters.faults), self.cap.steps
        evaluator.longest = self.cap.longest_test()
        before, allowance = evaluator.frames, self.schedule.allowance(self.cost(), last)
        record.evaluation = evaluator.evaluate(
            runner,
            candidates,
            frames,
            allowance,
            (race_budget, length) if math.isfinite(race_budget) else None,
            self.schedule.most_test_episodes(longest, last),
        )
        self.schedule.note(frames, self.cost(), evaluator.frames - before)
        if last:
            evaluator.require_score()

    def _record_outcome(self, record: GenerationRecord) -> None:
        if self.portfolio is None or self.population is None:
            return
        rollouts = [episode for episodes in record.rollouts.values() for episode in episodes]
        best = self.portfolio.ranking()[:1]
        self.split.record(
            Outcome(
                evolution_level=self.population.level(record.fitness),
                imported=self.counters.winner_was_migrant,
                gradient_level=float(self.portfolio.allocator.values[best[0]]) if best else math.nan,
                member_frames=record.member_frames,
                rollout_length=float(np.mean([episode.length for episode in rollouts])) if rollouts else 0.0,
                evolution_cost=record.member_frames * self.config.frame_cost,
                gradient_cost=record.gradient_cost(self.config.frame_cost),
            )
        )

    def _evolve(
        self, population: Population, record: GenerationRecord, fitness: np.ndarray, played: Scaling
    ) -> None:
        config, portfolio, migrants = self.config, self.portfolio, {}
        if (
            portfolio
            and population.breeder.takes_migrants
            and record.generation % config.migration_period == 0
        ):
            trained = [i for i in portfolio.ranking() if portfolio.updates[i] and i not in record.diverged]
            migrants = {
                portfolio.learners[i].name: portfolio.genome(i) for i in trained[: int(config.migrants)]
            }
        self.counters.winner_was_migrant = record.members[rank(fitness)[0]].origin == "migrant"
        if population.normaliser:
            own = [
                each.steps.observations for played in record.scored.values() for each in played if each.steps
            ]
            population.observe(own)
        coming, wanted = population.scaling(self.normaliser.scaling), self.operators_want_context
        states = self._states(record, coming) if wanted else np.zeros(0)
        # A critic reads states in the learners' scaling.
        critic = portfolio.critic if portfolio and wanted and not population.normaliser else None
        record.turnover = population.advance(
            record.scores(self.budget.frames, self.behaviour),
            self.seeds.rng("breeding", record.generation),
            Surroundings(migrants, states, critic, played, coming),
        )
        for member, fate in zip(record.members, record.turnover.fates, strict=True):
            if member.origin == "migrant":
                self.counters.migrant_fates[fate] += 1

    def _states(self, record: GenerationRecord, scaling: Scaling) -> np.ndarray:
        seen = [episode.steps.observations for episode in record.episodes if episode.steps]
        states = np.concatenate(seen or [scaling.shift[None]])
        rng = self.seeds.rng("context", record.generation)
        return scaling(states[rng.integers(len(states), size=_CONTEXT_STATES)])

    def state(self) -> dict[str, Any]:
        parts = {name: part.state() for name, part in self._parts().items()}
        return {"frames": self.budget.frames, "counters": asdict(self.counters), **parts}

    def restore(self, state: dict[str, Any]) -> None:
        self.budget.frames, self.counters = state["frames"], Counters(**state["counters"])
        for name, part in self._parts().items():
            if name in state:  # a part that a later release added starts afresh
                part.restore(state[name])

    def _parts(self) -> dict[str, Any]:
        names = (
            "normaliser",
            "population",
            "portfolio",
            "split",
            "evaluator",
            "schedule",
            "best_action",
            "islands",
            "outliers",
            "crashes",
            "cap",
        )
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

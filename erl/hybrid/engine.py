"""The generation loop. It knows roles, and nothing of files, flags or particular algorithms."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from erl.champion.racing import Candidate
from erl.champion.schedule import EvaluationSchedule
from erl.envs.task import Task
from erl.hybrid.behaviour import Behaviour
from erl.hybrid.best_action import BestAction
from erl.hybrid.champion import ChampionKeeper
from erl.hybrid.crashes import Crashes
from erl.hybrid.evaluator import Evaluator
from erl.hybrid.islands import Islands
from erl.hybrid.learners import Learners
from erl.hybrid.members import Members
from erl.hybrid.outliers import RewardOutliers
from erl.hybrid.record import Counters, GenerationRecord
from erl.hybrid.sampler import Sampler
from erl.hybrid.scheduler import Scheduler
from erl.hybrid.split import FixedSplit
from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import TRAIN, Runner
from erl.rollout.step_caps import StepCap
from erl.seeds import Seeds
from erl.settings.config import Config
from populations.networks.normaliser import Normaliser
from populations.population import Population
from portfolio.portfolio import Portfolio

_STORED_PARTS = (
    *("normaliser", "population", "portfolio", "split", "evaluator", "schedule", "best_action", "islands"),
    *("outliers", "crashes", "cap"),
)


@dataclass
class Engine:
    """The fields are the parts that hold a run's state. The roles that work on them hold none."""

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
    record: GenerationRecord = field(init=False, repr=False)
    """That of the latest generation."""

    def __post_init__(self) -> None:
        config, seeds, normaliser, counters = self.config, self.seeds, self.normaliser, self.counters
        self.crashes = Crashes(can_compare_members=config.population > 1)
        self.cap = StepCap(self.tasks[TRAIN], config.frame_cost)
        self.sampler = Sampler(seeds, self.budget, self.cap, self.outliers, counters)
        self.learners = Learners(config, self.sampler, normaliser, self.portfolio, self.crashes)
        self.members = Members(
            config,
            self.sampler,
            normaliser,
            self.population,
            self.islands,
            self.behaviour,
            self.operators_want_context,
        )
        self.scheduler = Scheduler(
            config, self.sampler, self.split, self.islands, self.members, self.learners
        )
        self.champion = ChampionKeeper(
            self.sampler, normaliser, self.evaluator, self.schedule, self.best_action, self.candidates
        )

    def generation(self, runner: Runner) -> GenerationRecord:
        members, learners, scheduler, sampler = self.members, self.learners, self.scheduler, self.sampler
        self.counters.generation += 1
        self.record = record = members.new_record(self.counters.generation)

        for step in scheduler.plan(record):
            pending = sampler.start(runner, members.jobs(step), learners.jobs(step))
            member_results, learner_results = learners.train_while(step, pending)
            shared_episodes = members.record(step, member_results)
            learners.record(step, shared_episodes, learner_results)

        learners.finish(record)
        self.evaluator.frames += sampler.check_faults(runner, record)
        record.compute_fitness(self.config.fitness_episodes)
        self.champion.update(runner, record, scheduler.cost())
        scheduler.record(record)
        members.evolve(record, learners.migrants(record), learners.critic())
        return record

    def candidates(self) -> list[Candidate]:
        """The policies of the latest generation that may become the champion."""
        wants_portable = self.evaluator.wants_portable
        return [*self.learners.candidates(), *self.members.candidates(self.record, wants_portable)]

    def evaluate_now(self, runner: Runner, last: bool = True) -> None:
        """Evaluate the latest generation, by default as the run's last."""
        self.champion.evaluate(runner, self.record, self.scheduler.cost(), last)

    def state(self) -> dict[str, Any]:
        parts = {name: part.state() for name, part in self._parts().items()}
        return {"frames": self.budget.frames, "counters": asdict(self.counters), **parts}

    def restore(self, state: dict[str, Any]) -> None:
        self.budget.frames = state["frames"]
        vars(self.counters).update(state["counters"])
        for name, part in self._parts().items():
            part.restore(state[name])

    def _parts(self) -> dict[str, Any]:
        return {name: part for name in _STORED_PARTS if (part := getattr(self, name)) is not None}

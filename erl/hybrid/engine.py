"""The generation loop. It knows roles, and nothing of files, flags or particular algorithms."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from erl.champion.schedule import EvaluationSchedule
from erl.envs.task import Task
from erl.hybrid.best_action import BestAction
from erl.hybrid.champion import ChampionKeeper
from erl.hybrid.crashes import Crashes
from erl.hybrid.demonstrations import Demonstrations
from erl.hybrid.evaluation.evaluator import Evaluator
from erl.hybrid.learners import Learners, RolloutRules
from erl.hybrid.lineage import Lineage
from erl.hybrid.members import Members
from erl.hybrid.outliers import RewardOutliers
from erl.hybrid.peaks import Peaks
from erl.hybrid.progress import ProgressRule
from erl.hybrid.record import Counters, GenerationRecord
from erl.hybrid.sampler import Sampler
from erl.hybrid.scheduler import Scheduler
from erl.hybrid.scoring import Scoring
from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import TRAIN, Runner
from erl.rollout.step_caps import StepCap
from erl.seeds import Seeds
from erl.settings.config import Config
from populations.networks.normaliser import Normaliser
from populations.population import Population
from portfolio.portfolio import Portfolio

_STORED_PARTS = (
    *("normaliser", "portfolio", "scheduler", "evaluator", "schedule", "best_action"),
    *("peaks", "outliers", "crashes", "cap", "scoring", "rollout_rules", "demonstrations"),
)


@dataclass
class Engine:
    """`rule` is how the scheduler shares out the work. Without one, the shares are fixed."""

    config: Config
    tasks: Mapping[str, Task]
    seeds: Seeds
    normaliser: Normaliser
    lineages: Sequence[Lineage]
    portfolio: Portfolio | None
    rule: ProgressRule | None
    evaluator: Evaluator
    schedule: EvaluationSchedule
    budget: FrameBudget
    best_action: BestAction
    scoring: Scoring = field(default_factory=Scoring)
    rollout_rules: RolloutRules = field(default_factory=RolloutRules)
    demonstrations: Demonstrations = field(default_factory=Demonstrations)
    counters: Counters = field(default_factory=Counters)
    outliers: RewardOutliers = field(default_factory=RewardOutliers)
    record: GenerationRecord = field(init=False, repr=False)
    """That of the latest generation."""

    def __post_init__(self) -> None:
        config, task = self.config, self.tasks[TRAIN]
        self.crashes = Crashes(can_compare_members=config.population > 1)
        self.cap = StepCap(task, config.frame_cost)
        self.sampler = Sampler(
            self.seeds, self.budget, self.cap, self.outliers, self.counters, self.crashes, self.scoring
        )
        self.learners = Learners(config, self.sampler, self.normaliser, self.portfolio, self.rollout_rules)
        self.members = Members(
            self.lineages, self.sampler, self.normaliser, self.portfolio is not None, self.demonstrations
        )
        self.scheduler = Scheduler(config, self.rule, self.members, self.learners, task.lanes)
        self.peaks = Peaks(self.learners)
        self.champion = ChampionKeeper(
            self.scheduler,
            self.members,
            self.learners,
            self.evaluator,
            self.schedule,
            self.best_action,
            self.peaks,
        )

    @property
    def population(self) -> Population | None:
        """The lineage that takes migrants. Where no members are protected, it is the whole population."""
        return self.lineages[0].population if self.config.population else None

    def generation(self, runner: Runner) -> GenerationRecord:
        members, learners, scheduler, sampler = self.members, self.learners, self.scheduler, self.sampler
        self.counters.generation += 1
        self.record = record = GenerationRecord(self.counters.generation)

        self.demonstrations.begin(runner, record, learners, self.lineages)
        for step in scheduler.plan(record):
            pending = sampler.start(runner, step, members.jobs(step), learners.jobs(step))
            played, rollouts = learners.train_while(step, pending)
            shared_episodes = members.record(step, played)
            learners.record(step, shared_episodes, rollouts)
            self.demonstrations.record(record, learners)
            bred = members.evolve(step, learners, played + rollouts)
            scheduler.record(step, played, rollouts, bred)

        self.scoring.end_generation()
        sampler.check_faults(runner, record)
        self.champion.update(runner, record)
        return record

    def evaluate_now(self, runner: Runner, last: bool = True) -> None:
        """Evaluate the latest generation, by default as the run's last."""
        self.champion.evaluate(runner, self.record, last)

    def state(self) -> dict[str, Any]:
        parts = {name: part.state() for name, part in self._parts().items()}
        parts["lineages"] = [lineage.state() for lineage in self.lineages]
        return {"frames": self.budget.frames, "counters": asdict(self.counters), **parts}

    def restore(self, state: dict[str, Any]) -> None:
        self.budget.frames = state["frames"]
        vars(self.counters).update(state["counters"])
        for name, part in self._parts().items():
            part.restore(state[name])
        for lineage, saved in zip(self.lineages, state["lineages"], strict=True):
            lineage.restore(saved)

    def _parts(self) -> dict[str, Any]:
        """A part that the run does without has nothing to store."""
        return {name: part for name in _STORED_PARTS if hasattr(part := getattr(self, name), "state")}

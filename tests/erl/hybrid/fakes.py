"""Stand-ins for the loop's collaborators. Each notes what it is told, and answers from a script.

The open lineage's members are called m0, m1, ..., the protected ones p0, p1, ..., an island's i0, i1, ...,
and learners a, b and c.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from types import MappingProxyType, SimpleNamespace

import numpy as np

from erl.champion.schedule import EvaluationSchedule
from erl.hybrid.engine import Engine
from erl.hybrid.evaluation.episodes import EvaluationEpisodes
from erl.hybrid.evaluation.evaluator import Evaluation
from erl.hybrid.lineage import OPEN, PROTECTED, Lineage
from erl.hybrid.step import Step
from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import TRAIN, Episode, Steps
from erl.seeds import Seeds
from erl.settings.config import Config
from populations.networks.normaliser import Scaling
from populations.population import Member, SelectionOutcome
from populations.species import NETWORK
from portfolio.allocator import Progress

STEP_CAP = 10
UPDATE_COST = 2.0
SEEDS = Seeds(7)
SETTINGS = {
    "env": "never-made",
    "frames": 10_000,
    "rollouts": 2,
    "fitness_episodes": 1,
    "updates_per_frame": 0.5,
    "frame_cost": 0.25,
    "warmup_frames": 0,
    "overlap": True,
    "migrants": 1,
    "migration_period": 1,
    "eval_every": 10_000,
}


@dataclass(frozen=True)
class FakeActor:
    name: str
    scaling: Scaling
    noisy: bool = True
    weights: float = 0.0

    def greedy(self):
        return replace(self, noisy=False)


class FakeRunner:
    """`returns` has a player's return, or a list of them to use up; NaN is a fault.

    A player in `ends_at` reaches a terminal state at that step. Every observation equals the return.
    `curves` overrides both. By a player's first letter, it maps their frames so far to a return and a length.
    """

    def __init__(self, events):
        self.events, self.batches, self.returns, self.ends_at = events, [], {}, {}
        self.curves, self.frames = {}, Counter()

    def start(self, jobs):
        self.events.append("start")
        self.batches.append(list(jobs))

        def wait():
            self.events.append("wait")
            return [self._play(job) for job in jobs]

        return wait

    def players(self):
        return [[job.actor.name for job in batch] for batch in self.batches]

    def _play(self, job):
        total, end = self.returns.get(job.actor.name, 0.0), self.ends_at.get(job.actor.name, math.inf)
        if curve := self.curves.get(letter := job.actor.name[0]):
            total, end = curve(self.frames[letter])
        total, length = total.pop(0) if isinstance(total, list) else total, min(end, job.step_cap)
        self.frames[letter] += length
        if math.isnan(total):
            return Episode(total, length, fault=f"{job.policy} met a NaN")
        steps = Steps(np.full((length + 1, 1), total), np.zeros((length, 1)), np.full(length, total / length))
        return Episode(total, length, length == end, length < end, steps=steps if job.record else None)


class FakeNormaliser:
    """Its shift is the number of times that it has moved."""

    def __init__(self):
        self.seen = []

    @property
    def scaling(self):
        return Scaling(np.full(1, float(len(self.seen))), np.ones(1), np.full(1, np.inf))

    def update(self, *episodes):
        self.seen.append(np.concatenate(episodes).ravel())


class FakePopulation:
    """Its members never change, unless a test changes them."""

    def __init__(self, size, letter):
        self.letter = letter
        self.members = [Member(100 + index, NETWORK, "initial") for index in range(size)]
        self.breeder = SimpleNamespace(takes_migrants=True, keeps_winner=True)
        self.normaliser, self.concluded = None, []
        self.fates, self.advances = ["discarded"] * size, []

    def make_migrant(self, index):
        self.members[index] = replace(self.members[index], origin="migrant", ancestor="a")

    def actors(self, scaling):
        return [FakeActor(f"{self.letter}{index}", scaling) for index in range(len(self.members))]

    def diversity(self):
        return 0.5

    def favourite_actor(self, scaling):
        return None

    def scaling(self, shared):
        return shared

    def observe(self, episodes):
        pass

    def conclude(self, scores, surroundings):
        self.concluded.append(scores)

    def takeover(self):
        return 0.5

    def boltzmann_share(self):
        return 0.0

    def advance(self, scores, rng, surroundings):
        told = {"fitness": scores.fitness.tolist(), "scores": scores, **vars(surroundings)}
        self.advances.append(SimpleNamespace(**told, draw=rng.random()))
        return SelectionOutcome(self.fates, None)


class FakeAllocator:
    recency = 0.2

    def __init__(self):
        self.values, self.told = np.array([5.0, 9.0, 7.0]), []

    def record(self, results):
        self.told.append(results)

    def allocate(self, slots):
        return [slot % 3 for slot in range(slots)]

    def update_shares(self):
        return np.full(3, 1 / 3)

    def reset(self, learner):
        pass


class FakeReplay:
    def __init__(self):
        self.capacity, self.episodes, self.written = 10_000, [], 0

    def __len__(self):
        return min(self.capacity, self.written)


class FakePortfolio:
    """Unless it gets a real allocator, it deals to a, b, c in turn, and gives each a third of the updates.

    `diverges` maps the number of a call of `train`, from 0, to the learner that it resets.
    """

    def __init__(self, events):
        self.events, self.learners = (
            events,
            [SimpleNamespace(name=name, sample_cost=0, on_policy=False) for name in "abc"],
        )
        self.allocator, self.replay, self.critic = FakeAllocator(), FakeReplay(), "the critic"
        self.updates, self.resets = np.zeros(3), np.zeros(3, int)
        self.trains_on_thread, self.averages = False, {}
        self.order, self.diverges, self.owed = [1, 2, 0], {}, np.zeros(3)
        self.earned, self.taken, self.draws, self.intake_shifts = [], [], [], []

    def allocate(self, slots):
        return self.allocator.allocate(slots)

    def actor(self, index, scaling, rng=None):
        return FakeActor(self.learners[index].name, scaling)

    def evaluation_actor(self, index, scaling):
        return replace(self.actor(index, scaling), weights=self.averages.get(index, 0.0))

    def genome(self, index):
        return f"genome {index}"

    def ranking(self):
        return list(self.order)

    def update_cost(self):
        return UPDATE_COST

    def spent(self):
        return UPDATE_COST * sum(self.taken)

    def schedule_updates(self, updates):
        self.earned.append(updates)
        self.owed += updates * self.allocator.update_shares()

    def committed_costs(self):
        return UPDATE_COST * (self.updates + self.owed)

    def train(self, scaling, streams):
        self.events.append("train")
        if len(self.taken) in self.diverges:
            self.resets[self.diverges[len(self.taken)]] += 1
            self.allocator.reset(self.diverges[len(self.taken)])
        self.draws += [streams(index).random() for index in range(3)]
        self.taken.append(round(self.owed.sum(), 9))
        self.updates += self.owed
        self.owed = np.zeros(3)
        return {0: {"updates": self.taken[-1]}} if self.taken[-1] else {}

    searches = MappingProxyType({})

    def search_cost(self, rollouts):
        return 0

    def store(self, episodes, scaling, streams):
        self.events.append("store")
        self.intake_shifts.append(scaling.shift.item())
        for _, _, rewards, terminated, producer, *_ in episodes:
            stored = SimpleNamespace(rewards=rewards, terminated=terminated, producer=producer)
            self.replay.episodes.append(stored)
            self.replay.written += len(rewards)
        return {}


class FakeEvaluator:
    champions, wants_portable = (), False

    def __init__(self, events):
        self.events, self.races, self.episodes = events, [], EvaluationEpisodes({})

    def evaluate(self, runner, plan):
        self.events.append("evaluate")
        actors, fallbacks = ([each.actor for each in some] for some in (plan.candidates, plan.fallbacks))
        self.races.append(SimpleNamespace(actors=actors, fallbacks=fallbacks, frames=plan.frames))
        return Evaluation(f"champion {len(self.races)}", {})

    def test_episodes(self):
        return 1

    def require_score(self):
        self.events.append("require a score")


def _scripted_plan(engine, turns, selection):
    def plan(record):
        for members in turns:
            if engine.budget.left:
                engine.counters.steps += 1
                rollouts = engine.learners.allocate(engine.config.rollouts)
                yield Step(record, engine.counters.steps, np.ravel(members).tolist(), rollouts, *selection)

    return plan


def make_loop(
    members=2,
    learners=True,
    *,
    protected=0,
    island=0,
    rule=None,
    turns=None,
    selection=(),
    step_cap=STEP_CAP,
    wants_context=False,
    **settings,
):
    """An engine and its fakes. `generation()` plays one, and `events` has the order of the calls.

    `turns` takes the scheduler's place: for each step of a generation, how many members of each lineage play.
    With it, `selection` is the learners' record and the frames that each lineage may share in a step.
    """
    config, events = Config(**SETTINGS | {"population": members + protected} | settings), []
    runner, episodes = FakeRunner(events), config.fitness_episodes
    sizes = [(OPEN, members, "m"), (PROTECTED, protected, "p"), ("an-island", island, "i")]
    lineages = [
        Lineage(
            name,
            FakePopulation(size, letter),
            SEEDS if name == OPEN else Seeds(SEEDS.key(name)),
            episodes,
            needs_states=wants_context,
        )
        for name, size, letter in sizes
        if size
    ]
    fakes = {
        "normaliser": FakeNormaliser(),
        "lineages": lineages,
        "portfolio": FakePortfolio(events) if learners else None,
        "evaluator": FakeEvaluator(events),
    }
    if rule:
        fakes["portfolio"].allocator = Progress(3)
    engine = Engine(
        config=config,
        tasks={TRAIN: SimpleNamespace(step_cap=step_cap, cap_is_guessed=False, lanes=0)},
        seeds=SEEDS,
        rule=rule,
        schedule=EvaluationSchedule(config.eval_every, config.frame_cost),
        budget=FrameBudget(config.frames),
        best_action=SimpleNamespace(consider=lambda episodes: None, take=lambda scaling: []),
        **fakes,
    )
    if turns:
        engine.scheduler.plan = _scripted_plan(engine, turns, selection)
    return SimpleNamespace(
        generation=lambda: engine.generation(runner),
        engine=engine,
        population=engine.population,
        counters=engine.counters,
        runner=runner,
        events=events,
        **fakes,
    )

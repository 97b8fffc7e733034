"""Operators and functions that keep state resume exactly, with no state() of their own."""

import itertools
import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import erl
from erl import storage
from erl.plugins.user_state import UserState
from tests.runs import assert_same_run, tiny

SOURCE = """
import numpy as np
from populations import Breeder

np.random.seed(3)
STEPS, calls = [], 0

class Annealed:
    def __init__(self):
        self.calls = 0
    def __call__(self, fitness, count, rng):
        self.calls += 1
        return np.argsort(-fitness)[rng.integers(max(1, len(fitness) // self.calls), size=count)]

def step():
    STEPS.append(0.9 ** len(STEPS))
    return STEPS[-1]

def mutate(parents, layout, rng):
    return parents + step() * np.random.normal(size=parents.shape)

def cross(firsts, mates, layout, rng, *, share=[0.5]):
    share[0] *= 0.9
    return firsts + share[0] * (mates - firsts)

def moving(genomes, rng):
    global calls
    calls += 1
    return -((genomes - 0.01 * calls) ** 2).sum(1)

class Walker(Breeder):
    def start(self, context, count, rng):
        self.mean = np.zeros(context.layout.size)
        return context.genomes
    def breed(self, context, count, rng):
        self.last = context.layout
        self.mean += 0.3 * (context.genomes[context.fitness.argmax()] - self.mean)
        return self.mean + rng.normal(0, 0.1, (count, len(self.mean)))

class InTurn:
    turn = 0
    def __init__(self, learners):
        pass
    def shares(self, standing):
        InTurn.turn += 1
        return [InTurn.turn % 5, 1]

def drifting(episode):
    drifting.seen = getattr(drifting, "seen", 0) + 1
    return episode.observations[-1, :2] * np.cos(drifting.seen)
"""


def stop(row):
    if row["generation"] == 3:
        raise erl.Stop


@pytest.mark.parametrize(
    "names",
    [
        {"selection": "Annealed", "mutation": "mutate", "crossover": "cross"},
        {"objective": "moving,genes=3"},
        {"evolution": "Walker"},
        {"allocator": "InTurn", "behaviour": "drifting"},
    ],
    ids="+".join,
)
def test_a_run_resumes_as_if_unbroken(tmp_path, names):
    (tmp_path / "own.py").write_text(SOURCE)
    own = {setting: f"{tmp_path}/own.py:{name}" for setting, name in names.items()}

    def config(out):
        if "allocator" in names:
            return tiny(out, learners=["sac", "td3"], selection="novelty", split="fixed", frames=900, **own)
        return erl.Config(**{"objective": "sphere", "population": 10, "frames": 100, "out": out} | own)

    erl.train(config(tmp_path / "whole"))
    assert not erl.train(config(tmp_path / "broken"), on_generation=stop).finished
    erl.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@dataclass
class Record:
    value: float


def double(value):
    return 2 * value


def halve(value):
    return value / 2


class Tangled:
    def __init__(self):
        self.rule, self.helper, self.dice = double, Record(1.0), random.Random(1)
        self.first = self.second = np.zeros(2)
        self.draws = [random.Random(2).random, random.Random(3).gauss, np.random.default_rng(4).random]
        self.large, self.constant = np.zeros(10_000), np.ones(10_000)
        self.lists, self.counts, self.recent = defaultdict(list), Counter(), deque(maxlen=2)

    def __call__(self):
        self.rule = halve if self.rule is double else double
        self.helper.value += self.rule(self.dice.random())
        self.first = self.first + self.second + sum(draw() for draw in self.draws)
        self.large[len(self.lists)] = self.helper.value
        self.best = Record(self.helper.value)
        self.recent.append(self.best)
        self.recent[0].value += 1
        self.lists[len(self.lists), "key"].append({1, 2})
        self.counts["calls"] += 1
        return repr([self.recent, self.first, self.second, self.large.sum(), self.lists, self.counts])


def called(code, state, times):
    results = []
    for _ in range(times):
        with state.tracking():
            results.append(code())
    return results


def test_values_of_many_kinds_come_back_and_constants_are_not_stored(tmp_path):
    first, second = Tangled(), Tangled()
    kept, resumed = UserState(first, ""), UserState(second, "")
    called(first, kept, 3)
    storage.save(tmp_path / "state", "state", kept.state())
    resumed.restore(state := storage.load(tmp_path / "state", "state"))
    assert (
        not state["unstorable"]
        and "self.constant" not in state["values"]
        and second.best is second.recent[-1]
    )
    assert called(second, resumed, 3) == called(first, kept, 3)


def test_what_the_users_script_changes_between_calls_is_no_state():
    switch = []
    state = UserState(code := lambda: len(switch), "")
    called(code, state, 1)
    switch.append(1)
    assert called(code, state, 1) == [1] and state.state() is None


@pytest.mark.parametrize("counter", [itertools.count(), (step for step in range(99))])
def test_an_operator_whose_state_no_checkpoint_can_hold_is_refused(tmp_path, counter):
    def select(fitness, count, rng):
        return np.full(count, next(counter) % len(fitness))

    with pytest.raises(erl.InputError, match=r"cannot hold: self.counter is a \w+. Make it a class"):
        erl.train(erl.Config(objective="sphere", selection=select, frames=200, out=tmp_path))


class Node(NamedTuple):
    depth: int


class Remembering:
    def __init__(self):
        self.visits, self.notes = defaultdict(lambda: 1), SimpleNamespace(total=0.0)

    def __call__(self, fitness, count, rng, *, context):
        previous, self.context = getattr(self, "context", context), context
        self.node = Node(getattr(self, "node", Node(0)).depth + previous.layout.size)
        self.visits[int(previous.fitness.argmax())] += 1
        self.notes.total += sum(self.visits.values()) + self.node.depth
        return (np.arange(count) // 2 + int(self.notes.total)) % len(fitness)


def test_an_operator_may_keep_the_context_and_objects_of_its_own(tmp_path):
    settings = {"objective": "sphere", "selection": Remembering, "population": 10}
    erl.train(erl.Config(**settings, frames=100, out=tmp_path / "whole"))
    erl.train(erl.Config(**settings, frames=100, out=tmp_path / "broken"), on_generation=stop)
    erl.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")

"""The search's copies are those of `copy.deepcopy`, however an environment is written."""

import copy
import random

import gymnasium
import numpy as np
import pytest
from gymnasium.utils import EzPickle

from erl.envs.copies import constants_of, copied, copied_with_new_generators


class Counter(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(9)

    def __init__(self):
        self.count, self.trail, self.cells = 0, [], np.zeros(2)
        self.same_trail, self.owner, self.advance = self.trail, {"env": self}, self._advance

    def _advance(self):
        self.count += 1
        self.trail.append(self.count)
        self.owner["env"].cells += 1

    def step(self, action):
        self.advance()
        return self.count, 0.0, False, False, {"trail": [*self.same_trail], "cells": self.cells.tolist()}


class Slotted(Counter):
    __slots__ = ("count",)


class Rebuilt(Counter, EzPickle):
    def __init__(self):
        Counter.__init__(self)
        EzPickle.__init__(self)


class Jumping(Counter):
    def __deepcopy__(self, memo):
        twin = Jumping()
        twin.count = self.count + 5
        return twin


class Listed(list, Counter):
    def __init__(self):
        Counter.__init__(self)
        self.append(3)

    def step(self, action):
        return Counter.step(self, action), [*self]


@pytest.mark.parametrize("kind", [Counter, Slotted, Rebuilt, Jumping, Listed])
def test_a_copy_goes_on_as_a_deep_copy_does_and_leaves_the_original(kind):
    env = gymnasium.Wrapper(kind())
    env.step(0)
    twin, expected = copied(env, constants_of(env)), copy.deepcopy(env)
    assert [twin.step(0), twin.step(0)] == [expected.step(0), expected.step(0)]
    assert (env.unwrapped.count, env.unwrapped.trail, env.unwrapped.cells.tolist()) == (1, [1], [1, 1])


def test_copies_share_the_spaces_and_not_the_generator():
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=0)
    twin = copied(env, constants_of(env))
    assert twin.observation_space is env.observation_space
    np.testing.assert_array_equal(twin.reset()[0], env.reset()[0])


class Dice(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.alias, self.old = self.np_random, np.random.RandomState(0)
        self.nested = [{"python": random.Random(0)}]

    def rolls(self):
        generators = [self.np_random, self.alias, self.old, self.nested[0]["python"]]
        return np.array([each.random() for each in generators])


class CopiedByHand(Dice):
    def __deepcopy__(self, memo):
        twin = CopiedByHand()
        twin.alias, twin.old = copy.deepcopy(self.alias), copy.deepcopy(self.old)
        twin.nested = copy.deepcopy(self.nested, memo)
        return twin


@pytest.mark.parametrize("kind", [Dice, CopiedByHand])
def test_a_copy_for_the_search_foresees_no_generator_and_leaves_the_originals(kind):
    env = kind()
    coming = copy.deepcopy(vars(env))
    first, second = (
        copied_with_new_generators(env, constants_of(env), np.random.default_rng(1)) for _ in "12"
    )
    foreseen, actual = first.rolls(), env.rolls()
    assert not np.isin(foreseen, actual).any() and (foreseen == second.rolls()).all()
    assert (actual[0], actual[2]) == (coming["alias"].random(), coming["old"].random())

"""The allocator's arithmetic, on cases small enough to work out by hand."""

import copy
from math import e, log, nan, sqrt

import numpy as np
import pytest

from portfolio.allocator import Progress, Ucb, Uniform


def proportions(*weights):
    return pytest.approx(np.divide(weights, sum(weights)))


def test_a_score_is_the_normalised_value_plus_the_bonus():
    allocator = Ucb(3, exploration=0.5)
    allocator.record([(0, 0.0)] + [(1, 10.0)] * 4)
    expected = [0.5 * sqrt(log(5)), 1 + 0.5 * sqrt(log(5) / 4), nan]
    assert allocator.scores() == pytest.approx(expected, nan_ok=True)


def test_values_are_normalised_by_the_spread_of_the_returns():
    allocator = Ucb(2, exploration=0)
    allocator.record([(0, 0.0), (1, -10.0), (1, 30.0)])
    assert allocator.scores() == pytest.approx([0, 10 / 40])


def test_a_return_weighs_more_after_rounds_without_a_visit():
    allocator = Ucb(2, recency=0.5)
    allocator.record([(0, 0.0), (0, 0.0)])
    allocator.record([(1, 0.0)])
    allocator.record([(0, 30.0)])
    assert allocator.values[0] == pytest.approx(30 / (2 * 0.5 * 0.5 + 1))


def test_a_faulty_episode_counts_as_the_worst_return_once_there_is_one():
    allocator = Ucb(3)
    allocator.record([(0, nan)])
    assert np.isnan(allocator.values).all()
    allocator.record([(0, nan), (1, 4.0), (2, 10.0)])
    assert allocator.values.tolist() == [4, 4, 10]


def test_a_reset_learners_value_is_the_plain_mean_of_its_new_returns():
    allocator = Ucb(1)
    allocator.record([(0, 100.0)] * 10)
    allocator.reset(0)
    allocator.record([(0, 10.0), (0, 20.0)])
    assert allocator.values[0] == 15


def test_what_rounding_owes_is_dealt_in_later_rounds():
    allocator = Uniform(4)
    allocator.record([(learner, 0.0) for learner in range(4)])
    assert [allocator.allocate(1) for _ in range(5)] == [[0], [1], [2], [3], [0]]


def test_a_reserved_learner_gets_no_second_slot_for_being_untried():
    assert Ucb(3).allocate(3, reserved=[0]) == [0, 1, 2]


def test_an_untried_learner_gets_as_many_updates_as_the_best():
    allocator = Ucb(3, temperature=1, floor=0)
    allocator.record([(0, 0.0), (1, 1.0)] * 20)
    assert allocator.update_shares() == proportions(1, e, e)


def test_a_restored_allocator_still_forgets_all_but_the_last_40_returns():
    first, restored = Ucb(2), Ucb(2, exploration=0, recency=1)
    first.record([(0, -1000.0)])
    restored.restore(copy.deepcopy(first.state()))
    restored.record([(0, 0.0), (1, 1.0)] * 20)
    assert restored.scores().tolist() == [0, 1]


def test_the_schedulers_shares_decide_rollouts_and_updates_also_after_a_checkpoint():
    allocator, restored = Progress(2), Progress(2)
    allocator.record([(0, 100.0), (1, 0.0)])
    allocator.shares = np.array([0.25, 0.75])
    restored.restore(copy.deepcopy(allocator.state()))
    for each in (allocator, restored):
        assert each.allocate(4) == [0, 1, 1, 1] and each.update_shares().tolist() == [0.25, 0.75]

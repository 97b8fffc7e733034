"""The allocator's arithmetic, on cases small enough to work out by hand."""

import copy
from math import e, log, nan, sqrt

import numpy as np
import pytest
from portfolio.plateaus import Plateaus

from portfolio.allocator import Ucb, Uniform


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


def test_a_stall_costs_twice_the_square_of_the_fruitless_share():
    allocator = Ucb(2, temperature=1, floor=0)
    allocator.record([(0, 1.0), (1, 1.0)] * 20)
    allocator.record_updates(np.array([1500, 0]))  # half of these and the 1500 of grace
    assert allocator.update_shares() == proportions(e ** (-2 * 0.5**2), 1)


def test_a_restored_allocator_still_forgets_all_but_the_last_40_returns():
    first, restored = Ucb(2), Ucb(2, exploration=0, recency=1)
    first.record([(0, -1000.0)])
    restored.restore(copy.deepcopy(first.state()))
    restored.record([(0, 0.0), (1, 1.0)] * 20)
    assert restored.scores().tolist() == [0, 1]


def fruitless_after(plateaus, *values):
    for value in values:
        plateaus.record_value(0, value)
    return plateaus.stalled_shares()[0]


def test_a_record_has_to_pass_the_last_by_three_percent_of_the_whole_gain():
    plateaus = Plateaus(1)
    assert fruitless_after(plateaus, 100, 200) == 0
    plateaus.record_updates(np.array([500]))
    assert fruitless_after(plateaus, 202.9) == 500 / (500 + 1500)
    assert fruitless_after(plateaus, 203.1) == 0


def test_a_reset_learner_need_not_pass_its_former_record():
    plateaus = Plateaus(1)
    plateaus.record_value(0, 1000)
    plateaus.record_updates(np.array([9000]))
    plateaus.reset(0)
    plateaus.record_updates(np.array([500]))
    assert fruitless_after(plateaus, 5) == 0.25
    assert fruitless_after(plateaus, 6) == 0

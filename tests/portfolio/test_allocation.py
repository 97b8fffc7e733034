from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces

import erl
from erl.champion.racing import still_racing
from portfolio.allocator import Ucb, Uniform
from tests.envs import Sampled
from tests.runs import log, tiny


def slot_shares(allocator, means, deviation, rounds=200):
    rng, allocated = np.random.default_rng(0), Counter()
    for _ in range(rounds):
        learners = allocator.allocate(10)
        allocated.update(learners)
        allocator.record([(each, rng.normal(means[each], deviation)) for each in learners])
    return [allocated[each] / (10 * rounds) for each in range(len(means))]


def test_slots_and_updates_move_to_the_better_learner_and_back():
    allocator = Ucb(2, temperature=0.1, floor=0.3)
    assert 0.65 < slot_shares(allocator, [-500, -100], 10)[1] < 0.95
    assert allocator.update_shares() == pytest.approx([0.15, 0.85], abs=0.01)
    assert slot_shares(allocator, [0, -100], 10, rounds=30)[0] > 0.6
    assert allocator.update_shares()[0] > 0.8


def test_a_lead_far_below_the_noise_earns_nothing():
    assert slot_shares(Ucb(2), [1000, 1002], 50)[1] == pytest.approx(0.5, abs=0.03)


def test_the_control_shares_equally():
    allocator = Uniform(3)
    assert slot_shares(allocator, [0, 0, 100], 1) == pytest.approx([1 / 3] * 3, abs=0.01)
    assert allocator.update_shares() == pytest.approx([1 / 3] * 3)


def test_untried_learners_go_first():
    allocator = Ucb(4)
    allocator.record([(0, 100.0), (2, 50.0)])
    assert allocator.allocate(2) == [1, 3]


def test_a_settled_value_weighs_the_newest_return_by_the_recency():
    allocator = Ucb(1, recency=0.2)
    allocator.record([(0, 10.0)] * 20)
    allocator.record([(0, 20.0)])
    assert allocator.values[0] == pytest.approx(12)


@pytest.mark.parametrize("allocator", ["progress", "ucb"])
def test_in_a_run_a_hopeless_learner_loses_slots_and_updates(tmp_path, allocator):
    learners = ["td3,learning_rate=1e-9", "td3,learning_rate=0.003,gamma=0"]
    settings = {"population": 0, "learners": learners, "updates_per_frame": 0.4, "frames": 4000}
    settings |= {"warmup_frames": 300, "allocator": allocator}
    erl.train(tiny(tmp_path, env=lambda: Sampled(spaces.Box(0, 1, (2,))), **settings))
    by_learner = log(tmp_path, "learners").groupby("learner")
    for hopeless, good in (by_learner.rollouts.sum(), by_learner.updates.max()):
        assert 0 < 1.5 * hopeless < good


def test_the_race_drops_only_candidates_that_are_clearly_behind_or_faulty():
    returns = np.array([[100, 90, 110], [105, 80, 100], [10, 5, 15], [500, np.nan, 500]])
    assert still_racing(returns).tolist() == [True, True, False, False]


def test_the_first_returns_hardly_move_the_updates():
    allocator = Ucb(3)
    allocator.record([(0, -300), (1, -301), (2, -302)])
    assert allocator.update_shares() == pytest.approx([1 / 3] * 3, abs=0.07)

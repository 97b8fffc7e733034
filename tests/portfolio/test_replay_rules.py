"""Replay's rules, on buffers small enough to work out by hand."""

import numpy as np
import pytest

from portfolio.options import ReplaySettings
from portfolio.replay.hindsight import Goals, relabel
from portfolio.replay.priorities import Priorities
from portfolio.replay.sampling import Sampler
from portfolio.replay.store import POPULATION, Replay


def add(replay, length, terminated=False, producer=POPULATION):
    replay.add(np.zeros((length + 1, 1)), np.zeros((length, 1)), np.ones(length), terminated, producer)
    return replay


def filled(length, capacity=8, **episode):
    return add(Replay(capacity, 1, 1), length, **episode)


def drawn(source):
    """How often each row comes in one batch of 1000."""
    return np.bincount(source.choose(1, 1000, np.random.default_rng(0))[0].ravel())


def prioritised(replay, errors):
    """Priorities that equal the errors plus 0.001, with the bias fully corrected."""
    priorities = Priorities(replay, 1, 1)
    drawn(priorities)
    priorities.record(np.arange(len(errors)), np.array(errors))
    return priorities


def test_a_copy_made_by_reading_and_extending_keeps_every_label():
    replay, copy = add(filled(2, producer=3), 1, terminated=True), Replay(3, 1, 1)
    copy.extend(replay.read(0, 3))
    assert copy.producer.tolist() == [3, 3, POPULATION]
    assert copy.steps_left.tolist() == [2, 1, 1]
    assert copy.terminal.tolist() == [False, False, True]


def test_only_rows_in_use_are_drawn():
    assert np.flatnonzero(drawn(Sampler(filled(3), ReplaySettings()))).tolist() == [0, 1, 2]


def test_the_recent_rows_move_on_in_a_full_buffer():
    replay = filled(8)
    sampler = Sampler(replay, ReplaySettings(recent_share=1, recent_steps=2))
    assert np.flatnonzero(drawn(sampler)).tolist() == [6, 7]
    add(replay, 3)
    assert np.flatnonzero(drawn(sampler)).tolist() == [1, 2]


@pytest.mark.parametrize("restored", [False, True])
def test_a_new_step_gets_the_highest_priority_ever_given(restored):
    replay = filled(1)
    priorities = prioritised(replay, [8.0])
    priorities.record(np.arange(1), np.array([2.0]))
    if restored:
        state, priorities = priorities.state(), Priorities(replay, 1, 1)
        priorities.restore(state)
    add(replay, 1)
    assert drawn(priorities) == pytest.approx([200, 800], abs=1)


def test_a_step_without_error_is_still_drawn():
    assert drawn(prioritised(filled(2), [0, 0.002])) == pytest.approx([250, 750], abs=1)


def test_importance_weights_have_the_mean_one_in_each_batch():
    rows, weights = prioritised(filled(2), [0.999, 2.999]).choose(50, 2, np.random.default_rng(0))
    batches = {(*each, *weight) for each, weight in zip(rows, weights.round(4), strict=True)}
    assert batches == {(0, 1, 1.5, 0.5), (1, 1, 1, 1)}


@pytest.mark.parametrize(("terminated", "discounts"), [(True, [0.25, 0, 0]), (False, [0.25, 0.25, 0.5])])
def test_without_a_judge_of_endings_a_relabelled_episode_ends_as_the_real_one(terminated, discounts):
    goals = Goals(slice(0, 1), slice(0, 1), lambda achieved, desired: np.full(len(achieved), -1.0))
    sums = relabel(filled(3, terminated=terminated), goals, np.arange(3), 2, 0.5, np.random.default_rng(0))
    assert sums.returns.tolist() == [-1.5, -1.5, -1]
    assert sums.discounts.tolist() == discounts
    assert sums.last_rows.tolist() == [1, 2, 2]

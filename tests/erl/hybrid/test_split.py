"""The adaptive split's arithmetic. The share starts at 0.5 and moves 0.3 of the way to what is wanted."""

from math import nan

import pytest
from erl.hybrid.split import AdaptiveSplit, FixedSplit, Outcome, Plan


def tell(split, evolution, gradients, costs=(100, 100), winner_was_migrant=False, rollout_length=100):
    split.record(Outcome(evolution, winner_was_migrant, gradients, 1000, rollout_length, *costs))
    return split.share


def resolved(memory=0.5):
    """A split whose levels and records are all 0."""
    split = AdaptiveSplit(start=0.5, low=0.1, high=0.9, memory=memory)
    tell(split, 0, 0)
    tell(split, 0, 0)
    return split


def test_the_share_moves_towards_the_gradients_weighted_part_of_the_gain_per_cost():
    # Evolution's level is smoothed to 6, so 6 / 100 stands against 3 * 2 / 200: a third is wanted.
    assert tell(resolved(), 12, 2, costs=(100, 200)) == pytest.approx(0.45)


def test_gains_and_costs_fade_alike():
    split = resolved()
    assert tell(split, 6, 1) == pytest.approx(0.5)
    # 1.5 / (50 + 50) against 3 * (0.5 + 3) / (50 + 250): 0.7 is wanted.
    assert tell(split, 3, 4, costs=(50, 250)) == pytest.approx(0.56)


def test_gradients_keep_half_their_mean_gain_on_a_plateau():
    split = resolved(memory=0)
    assert tell(split, 24, 4) == pytest.approx(0.5)
    # 1 / 100 against 3 * 0.5 * 4 / 200: 0.75 is wanted.
    assert tell(split, 14, 4) == pytest.approx(0.575)


def test_winning_back_lost_ground_is_no_gain():
    split = resolved()
    assert [tell(split, -8, -10), tell(split, 4, -10), tell(split, 0, 0)] == [0.5] * 3


def test_a_migrant_raises_the_record_that_evolution_has_to_pass():
    split = resolved()
    assert [tell(split, 10, 0, winner_was_migrant=True), tell(split, 10, 0)] == [0.5, 0.5]
    assert tell(split, 12, 0) == pytest.approx(0.38)  # the lowest share, 0.1, is wanted


def test_the_first_generation_has_no_winner_and_sets_no_score():
    split = AdaptiveSplit(start=0.5, low=0.1)
    assert [tell(split, -100, 0), tell(split, 0, 0), tell(split, 0, 0)] == [0.5] * 3


@pytest.mark.parametrize("levels", [(nan, 50), (50, nan)])
def test_a_generation_without_both_levels_is_passed_over(levels):
    split = resolved()
    assert tell(split, *levels) == 0.5
    assert tell(split, 12, 2, costs=(100, 200)) == pytest.approx(0.45)


@pytest.mark.parametrize(
    ("rollouts", "length", "update_cost", "plan"),
    [
        (3, 100, 4, Plan(2, 3, 600 / 1600)),
        (10, 100, 4, Plan(1, 6, 600 / 1600)),
        (3, 100, 299, Plan(1, 1, 10 / 1100)),  # never less than one rollout
        (3, 1, 0, Plan(16, 3, 1.0)),  # never more than 16 rounds, or the full rate
    ],
)
def test_a_plan_buys_rollouts_together_with_their_updates(rollouts, length, update_cost, plan):
    # The members cost 1000, so three quarters are 3000, which buy 3000 / (1 + update_cost) frames.
    split = AdaptiveSplit(start=0.75)
    tell(split, 0, 0, rollout_length=length)
    assert split.plan(rollouts, 1, update_cost) == plan


def test_a_generation_without_a_whole_rollout_keeps_the_known_length():
    split = AdaptiveSplit(start=0.75)
    tell(split, 0, 0, rollout_length=100)
    tell(split, 0, 0, rollout_length=0)
    assert split.plan(3, 1, 4) == Plan(2, 3, 600 / 1600)


def test_a_fixed_split_and_a_new_adaptive_one_play_one_round_at_the_full_rate():
    fixed = FixedSplit()
    fixed.record(Outcome(0, False, 0, 1000, 100, 100, 100))
    assert fixed.plan(3, 1, 4) == AdaptiveSplit().plan(3, 1, 4) == Plan(1, 3, 1.0)

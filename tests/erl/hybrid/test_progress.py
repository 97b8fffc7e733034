"""The rules by which learners and islands share the compute, on made-up curves."""

import math

import numpy as np
import pytest
from erl.hybrid.island_scheduler import (
    HEAD_START,
    ISLAND_FLOOR,
    LEARNERS_FLOOR,
    IslandScheduler,
    island_score,
)

PRICE = 400.0


def flat(_):
    return 0.0, 100


def rising(rate):
    return lambda cost: (rate * math.sqrt(cost), 100)


def played(curves, budget=60_000, unit=1.0, bonus=0.0, slope=False, founders=(0.0,)):
    """The scheduler, and its turns. A curve maps a side's own cost to a level and an episode length."""
    scheduler, turns = IslandScheduler([slope, False][: len(curves) - 1]), []
    scheduler.note_initial_members(np.array(founders) * unit + bonus)
    while sum(side.cost for side in scheduler.arms) < budget:
        index = scheduler.next_arm([PRICE] * (len(curves) - 1))
        cost = PRICE if index else 100.0
        level, length = curves[index](scheduler.arms[index].cost + cost)
        scheduler.charge(index, cost, level * unit + bonus, length)
        turns.append(index)
    return scheduler, turns


def spent(scheduler):
    costs = np.array([side.cost for side in scheduler.arms])
    return costs / costs.sum()


def test_learners_that_lead_get_nearly_everything():
    scheduler, _ = played([rising(5), rising(1), flat])
    assert spent(scheduler)[0] > 0.9 and scheduler.shares()[0] > 0.95
    assert scheduler.shares().min() >= ISLAND_FLOOR


@pytest.mark.parametrize("winner", [1, 2])
def test_an_island_that_leads_gets_most(winner):
    scheduler, _ = played([rising(5) if side == winner else flat for side in range(3)])
    assert spent(scheduler)[winner] > 0.6 and scheduler.shares()[0] >= LEARNERS_FLOOR
    assert scheduler.is_near_the_best(winner) and not scheduler.is_near_the_best(3 - winner)


def test_an_island_that_has_stopped_gaining_hands_the_compute_back():
    scheduler, turns = played([flat, lambda cost: (min(cost, 3000), 100)], budget=200_000)
    assert spent(scheduler)[1] < 0.25 and turns[-400:].count(1) * PRICE < 0.25 * turns[-400:].count(0) * 100


def test_standing_still_for_longer_is_no_progress():
    def lasting(cost):
        return cost / 20, cost / 20

    def running(cost):
        return cost / 20, 1000

    still, moving = (played([flat, curve], budget=20_000)[0] for curve in (lasting, running))
    assert (
        still.arms[1].expected_gain(1e4) == pytest.approx(0, abs=1e-6)
        and moving.arms[1].expected_gain(1e4) > 100
    )
    assert spent(still)[1] < 0.5 * spent(moving)[1]


@pytest.mark.parametrize("pay", [{"unit": 2.0**-14}, {"unit": 2.0**14}, {"bonus": 4096.0}])
def test_units_change_no_turn(pay):
    curves = [rising(2), rising(3), rising(1)]
    for kind in ({}, {"slope": True, "founders": (-64.0, 64.0)}):
        assert played(curves, **pay, **kind)[1] == played(curves, **kind)[1]


def test_the_learners_start_alone_and_every_island_is_tried():
    turns = played([rising(5), flat, flat])[1]
    assert not any(turns[: int(HEAD_START / 100)]) and min(turns.count(1), turns.count(2)) >= 2


def test_a_faulty_side_is_charged_and_keeps_no_score():
    scheduler, _ = played([rising(1), lambda _: (math.nan, 1)])
    assert scheduler.arms[1].score is None and np.isfinite(scheduler.shares()).all()
    assert 0 < spent(scheduler)[1] < 0.3


def test_an_islands_level_is_its_best_quarter():
    assert island_score(np.array([1, 9, np.nan, 7, 2, 3, 4, 5])) == 8
    assert math.isnan(island_score(np.full(4, np.nan)))


def test_islands_wait_while_the_learners_gain_fast():
    turns = played([lambda cost: (min(cost, 8000), 100), flat, flat])[1]
    assert not any(turns[:80]) and {1, 2} <= set(turns[:200])


def test_a_slope_is_tried_early_where_the_learners_gain_no_more_than_chance_does():
    curves = [rising(0.2), flat, flat]
    lucky, telling = (played(curves, 10_000, slope=True, founders=(-each, each))[1] for each in (20, 0.1))
    assert lucky.count(1) >= 3 and lucky.count(2) == telling.count(1) == 0

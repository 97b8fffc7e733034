"""The rules by which learners and islands share the compute, on made-up curves."""

import math

import numpy as np
import pytest

from erl.hybrid.contest import HEAD_START, ISLAND_FLOOR, LEARNERS_FLOOR, Contest, island_level

PRICE = 400.0


def flat(_):
    return 0.0, 100


def rising(rate):
    return lambda cost: (rate * math.sqrt(cost), 100)


def played(curves, budget=60_000, unit=1.0, bonus=0.0, slope=False, founders=(0.0,)):
    """The contest, and its turns. A curve maps a side's own cost to a level and an episode length."""
    contest, turns = Contest([slope, False][: len(curves) - 1]), []
    contest.note_founders(np.array(founders) * unit + bonus)
    while sum(side.cost for side in contest.sides) < budget:
        index = contest.next_side([PRICE] * (len(curves) - 1))
        cost = PRICE if index else 100.0
        level, length = curves[index](contest.sides[index].cost + cost)
        contest.charge(index, cost, level * unit + bonus, length)
        turns.append(index)
    return contest, turns


def spent(contest):
    costs = np.array([side.cost for side in contest.sides])
    return costs / costs.sum()


def test_learners_that_lead_get_nearly_everything():
    contest, _ = played([rising(5), rising(1), flat])
    assert spent(contest)[0] > 0.9 and contest.shares()[0] > 0.95
    assert contest.shares().min() >= ISLAND_FLOOR


@pytest.mark.parametrize("winner", [1, 2])
def test_an_island_that_leads_gets_most(winner):
    contest, _ = played([rising(5) if side == winner else flat for side in range(3)])
    assert spent(contest)[winner] > 0.6 and contest.shares()[0] >= LEARNERS_FLOOR
    assert contest.is_near_the_best(winner) and not contest.is_near_the_best(3 - winner)


def test_an_island_that_has_stopped_gaining_hands_the_compute_back():
    contest, turns = played([flat, lambda cost: (min(cost, 3000), 100)], budget=200_000)
    assert spent(contest)[1] < 0.25 and turns[-400:].count(1) * PRICE < 0.25 * turns[-400:].count(0) * 100


def test_standing_still_for_longer_is_no_progress():
    def lasting(cost):
        return cost / 20, cost / 20

    def running(cost):
        return cost / 20, 1000

    still, moving = (played([flat, curve], budget=20_000)[0] for curve in (lasting, running))
    assert still.sides[1].prospect(1e4) == pytest.approx(0, abs=1e-6) and moving.sides[1].prospect(1e4) > 100
    assert spent(still)[1] < 0.5 * spent(moving)[1]


@pytest.mark.parametrize("pay", [{"unit": 2.0**-14}, {"unit": 2.0**14}, {"bonus": 4096.0}])
def test_units_change_no_turn(pay):
    curves = [rising(2), rising(3), rising(1)]
    for kind in ({}, {"slope": True, "founders": (-64.0, 64.0)}):
        assert played(curves, **pay, **kind)[1] == played(curves, **kind)[1]


def test_the_learners_start_alone_and_every_island_is_tried():
    turns = played([rising(5), flat, flat])[1]
    assert not any(turns[: int(HEAD_START / 100)]) and min(turns.count(1), turns.count(2)) >= 2


def test_a_faulty_side_is_charged_and_keeps_no_level():
    contest, _ = played([rising(1), lambda _: (math.nan, 1)])
    assert contest.sides[1].level is None and np.isfinite(contest.shares()).all()
    assert 0 < spent(contest)[1] < 0.3


def test_an_islands_level_is_its_best_quarter():
    assert island_level(np.array([1, 9, np.nan, 7, 2, 3, 4, 5])) == 8
    assert math.isnan(island_level(np.full(4, np.nan)))


def test_islands_wait_while_the_learners_gain_fast():
    turns = played([lambda cost: (min(cost, 8000), 100), flat, flat])[1]
    assert not any(turns[:80]) and {1, 2} <= set(turns[:200])


def test_a_slope_is_tried_early_where_the_learners_gain_no_more_than_chance_does():
    curves = [rising(0.2), flat, flat]
    lucky, telling = (played(curves, 10_000, slope=True, founders=(-each, each))[1] for each in (20, 0.1))
    assert lucky.count(1) >= 3 and lucky.count(2) == telling.count(1) == 0

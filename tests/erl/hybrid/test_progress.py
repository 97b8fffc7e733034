"""The rule by which learners and lineages share the work, on made-up curves.

A curve maps a player's own frames so far to a return and an episode's length.
"""

import math

import numpy as np
import pytest

from erl.hybrid.progress import Arm, ProgressRule
from erl.hybrid.record import ScoredGeneration
from erl.hybrid.scheduler import TRIAL_FRAMES
from erl.rollout.jobs import Episode
from tests.erl.hybrid.fakes import make_loop

LENGTH, FRAMES = 500, 50 * TRIAL_FRAMES
LEARNERS, OPEN, PROTECTED, ISLAND = range(4)


def flat(_):
    return 0.0, LENGTH


def rising(rate):
    return lambda frames: (float(round(rate * math.sqrt(frames))), LENGTH)


def levelling(frames):
    return min(frames, FRAMES // 20) / 8, LENGTH


def played(learners=flat, unit=1.0, bonus=0.0, prepare=lambda loop: None, **curves):
    """`curves` are by the players' letter. `loop.spent` has each generation's cost for each side."""
    sizes = {"members": 4, "protected": 4, "island": 4, "step_cap": LENGTH, "frame_cost": 1}
    loop = make_loop(rule=ProgressRule(), frames=FRAMES, eval_every=10**9, updates_per_frame=0.05, **sizes)
    for letter, curve in (dict.fromkeys("mpi", flat) | dict.fromkeys("abc", learners) | curves).items():
        loop.runner.curves[letter] = lambda x, curve=curve: (curve(x)[0] * unit + bonus, curve(x)[1])
    for learner in loop.portfolio.learners:
        learner.sample_cost = 0.0137  # or a step would use up its credit exactly, and rounding would decide
    prepare(loop)
    costs = []
    while loop.engine.budget.left:
        costs.append([*loop.generation().costs.values()])
    loop.spent = np.array(costs)
    return loop


def late_shares(loop):
    """Over the last quarter of the generations."""
    spent = loop.spent[-len(loop.spent) // 4 :].sum(axis=0)
    return spent / spent.sum()


def test_learners_that_lead_get_nearly_everything_and_no_lineage_is_dropped():
    shares = late_shares(played(rising(5), p=rising(1)))
    assert shares[LEARNERS] > 0.9 and shares.min() > 0


@pytest.mark.parametrize(("letter", "winner"), [("m", OPEN), ("p", PROTECTED), ("i", ISLAND)])
def test_a_lineage_that_leads_gets_most_and_alone_is_a_contender(letter, winner):
    loop = played(**{letter: rising(5)})
    assert late_shares(loop).argmax() == winner and late_shares(loop)[LEARNERS] > 0.02
    assert loop.engine.scheduler.contenders(0.1) == [False] * 3 + [each == letter for each in "mpi"]


def test_a_lineage_that_has_stopped_gaining_hands_the_work_back():
    shares = late_shares(played(p=levelling))
    assert shares[PROTECTED] < 0.25 * shares[LEARNERS]


def test_standing_still_for_longer_is_no_progress():
    def lasting(frames):
        length = min(100 + frames // 1000, LENGTH)
        return float(length), length

    def running(frames):
        return lasting(frames)[0], LENGTH

    still, moving = (late_shares(played(p=curve))[PROTECTED] for curve in (lasting, running))
    assert still < 0.5 * moving


def test_a_migrants_lead_is_not_evolutions_gain():
    native = late_shares(played(m=rising(5)))
    imported = late_shares(played(m=rising(5), prepare=lambda loop: loop.population.make_migrant(3)))
    assert imported[OPEN] < 0.25 * imported[LEARNERS] and native[OPEN] > native[LEARNERS]


def test_crumbs_gained_by_evolution_on_a_plateau_do_not_starve_the_learners():
    def crumbs(frames):
        return levelling(frames)[0] + frames / 10_000, LENGTH

    assert late_shares(played(levelling, p=crumbs))[LEARNERS] > 0.75


def test_a_slow_starter_recovers():
    def late(frames):
        return max(0, frames - FRAMES // 10) / 4, LENGTH

    assert late_shares(played(late, p=levelling))[LEARNERS] > 0.9


def test_a_leader_on_a_plateau_hands_updates_to_a_learner_that_is_rising():
    stalled, gaining = (played(a=curve, b=rising(8)).portfolio.updates for curve in (levelling, rising(20)))
    assert stalled[1] > 2 * gaining[1] and gaining[0] > 2 * gaining[1]


@pytest.mark.parametrize("pay", [{"unit": 2.0**-14}, {"unit": 2.0**14}, {"bonus": 4096.0}], ids=str)
def test_units_change_no_turn(pay):
    curves = {"learners": rising(2), "p": rising(3), "i": rising(1)}
    assert played(**curves, **pay).runner.players() == played(**curves).runner.players()


def test_a_faulty_lineage_is_charged_and_keeps_no_score():
    loop = played(rising(1), i=lambda _: (math.nan, LENGTH))
    assert loop.engine.scheduler.arms[-1].score is None and 0 < late_shares(loop)[ISLAND] < 0.3


def test_winning_back_lost_ground_is_no_gain():
    arm = Arm()
    for arm.cost, score in enumerate([10, 10, 2, 0, 1, 4, 7, 10], 1):
        arm.note(score)
    assert arm.forecast(100) == arm.record == 10


def test_a_lineages_score_is_its_best_quarter():
    def summary(totals):
        episodes = [[Episode(total, 10)] for total in totals]
        return ScoredGeneration("population", 1, totals, totals, episodes).summary()

    assert summary([1, 9, np.nan, 7, 2, 3, 4, 5])["score"] == 8
    assert "score" not in summary([np.nan] * 4)


def second_learners_share(plateau=0, first_length=lambda turn: 100):
    """The first learner climbs to 1000 and stays there. The second is at 400, and still rising."""
    first, second = Arm(), Arm()
    for turn in range(1, 11 + plateau):
        first.cost += 100
        first.note(100.0 * min(turn, 10), first_length(min(turn, 10)))
    for turn in range(1, 11):
        second.cost += 100
        second.note(300 + 10.0 * turn, 100)
    return ProgressRule().weigh([first, second], 2, trial_cost=200)[0][1]


def test_a_learner_on_a_plateau_hands_work_to_one_that_is_behind_and_rising():
    assert second_learners_share() < 0.05 and second_learners_share(plateau=100) > 1 / 3


def test_a_learner_that_only_lasts_longer_does_not_starve_the_other():
    assert second_learners_share(first_length=lambda turn: 100 * turn) > 20 * second_learners_share()


def standing_learners_share(rivals_plateau):
    """It earns 1000 in 1000 steps. Its rival earns twice as much per step, but falls after 250."""
    standing, falling = Arm(), Arm()
    for arm, score, length, turns in ((standing, 1000.0, 1000, 1), (falling, 500.0, 250, 1 + rivals_plateau)):
        arm.cost = 1
        arm.note(0.0, length)
        arm.cost = 2
        arm.note(score, length)
        arm.cost = 100 * turns
    return ProgressRule().weigh([standing, falling], 2, trial_cost=200)[0][0]


def test_a_learner_that_earns_more_per_step_gets_the_work_until_it_fails_to_last():
    assert standing_learners_share(rivals_plateau=0) < 0.25
    assert standing_learners_share(rivals_plateau=100) > 0.75

"""Which policies enter a race, and how it spends its episodes."""

from collections import Counter

import numpy as np

from erl.champion.racing import Candidate, race
from erl.rollout.jobs import Episode
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from tests.erl.hybrid.fakes import make_loop


def raced(returns, allowance, is_brief=False):
    """The winner, and how many episodes each played. An episode has one frame."""
    played, scaling = Counter(), Scaling(*np.ones((3, 1)))
    candidates = [Candidate(name, "", Actor(None, np.array([i]), scaling)) for i, name in enumerate(returns)]

    def play(entrants, numbers):
        played.update(each.name for each in entrants for _ in numbers)
        return [Episode(returns[each.name][number], 1) for each in entrants for number in numbers]

    return race(candidates, play, 50, allowance, is_brief=is_brief)[0].name, played


RETURNS = {"fast": [105, 104, 106, 20] * 13, "steady": [100] * 52}
RETURNS |= {name: [90 - index, 99, 80, 90] * 13 for index, name in enumerate("abcd")}


def test_the_last_two_get_enough_episodes_to_show_a_fall():
    returns = RETURNS | {"fast": [105, 99, 106, 20] * 13}
    winner, played = raced(returns, allowance=12)
    assert winner == "steady" and played["steady"] == played["fast"] == 4
    assert played["d"] == 1 and played.total() == 13


def test_a_clear_leader_has_to_show_that_it_has_no_rare_failure():
    returns = {"risky": [*[102] * 9, -200] * 5, "its twin": [*[101] * 9, -200] * 5}
    returns |= {"steady": [100] * 50, "poor": [50] * 50}
    winner, played = raced(returns, allowance=200)
    assert winner == "steady" and played["steady"] == 50 and played["poor"] == 2


def test_a_brief_race_ends_with_its_allowance():
    winner, played = raced(RETURNS, allowance=3, is_brief=True)
    assert winner == "fast" and set(played.values()) == {1}


def test_a_learner_that_fell_back_races_as_it_was_at_its_peak_in_the_next_race_and_the_last():
    loop = make_loop(members=0, frames=100, eval_every=40)
    portfolio, races = loop.engine.portfolio, loop.engine.evaluator.races
    for generation, score in enumerate([20, 10, 10, 10, 10]):
        portfolio.allocator.values[1], portfolio.averages[1] = score, generation + 1
        loop.generation()
    assert [[each.weights for each in one.actors if each.name == "b"] for one in races] == [
        [2, 1],
        [4],
        [5, 1],
    ]


def test_without_a_race_a_learners_peak_does_not_come_before_the_learner():
    loop = make_loop(members=0)
    portfolio, keeper = loop.engine.portfolio, loop.engine.champion
    for generation, score in enumerate([20, 10]):
        portfolio.allocator.values[1], portfolio.averages[1] = score, generation + 1
        record = loop.generation()
    assert "b at its peak" in [each.name for each in keeper.candidates(record, last=False)]
    assert keeper.best_in_training(record).weights == 2

"""Choosing a champion under constraints, among policies whose return and cost are known."""

import numpy as np
import pytest

from erl.champion.racing import Candidate, race
from erl.hybrid.constraints.choosing import ConstrainedChooser
from erl.hybrid.evaluation.choosing import Choice
from erl.hybrid.evaluation.plan import Family, Plan
from erl.rollout.jobs import Episode
from erl.settings.constraints import parse_constraints
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling

SCALING = Scaling(*np.ones((3, 1), np.float32))


def policy(speed, name=None):
    return Candidate(name or f"speed {speed}", "test", Actor("network", np.float32([speed]), SCALING))


def speed_of(candidate):
    return float(candidate.actor.weights[0])


def choose(limit, speeds, cost, seed=0, is_last=True, budget=None, families=(), frame_cost=0.1):
    """The return is the speed. Gives the winner's speed, its record, and the episodes that were played."""
    played = []

    def play(entrants, numbers):
        draws = [np.random.default_rng([seed, number]).random() for number in numbers]
        played.extend((each.name, number) for each in entrants for number in numbers)
        costs = [(speed_of(each), cost(speed_of(each), draw)) for each in entrants for draw in draws]
        return [Episode(speed, 10, info={"cost": value, "cost_max": value}) for speed, value in costs]

    def by_return(plan, play):
        return Choice(*race(plan.candidates, play, most_episodes=200, allowance=100))

    chooser = ConstrainedChooser(parse_constraints([limit]), 200, frame_cost, has_test_task=False)
    plan = Plan(
        [*map(policy, speeds)], 1000, 10, allowance=100, budget=budget, is_last=is_last, families=families
    )
    choice = chooser.choose(plan, (), play, by_return)
    return speed_of(choice.winner), played and chooser.info([], choice.checks), played


def test_the_best_policy_within_the_limit_wins_and_no_episode_is_played_twice():
    speed, info, played = choose("cost<=5", [9, 2, 4, 6], lambda speed, _: speed, is_last=False)
    assert speed == 4 and info["violation"] == 0 and len(played) == len(set(played))


def test_the_last_race_finds_the_bound_between_two_policies():
    speed, info, _ = choose("cost<=5", [1, 8], lambda speed, _: speed)
    assert 4.9 < speed <= 5 and info["constraints"][0]["episodes"] == 200


def test_the_winner_keeps_a_noisy_limit_in_truth_and_not_by_luck():
    """Half of these break it a little, and would often seem to keep it."""
    winners = [
        choose("cost<=5", [4, 4.6, 4.9, 5.1, 5.2, 5.4], lambda speed, draw: 2 * speed * draw, seed)[0]
        for seed in range(10)
    ]
    assert max(winners) <= 5 and np.mean(winners) > 4.3


@pytest.mark.parametrize("limit", ["cost<=0", "cost:max<=0.5"])
def test_a_policy_that_breaks_a_hard_limit_once_in_thirty_episodes_loses(limit):
    speed, info, _ = choose(limit, [1, 2], lambda speed, draw: float(speed > 1 and draw < 1 / 30))
    assert speed == 1 and info["violation"] == 0


@pytest.mark.parametrize(
    ("limit", "cost"),
    [
        ("cost<=0", lambda speed, draw: float(speed * draw > 5)),
        ("cost:max<=5", lambda speed, draw: speed * draw),
    ],
)
def test_the_search_stops_short_of_a_hard_limit_although_its_episodes_miss_the_worst_start(limit, cost):
    speeds = [choose(limit, [1, 9], cost, seed)[0] for seed in range(5)]
    assert max(speeds) <= 5 and np.median(speeds) > 3.5


def test_if_none_keeps_the_limit_the_nearest_wins_and_its_record_says_so():
    speed, info, _ = choose("cost<=1", [9, 3, 6], lambda speed, _: speed)
    assert speed == 3 and info["violation"] == 2 and not info["constraints"][0]["kept"]


def test_a_cost_of_nan_never_passes():
    assert choose("cost<=5", [1, 2], lambda speed, _: np.nan if speed > 1 else 0)[0] == 1


@pytest.mark.parametrize("start", [1, 20])
def test_a_family_is_followed_to_the_bound_from_either_side(start):
    def relatives(is_more_cautious):
        yield from (policy(start * (0.4 if is_more_cautious else 2.5) ** step) for step in (1, 2, 3))

    families = [Family(f"speed {start}", relatives)]
    assert 4.9 < choose("cost<=5", [start], lambda speed, _: speed, families=families)[0] <= 5


def test_the_search_turns_to_caution_if_only_a_whole_check_shows_the_cost():
    def relatives(is_more_cautious):
        yield from map(policy, (3, 2) if is_more_cautious else (5, 6))

    def cost(speed, draw):
        return 2 * (speed > 3 and draw == np.random.default_rng([0, 150]).random())

    families = [Family("speed 4", relatives)]
    speed, _, played = choose("cost:max<=1", [4], cost, families=families, frame_cost=0.01)
    assert 2 <= speed <= 3 and "speed 5" not in dict(played)


def test_the_search_ends_early_where_frames_are_expensive_and_the_winner_still_gets_its_check():
    def relatives(is_more_cautious):
        yield from map(policy, (2, 3, 9))

    families = [Family("speed 1", relatives)]
    speed, info, played = choose("cost<=5", [1], lambda speed, _: speed, families=families, frame_cost=10)
    checked = info["constraints"][0]["episodes"]
    # The search may take 500 frames, and ends the try that passes them. An episode has 10.
    assert 3 <= speed <= 4.9 and checked == 40 and len(played) <= 50 + 10 + checked


@pytest.mark.parametrize("frames", [0, 35, 300])
def test_a_hard_budget_is_never_passed(frames):
    speed, _, played = choose("cost<=5", [4, 9, 8, 7], lambda speed, _: speed, budget=(frames, 10))
    assert speed <= 5 and 10 * len(played) <= frames

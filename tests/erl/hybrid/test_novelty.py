"""Lineages select for novelty while all their episodes earn the worst return, and only then."""

import numpy as np
import pytest

import erl
from erl.hybrid.build.engine import assemble
from erl.hybrid.novelty import Novelty
from erl.rollout.jobs import Episode, Steps
from populations.context import Scores


def episode(reach, total=0.0):
    """It moves from 0 to `reach` in its first entry, and its second never changes."""
    observations = np.float32([[0, 7], [reach, 7]])
    return Episode(total, 1, steps=Steps(observations, np.zeros((1, 1)), np.array([total])))


def fitness(novelty, episodes, each=1):
    novelty.record(episodes)
    returns = np.reshape([one.total for one in episodes], (-1, each))
    return novelty.with_tie_broken(Scores(returns.mean(axis=1), 1, 0, returns=returns)).fitness


@pytest.mark.parametrize("total", [0.0, -200.0])
def test_the_member_that_went_furthest_from_the_others_wins_and_no_fitness_is_raised(total):
    found = fitness(Novelty(), [episode(reach, total) for reach in (1, 1.1, 5, 0.9)])
    assert found.argmax() == 2 and found.max() == total and len(set(found)) == 4


def test_a_behaviour_that_earlier_generations_had_is_no_longer_novel():
    novelty = Novelty()
    fitness(novelty, [episode(5)] * 12)
    assert fitness(novelty, [episode(reach) for reach in (1, 1.1, 5)]).argmin() == 2


def test_a_member_has_the_mean_novelty_of_its_episodes():
    found = fitness(Novelty(), [episode(reach) for reach in (1, 1, 1, 5, 1, 1)], each=2)
    assert found.argmax() == 1 and found[0] == found[2]


@pytest.mark.parametrize("totals", [(0, 0, 1), (1, 1, 1), (0, 0, np.nan)])
def test_returns_are_left_alone_if_they_differ_or_beat_the_worst(totals):
    novelty = Novelty()
    fitness(novelty, [episode(1), episode(2)])
    episodes = [episode(reach, total) for reach, total in zip((1, 2, 9), totals, strict=True)]
    np.testing.assert_array_equal(fitness(novelty, episodes), totals)


def test_a_generation_that_is_stored_half_way_ends_alike():
    whole, first, second = Novelty(), Novelty(), Novelty()
    episodes, scores = [episode(reach) for reach in (1, 2, 4, 8)], Scores(np.zeros(4), 1, 0)
    for each in (whole, first):
        fitness(each, [episode(3), episode(7)])
    first.record(episodes[:2])
    second.restore(first.state())
    second.record(episodes[2:])
    np.testing.assert_array_equal(second.with_tie_broken(scores).fitness, fitness(whole, episodes))


def test_only_the_lineages_that_search_beside_learners_use_it():
    def users(**settings):
        engine = assemble(erl.Config(env="erl/MountainCar-v0", frame_cost=0.1, **settings))
        return [lineage.name for lineage in engine.lineages if lineage.novelty]

    assert users() == ["protected", "es-island-0"]
    assert users(learners="none") == users(split="fixed") == []

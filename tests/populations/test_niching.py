import numpy as np
import pytest

from populations import Context
from populations.niching import OPERATORS, Novelty, Nsga2, Sharing, crowding, fronts, lexicase, novelty


def context_of(fitness, **parts):
    column = np.arange(len(fitness), dtype=float)[:, None]
    usual = {"returns": np.array(fitness, float)[:, None], "lengths": column, "genomes": column}
    return Context(fitness=np.array(fitness, float), **usual | {"behaviour": column} | parts)


def shares(operator, context, **options):
    chosen = operator(context.fitness, 6000, np.random.default_rng(0), context=context, **options)
    return np.bincount(chosen, minlength=len(context.fitness)) / len(chosen)


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("fitness", [[np.nan] * 4, [1, 1, 1, 1], [np.nan, 3, -np.inf, -2], [5]])
def test_each_copes_with_faults_and_ties(name, fitness):
    operator = OPERATORS[name] if name == "lexicase" else OPERATORS[name]()
    found, finite = shares(operator, context_of(fitness)), np.isfinite(fitness)
    assert len(found) == len(fitness)
    assert finite.all() or not finite.any() or found[finite].sum() > 0.7


def test_lexicase_picks_specialists_and_epsilon_lets_near_ties_through():
    returns = np.array([[9, 0], [0, 9], [8, 8], [1, 1.0]])
    context = context_of(returns.mean(axis=1), returns=returns)
    assert shares(lexicase, context, epsilon=0) == pytest.approx([0.5, 0.5, 0, 0], abs=0.03)
    assert shares(lexicase, context).tolist() == [0, 0, 1, 0]


def test_novelty_is_the_mean_distance_to_the_nearest_in_any_units():
    rng = np.random.default_rng(0)
    points, archive = rng.normal(size=(300, 2)), rng.normal(size=(40, 2))
    known = np.concatenate([points, archive])
    distances = np.linalg.norm((points[:, None] - known) / known.std(axis=0), axis=2)
    expected = np.sort(distances, axis=1)[:, 1:6].mean(axis=1)
    for units in ([1, 1], [1e4, 1e-3]):
        context = context_of(np.zeros(300), behaviour=points * units)
        assert novelty(context.fitness, context, 5, archive * units) == pytest.approx(expected, abs=1e-6)


def test_what_the_archive_has_seen_is_no_longer_novel():
    operator, rng = Novelty(neighbours=2, share=1, capacity=4), np.random.default_rng(0)
    context = context_of([9, 0, 0], behaviour=np.array([[0.0], [1], [9]]))
    assert operator.survivors(context.fitness, 1, rng, context=context).tolist() == [2]
    shares(operator, context_of(np.zeros(6), behaviour=np.full((6, 1), 9.0)))
    assert operator.survivors(context.fitness, 1, rng, context=context).tolist() == [0]
    assert len(operator.state()["archive"]) == 4


def test_sharing_gives_each_niche_the_same_share():
    context = context_of([1, 1, 1, 1, 0], genomes=np.array([[0.0], [0], [0], [5], [9]]))
    assert shares(Sharing(radius=1), context) == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2, 0], abs=0.001)


def test_fronts_and_crowding_have_their_textbook_values():
    values = np.array([[0, 4], [1, 3], [3, 1], [4, 0], [1, 1], [1, 1], [0, 0.0]])
    assert [front.tolist() for front in fronts(values)] == [[0, 1, 2, 3], [4, 5], [6]]
    assert crowding(values[:4]).tolist() == [np.inf, 1.5, 1.5, np.inf]


def test_nsga2_keeps_the_first_front_and_thins_it_where_it_is_crowded():
    context = context_of([0, 1, 1.1, 3, 4, 2.9], info={"cost": np.array([0, 1, 1.1, 3, 4, 3.5])})
    operator, rng = Nsga2(objectives="return+-cost"), np.random.default_rng(0)
    assert set(operator.survivors(context.fitness, 5, rng, context=context)) == {0, 1, 2, 3, 4}
    assert set(operator.survivors(context.fitness, 4, rng, context=context)) == {0, 2, 3, 4}
    with pytest.raises(ValueError, match=r"no objective 'price'.*cost"):
        shares(Nsga2(objectives="return+price"), context)

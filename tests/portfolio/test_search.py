import itertools
import math

import numpy as np
import pytest

from portfolio.search.planner import squashed, unsquashed
from portfolio.search.tree import EpisodeSearch, Leaf, SearchOptions, search

every_root = pytest.mark.parametrize("root", ["puct", "gumbel"])


def searched(expand_one, first, rules, seeds=(0,)):
    calls = []

    def expand(moves):
        calls.append(moves)
        return [expand_one(*move) for move in moves]

    return search(
        [first] * len(seeds), expand, rules, [EpisodeSearch(np.random.default_rng(each)) for each in seeds]
    ), calls


def tree_with_rewards(rewards, depth, width=3, forbidden=()):
    """A state is the choices so far. Priors are flat and values 0, so only looking ahead can help."""

    def leaf(path):
        logits = [-math.inf if (*path, each) in forbidden else 0.0 for each in range(width)]
        return Leaf(
            path if len(path) < depth else None, logits, 0.0, rewards.get(path, 0.0), len(path) < depth
        )

    return (lambda path, choice: leaf((*path, choice))), leaf(())


@every_root
@pytest.mark.parametrize("seed", range(10))
def test_it_finds_the_best_move_of_a_random_tree(root, seed):
    rng, ends = np.random.default_rng(seed), [*itertools.product(range(3), repeat=3)]
    rewards = {path[:length]: rng.random() for path in ends for length in (1, 2, 3)}
    best = max(ends, key=lambda path: sum(rewards[path[:length]] for length in (1, 2, 3)))
    (outcome,), _ = searched(
        *tree_with_rewards(rewards, 3), SearchOptions(300, root, exploration=5, optimism=1, explores=False)
    )
    assert outcome.choice == best[0] == np.argmax(outcome.policy) and sum(outcome.policy) == pytest.approx(1)


@every_root
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_it_passes_a_small_reward_for_a_later_large_one_in_any_unit_unless_that_is_forbidden(root, unit):
    rewards, rules = {(0,): 0.2 * unit, (1, 0, 1): unit}, SearchOptions(64, root, explores=False)
    assert searched(*tree_with_rewards(rewards, 3, 2), rules)[0][0].choice == 1
    (outcome,), calls = searched(*tree_with_rewards(rewards, 3, 2, forbidden=[(1, 0, 1)]), rules)
    assert outcome.choice == 0 and [((1, 0), 1)] not in calls
    (outcome,), _ = searched(*tree_with_rewards(rewards, 3, 2, forbidden=[(1,)]), SearchOptions(8, root))
    assert (outcome.choice, outcome.policy) == (0, [1, 0])


@every_root
def test_trees_share_each_call_and_none_depends_on_the_others(root):
    tree, rules = (
        tree_with_rewards({(0,): 0.1, (1,): 0.1, (2,): 0.1, (1, 0): -0.1, (2, 1): 0.15, (0, 0, 0): 0.2}, 9),
        SearchOptions(12, root),
    )
    together, calls = searched(*tree, rules, range(6))
    assert [*map(len, calls)] == [6] * 12 and len({repr(each) for each in together}) > 1
    assert together == [searched(*tree, rules, [seed])[0][0] for seed in range(6)]


def test_with_two_simulations_the_gumbel_root_never_does_worse_than_its_prior():
    rewards = {(0,): 0.0, (1,): 0.5, (2,): 1.0}
    outcomes, _ = searched(*tree_with_rewards(rewards, 1), SearchOptions(2), range(600))
    assert np.mean([rewards[each.choice,] for each in outcomes]) > 0.7


def test_skipping_repeats_sees_further_along_a_corridor():
    def walk(place, choice):
        place += 2 * choice - 1
        return Leaf(
            None if place == 8 else place, [0.0, 0.0], 0.0, float(place == 8), 0.9 * (place != 8), place
        )

    first = Leaf(0, [0.0, 0.0], 0.0, key=0)
    plain, skipping = (
        searched(walk, first, SearchOptions(40, "puct", skip_repeats=each, explores=False))[0][0]
        for each in (False, True)
    )
    assert plain.value == 0 < skipping.value and skipping.choice == 1


@every_root
@pytest.mark.parametrize("simulations", [16, 64, 400])
def test_a_longer_search_does_not_bury_a_win_under_the_endless_ways_beside_it(root, simulations):
    def move(path, choice):
        path = (*path, choice)
        won = path == (1, 0)
        return Leaf(None if won else path, [0.0, 0.0], 0.6 * (path[0] == 0), float(won), float(not won))

    rules = SearchOptions(simulations, root, exploration=5, optimism=0.25, explores=False)
    (outcome,), _ = searched(move, Leaf((), [0.0, 0.0], 0.0), rules)
    assert outcome.choice == 1 and outcome.value == pytest.approx(1, abs=0.01)


def test_squashing_is_undone():
    values = np.array([-1e4, -1, 0, 1e-3, 99])
    np.testing.assert_allclose(unsquashed(squashed(values)), values)
    assert squashed(99) == 9

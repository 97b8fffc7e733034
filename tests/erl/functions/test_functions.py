"""The built-in objectives have the values that the literature gives them."""

import itertools

import numpy as np
import pytest

from erl.functions.problems import FUNCTIONS, clauses, halves


def value(name, genes, **options):
    return FUNCTIONS[name][0](np.array([genes], float), None, **options)["fitness"].item()


@pytest.mark.parametrize(
    ("name", "genes", "options", "expected"),
    [
        ("sphere", [1, -2, 3], {}, -14),
        ("sphere", [2, 2], {"shift": 2}, 0),
        ("rosenbrock", [1, 1, 1], {}, 0),
        ("rosenbrock", [-1.2, 1], {}, -24.2),
        ("rastrigin", [0, 0], {}, 0),
        ("rastrigin", [0.5, 1], {}, -21.25),
        ("trap", [1, 1, 1, 1, 0, 0, 0, 0], {}, -1),
        ("trap", [1, 1, 1, 0, 1, 0, 0, 0], {}, -6),
        ("trap", [1, 0.5], {"block": 2}, -1),
    ],
)
def test_known_values(name, genes, options, expected):
    assert value(name, genes, **options) == pytest.approx(expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_noise_has_the_asked_deviation_and_the_cases_sum_to_the_fitness(name):
    function, low, high = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    genomes = rng.uniform(low, high, (4000, 8))
    exact, noisy = function(genomes, rng), function(genomes, rng, noise=3)
    errors = noisy["fitness"] - exact["fitness"]
    assert (
        exact["fitness"].max() <= 0 and abs(errors.mean()) < 0.15 and errors.std() == pytest.approx(3, 0.05)
    )
    np.testing.assert_allclose(noisy["cases"].sum(axis=1), noisy["fitness"])


def test_the_clauses_can_all_be_met_and_chance_misses_an_eighth():
    result = clauses(np.array(list(itertools.product([-1.0, 1.0], repeat=10))), None, cases=80)
    assert result["cases"].shape == (1024, 80)
    assert result["fitness"].max() == 0 and result["fitness"].mean() == -10


def test_behaviour_is_the_mean_of_each_half():
    assert halves(np.array([[1.0, 3, 5, 9]])).tolist() == [[2, 7]]
    assert halves(np.array([[4.0]])).tolist() == [[4, 4]]

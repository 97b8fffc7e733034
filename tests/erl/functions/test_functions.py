"""The built-in objectives have the values that the literature gives them."""

import itertools

import numpy as np
import pytest

from erl.functions.objective import Objective
from erl.functions.problems.classic import clauses, halves
from erl.functions.problems.combinatorial import cities
from erl.functions.problems.table import PROBLEMS
from erl.functions.suites import expand_suite


def value(name, genes, **options):
    return PROBLEMS[name].function(np.array([genes]), None, **options)["fitness"].item()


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
        ("onemax", [1, 0, 1, 0, 0], {}, -3),
        ("leadingones", [1, 1, 0, 1, 1], {}, -3),
    ],
)
def test_known_values(name, genes, options, expected):
    assert value(name, genes, **options) == pytest.approx(expected)


@pytest.mark.parametrize("name", [name for name, each in PROBLEMS.items() if not each.suite])
def test_noise_has_the_asked_deviation_and_the_cases_sum_to_the_fitness(name):
    function, rng = PROBLEMS[name].function, np.random.default_rng(0)
    genomes = Objective(f"{name},genes=8", {}).vectors.initial_genomes(4000, rng)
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


@pytest.mark.parametrize("k", [0, 1, 3, 8])
def test_the_best_of_all_strings_scores_exactly_0_on_an_nk_landscape(k):
    strings = np.array(list(itertools.product([0, 1], repeat=9)))
    first, second = (Objective(f"nk,genes=9,k={k},instance={each}", {}) for each in (1, 2))
    scores = first(strings, np.random.default_rng(0))
    assert np.sort(scores.fitness)[-1] == 0 > np.sort(scores.fitness)[-2]
    assert ((scores.returns[0] != scores.returns[1]).sum()) == k + 1
    assert not np.array_equal(scores.fitness, second(strings, np.random.default_rng(0)).fitness)


def test_a_tour_is_closed():
    a, b, c = cities(3, 1)
    assert value("tsp", [2, 0, 1]) == pytest.approx(-(abs(a - b) + abs(b - c) + abs(c - a)))


@pytest.mark.parametrize("function", [1, 13, 24])
def test_bbob_is_minus_the_distance_from_the_optimum_of_the_seeds_instance(function):
    ioh, rng = pytest.importorskip("ioh"), np.random.default_rng(0)
    problem = ioh.get_problem(function, 5, 4)
    genomes = np.array([problem.optimum.x, [1, 2, 3, 4]])
    for objective in (
        Objective(f"bbob,function={function},genes=4", {}, seed=4),
        Objective(f"bbob,function={function},genes=4,instance=5", {}),
    ):
        expected = [0, problem.optimum.y - problem([1, 2, 3, 4])]
        assert objective(genomes, rng).fitness.tolist() == pytest.approx(expected, rel=1e-14, abs=1e-12)


@pytest.mark.parametrize(
    ("spec", "rest", "is_on_front"),
    [
        ("zdt,function=1", 0, lambda f: f[1] - 1 + f[0] ** 0.5),
        ("zdt,function=2", 0, lambda f: f[1] - 1 + f[0] ** 2),
        ("zdt,function=3", 0, lambda f: f[1] - 1 + f[0] ** 0.5 + f[0] * np.sin(10 * np.pi * f[0])),
        ("zdt,function=4", 0, lambda f: f[1] - 1 + f[0] ** 0.5),
        ("zdt,function=6", 0, lambda f: f[1] - 1 + f[0] ** 2),
        ("dtlz,function=1", 0.5, lambda f: f.sum(axis=0) - 0.5),
        *(
            (f"dtlz,function={each},objectives=4", 0.5, lambda f: (f**2).sum(axis=0) - 1)
            for each in (2, 3, 4)
        ),
        ("dtlz,function=5", 0.5, lambda f: (f**2).sum(axis=0) - 1 + abs(f[0] - f[1])),
        ("dtlz,function=6", 0, lambda f: (f**2).sum(axis=0) - 1 + abs(f[0] - f[1])),
        ("dtlz,function=7", 0, lambda f: f[2] - 6 + (f[:2] * (1 + np.sin(3 * np.pi * f[:2]))).sum(axis=0)),
    ],
)
def test_the_known_fronts_are_where_they_should_be(spec, rest, is_on_front):
    objective, rng = Objective(spec, {}), np.random.default_rng(0)
    genomes = objective.vectors.initial_genomes(20, rng)
    anywhere = -objective(genomes, rng).returns
    genomes[:, anywhere.shape[1] - 1 :] = rest
    np.testing.assert_allclose(is_on_front(-objective(genomes, rng).returns.T), 0, atol=1e-12)
    assert (is_on_front(anywhere.T) > 0.01).all()


def test_a_suite_stands_for_its_problems():
    assert expand_suite("bbob,genes=10") == [f"bbob,function={each},genes=10" for each in range(1, 25)]
    assert expand_suite("zdt,function=[1,4],genes=[5,9]") == [
        f"zdt,function={function},genes={genes}" for function in (1, 4) for genes in (5, 9)
    ]
    for spec in ("bbob,function=3", "sphere,genes=2,low=[0,1],high=[2,3]", "my.py:f,function=[1,2]"):
        assert expand_suite(spec) == [spec]

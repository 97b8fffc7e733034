import numpy as np
import pytest

import erl
from populations import Context, crossover, mutation
from populations.networks.mlp import Mlp
from populations.networks.protocol import ActionHead
from tests.runs import log, tiny

NET = Mlp(3, (16, 16), ActionHead(2))
STATES = np.random.default_rng(0).normal(size=(256, 3)).astype(np.float32)


def genomes(count, seed=0):
    rng = np.random.default_rng(seed)
    return np.stack([NET.initial(rng) for _ in range(count)])


def actions(genome):
    return np.tanh(NET.outputs_on(genome, STATES))


@pytest.mark.parametrize(
    ("operator", "parents"),
    [
        *((each, 1) for each in mutation.OPERATORS.values()),
        *((each, 2) for each in crossover.OPERATORS.values()),
    ],
)
def test_every_operator_returns_new_reproducible_genomes(operator, parents):
    given = [genomes(4, seed) for seed in range(parents)]
    context = Context(NET, STATES, lambda states, acted: acted[:, 0])
    options = (
        {"context": context}
        if operator in (mutation.proximal, mutation.gradient, crossover.distillation)
        else {}
    )
    first, second = (operator(*given, NET.layout, np.random.default_rng(3), **options) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(given[0], genomes(4))
    assert (first.shape, first.dtype) == (given[0].shape, np.float32)
    assert (first != given[0]).any(axis=1).all()


def test_ssne_mutation_has_the_papers_proportions():
    parents = np.full((2000, NET.layout.size), 50, np.float32)
    children = mutation.ssne(parents, NET.layout, np.random.default_rng(0), limit=200)
    parts = NET.layout.views(children)
    assert all((bias == 50).all() for bias in parts[1::2])
    changed = parts[2][parts[2] != 50]
    assert len(changed) / parts[2].size == pytest.approx(0.05, abs=0.003)
    assert (abs(changed - 50) < 20).mean() == pytest.approx(0.9, abs=0.01)
    assert (abs(changed) < 4).mean() == pytest.approx(0.05, abs=0.01)
    assert abs(changed).max() == 200


def test_sensitivity_matches_finite_differences_and_divides_the_noise():
    parent, context = genomes(1).astype(np.float64) + 0.01, Context(NET, STATES)
    measured = mutation.sensitivity(parent, NET.layout, context)[0]
    for gene in range(0, NET.layout.size, 11):
        step = 1e-7 * (np.arange(NET.layout.size) == gene)
        slopes = (actions(parent[0] + step) - actions(parent[0] - step)).sum(axis=0) / 2e-7
        assert measured[gene] == pytest.approx(np.linalg.norm(slopes), rel=1e-4, abs=1e-5)
    noise = mutation.gaussian(parent, NET.layout, np.random.default_rng(1), sigma=0.3) - parent
    child = mutation.proximal(parent, NET.layout, np.random.default_rng(1), context=context, sigma=0.3)
    assert noise.std() == pytest.approx(0.3, rel=0.1)
    assert (measured == 0).any()
    divisors = np.where(measured == 0, 1, np.maximum(measured, 0.01))
    np.testing.assert_allclose(child - parent, noise / divisors, rtol=1e-5)


def test_distillation_copies_the_parent_that_the_critic_prefers_in_each_state():
    first, second = genomes(1, 1), genomes(1, 2)
    wanted = np.where(STATES[:, :1] > 0, actions(first[0]), actions(second[0]))
    context = Context(NET, STATES, lambda states, acted: -((acted - wanted) ** 2).sum(axis=1))
    options = {"context": context, "steps": 400, "learning_rate": 0.01}
    child = crossover.distillation(first, second, NET.layout, np.random.default_rng(0), **options)
    error, *parents_errors = (((actions(each[0]) - wanted) ** 2).mean() for each in (child, first, second))
    assert error < 0.15 * min(parents_errors)


@pytest.mark.parametrize(
    ("choice", "origin"),
    [
        ({"mutation": "gaussian,sigma=0.1"}, "mutation"),
        ({"mutation": "proximal"}, "mutation"),
        ({"crossover": "distillation,steps=4", "crossover_rate": 1, "selection": "random"}, "crossover"),
        ({"evolution": "cem"}, "sample"),
    ],
)
def test_each_built_in_choice_runs_in_the_loop_and_changes_the_run(tmp_path, choice, origin):
    erl.train(
        tiny(
            tmp_path / "plain",
            split="fixed",
            **{name: choice[name] for name in choice.keys() & {"crossover_rate", "selection"}},
        )
    )
    erl.train(tiny(tmp_path / "chosen", split="fixed", **choice))
    members = log(tmp_path / "chosen", "population")
    assert origin in set(members.origin)
    assert not members.fitness.equals(log(tmp_path / "plain", "population").fitness)


def test_a_users_operators_run_from_a_file_with_options_and_context(tmp_path):
    (tmp_path / "ops.py").write_text(
        "def first(fitness, count, rng, index=0):\n    return [index] * count\n"
        "def keep(genomes, layout, rng, context):\n"
        "    assert context.states.shape[1] == 3\n    return genomes\n"
    )
    ops = tmp_path / "ops.py"
    erl.train(
        tiny(tmp_path / "run", selection=f"{ops}:first,index=3", mutation=f"{ops}:keep", learners="none")
    )
    members = log(tmp_path / "run", "population").query("generation == 2 and origin != 'elite'")
    assert set(members.parents.astype(float)) == {3}


def raising(fitness, count, rng):
    raise KeyError("oops")


@pytest.mark.parametrize(
    ("setting", "operator", "message"),
    [
        ("selection", raising, "raising raised KeyError: 'oops'"),
        ("selection", lambda fitness, count, rng: [0], "<lambda> returned 1 indices; it must return exactly"),
        ("selection", lambda fitness, count, rng: [-1] * count, "returned the index -1"),
        (
            "selection",
            lambda fitness, count, rng: [5] * count,
            "returned the index 5; indices run from 0 to 4",
        ),
        ("selection", lambda fitness, count, rng: [0.5] * count, "must be integers"),
        ("selection", lambda fitness: [0], "must take 3 positional arguments"),
        ("mutation", lambda genomes, layout, rng: genomes[:, 1:], "returned the shape"),
        ("mutation", lambda genomes, layout, rng: genomes * np.nan, "not finite"),
    ],
)
def test_a_faulty_operator_is_named(tmp_path, setting, operator, message):
    with pytest.raises(erl.InputError, match=f"The {setting} operator .*{message}"):
        erl.train(tiny(tmp_path, **{setting: operator}))


def test_isotropic_children_differ_in_their_deviation_only_if_asked():
    layout, rng = Mlp(40, (40,), ActionHead(1)).layout, np.random.default_rng(0)
    parents = np.zeros((200, layout.size), np.float32)
    even, varied = (mutation.isotropic(parents, layout, rng, share=0.1, vary=n).std(axis=1) for n in (1, 4))
    np.testing.assert_allclose(even, 0.1, rtol=0.1)
    assert 0.022 < varied.min() < 0.03 and 0.33 < varied.max() < 0.44


def test_a_network_that_holds_a_linear_policy_acts_as_it_does():
    rng, line, deep = np.random.default_rng(0), Mlp(5, (), ActionHead(3)), Mlp(5, (8, 6, 7), ActionHead(3))
    weights, states = rng.normal(size=line.layout.size).astype(np.float32), rng.normal(size=(20, 5))
    held = deep.forward(deep.layout.views(deep.from_linear_policy(weights, rng)), states)[0]
    np.testing.assert_allclose(held, line.forward(line.layout.views(weights), states)[0], atol=1e-5)

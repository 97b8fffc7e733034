"""The baselines of evolutionary computation do what their textbooks say."""

import itertools

import numpy as np
import pytest

import erl
from erl import storage


def search(group, function, generations):
    for _ in range(generations):
        row = group.tell(function(group.ask()))
    return row


def bowl(genomes):
    return -((genomes - 0.3) ** 2).sum(axis=1)


def step(genomes, layout, rng):
    return genomes + 10


def test_an_elite_share_of_0_keeps_no_member():
    group = erl.Evolution(genes=2, bounded=False, elite_share=0, mutation=step)
    search(group, bowl, 1)
    assert group.ask().min() > 5


def test_the_one_plus_one_ea_keeps_a_child_that_is_no_worse():
    group = erl.Evolution(genes=1, bounded=False, evolution="plus,mu=1,lambda=1", mutation=step)
    start, asked = group.ask().item(), []
    for fitness in (5, 4, 5, 6, np.nan):
        group.tell([fitness])
        asked.append(round(group.ask().item() - start))
    assert asked == [10, 10, 20, 30, 30]


@pytest.mark.parametrize("name", ["plus", "comma"])
def test_only_plus_lets_parents_outlive_worse_children(name):
    group = erl.Evolution(genes=1, bounded=False, evolution=f"{name},mu=2,lambda=40", mutation=step)
    first = group.ask()[:, 0]
    group.tell(first)
    children = group.ask()[:, 0]
    assert len(children) == 40 and set(children) == set(np.sort(first)[-2:] + 10)
    group.tell(-100.0 - np.arange(40))
    assert set(group.ask()[:, 0]) == set(children if name == "plus" else children[:2] + 10)


def test_a_trial_vector_of_de_comes_from_three_other_members_and_replaces_only_its_own():
    def assert_trials_come_from(members):
        for index, trial in enumerate(group.ask()):
            others = itertools.permutations(np.delete(members, index, axis=0), 3)
            assert any(np.allclose(trial, base + 0.7 * (one - other)) for base, one, other in others)

    group = erl.Evolution(genes=3, bounded=False, population=5, evolution="de,f=0.7,cr=1")
    members = group.ask()
    group.tell([50, 40, 30, 20, 10])
    assert_trials_come_from(members)
    members[[1, 4]] = group.ask()[[1, 4]]
    group.tell([49, 40, 29, 19, 11])
    assert_trials_come_from(members)


@pytest.mark.parametrize(
    ("evolution", "generations"), [("es", 300), ("es,weights=rank", 300), ("cma", 150), ("de", 250)]
)
def test_it_converges_on_a_sphere(evolution, generations):
    group = erl.Evolution(genes=5, low=-5, high=5, evolution=evolution)
    search(group, bowl, generations)
    assert group.best_fitness > -1e-10


def test_es_converges_along_a_bound():
    group = erl.Evolution(genes=4, low=[-5, -5, -5, 1], high=5, evolution="es")
    search(group, bowl, 300)
    np.testing.assert_allclose(group.best, [0.3, 0.3, 0.3, 1], atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{"evolution": each} for each in ("genetic", "es", "cem", "cma", "de")] + [{"mutation": "gaussian"}],
    ids=str,
)
def test_the_units_of_the_genes_do_not_matter(settings):
    widths = np.array([2.0**-20, 1, 2.0**12])
    plain, scaled = (erl.Evolution(genes=3, low=0, high=high, **settings) for high in (1, widths))
    search(plain, bowl, 20)
    search(scaled, lambda genomes: bowl(genomes / widths), 20)
    np.testing.assert_allclose(scaled.ask() / widths, plain.ask(), rtol=1e-9)


def test_cma_restarts_with_more_members_and_leaves_the_global_generator_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    group = erl.Evolution(genes=1, evolution="cma,growth=2")
    assert len(group.ask()) == 4 and search(group, lambda genomes: 1 + bowl(genomes), 90)["restarts"] >= 1
    assert len(group.ask()) in (8, 16) and np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_cma_goes_on_from_its_mean_where_its_samples_do_not_repeat(tmp_path):
    whole, elsewhere = (erl.Evolution(genes=3, evolution="cma") for _ in range(2))
    search(whole, bowl, 30)
    whole.save(tmp_path / "saved")
    state = storage.load(tmp_path / "saved", "population")
    state["population"]["breeder"]["beginning"]["seed"] += 1
    storage.save(tmp_path / "saved", "population", state)
    elsewhere.load(tmp_path / "saved")
    np.testing.assert_allclose(elsewhere.favourite, whole.favourite)
    assert search(elsewhere, bowl, 30)["fitness_mean"] > 0.01 * whole.best_fitness


def test_an_archive_puts_a_behaviour_on_an_edge_into_the_cell_above():
    for high in (100, 1, 0.3):
        group = erl.Evolution(genes=2, population=100, evolution=f"map-elites,cells=100,low=0,high={high}")
        assert group.tell(-np.arange(100), behaviour=np.arange(100) * high / 100)["coverage"] == 1
        assert group.archive.cells.ravel().tolist() == list(range(100))

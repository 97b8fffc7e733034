"""Bit strings and permutations."""

import numpy as np
import pytest

import erl
from populations import discrete
from populations.vectors import Vectors

TOURS = Vectors(9, genome="permutation")
RNG = np.random.default_rng


def test_standard_bit_mutation_flips_a_binomial_number():
    flipped = discrete.flip(np.zeros((20_000, 50), int), None, RNG(0)).sum(axis=1)
    assert flipped.mean() == pytest.approx(1, abs=0.02)
    assert (flipped == 0).mean() == pytest.approx(0.98**50, abs=0.01)


def moves(name):
    for one in range(5):
        for other in set(range(5)) - {one}:
            genes = list(range(5))
            if name == "swap":
                genes[one], genes[other] = other, one
            elif name == "insertion":
                genes.insert(other, genes.pop(one))
            elif one < other:
                genes[one : other + 1] = genes[one : other + 1][::-1]
            else:
                continue
            yield tuple(genes)


@pytest.mark.parametrize("name", ["swap", "inversion", "insertion"])
def test_a_mutation_makes_all_its_moves_and_no_other(name):
    children = discrete.MUTATIONS[name](np.tile(np.arange(5), (500, 1)), None, RNG(0))
    assert set(map(tuple, children.tolist())) == set(moves(name))


@pytest.mark.parametrize(
    ("name", "child"), [("order", [3, 8, 2, 4, 5, 6, 7, 1, 9]), ("pmx", [9, 3, 2, 4, 5, 6, 7, 1, 8])]
)
def test_a_crossover_gives_the_child_of_eiben_and_smiths_example(name, child, monkeypatch):
    first, second = TOURS.initial_genomes(400, RNG(0)).reshape(2, 200, 9)
    assert TOURS.layout.fault(discrete.CROSSOVERS[name](first, second, None, RNG(1))) is None
    monkeypatch.setattr(discrete, "_two_places", lambda *_: np.array([[[7]], [[3]]]))
    parents = np.array([[range(1, 10)], [[9, 3, 7, 8, 2, 6, 5, 1, 4]]]) - 1
    assert (discrete.CROSSOVERS[name](*parents, None, None) + 1).tolist() == [child]


@pytest.mark.parametrize(("name", "cuts"), [("one_point", {1}), ("two_point", {0, 1, 2})])
def test_point_crossovers_take_whole_stretches(name, cuts):
    children = discrete.CROSSOVERS[name](np.zeros((300, 6), int), np.ones((300, 6), int), None, RNG(0))
    assert set(np.abs(np.diff(children)).sum(axis=1)) == cuts


@pytest.mark.parametrize(("genome", "goal"), [("bits", np.arange(12) % 2), ("permutation", np.arange(7))])
@pytest.mark.parametrize("evolution", ["genetic", "map-elites"])
def test_ask_and_tell_finds_a_string_and_an_order(genome, goal, evolution, tmp_path):
    group = erl.Evolution(genes=len(goal), genome=genome, evolution=evolution)
    for _ in range(40):
        genomes = group.ask()
        group.tell(-np.abs(genomes - goal).sum(axis=1), behaviour=genomes[:, :2])
    assert group.best.dtype == np.int64 and group.best.tolist() == goal.tolist()
    group.save(tmp_path / "saved")
    with pytest.raises(erl.InputError, match="holds other genomes"):
        erl.Evolution(genes=len(goal), evolution=evolution).load(tmp_path / "saved")


@pytest.mark.parametrize(("genome", "fault"), [("bits", "not 0 or 1"), ("permutation", "from 0 to 3 once")])
def test_a_users_operator_must_keep_to_the_kind_of_genome(genome, fault):
    group = erl.Evolution(genes=4, genome=genome, mutation=lambda genomes, layout, rng: genomes + 1)
    with pytest.raises(erl.InputError, match=fault):
        group.tell(np.arange(50))

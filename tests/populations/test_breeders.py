"""One contract over the table of breeders, and each strategy's own rules, through ask and tell."""

import numpy as np
import pytest

import erl
from populations import Context, mutation
from populations.archive import Archive
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Scaling
from populations.networks.protocol import ActionHead
from populations.strategies.table import BREEDERS
from tests.runs import ROOT

OWN = f"{ROOT}/tests/own_evolution.py"
CHOICES = [
    *({"evolution": name} for name in BREEDERS),
    {"evolution": "es,weights=rank,adam=true,decay=0.01", "population": 9},
    {"evolution": f"{OWN}:Climber"},
    {"evolution": "plus,mu=1,lambda=1"},
    {"selection": "nsga2"},
]
contract = pytest.mark.parametrize("settings", CHOICES, ids=lambda each: str(each)[-24:])


def evolution(settings, **more):
    return erl.Evolution(genes=6, low=-1.1, high=3, **settings | more)


def advance(group, generations, score=lambda genomes: 100 - (genomes**2).sum(axis=1)):
    for _ in range(generations):
        genomes = group.ask().astype(float)
        row = group.tell(score(genomes), behaviour=genomes[:, :2])
    return row


@contract
def test_a_breeder_improves_within_the_bounds(settings):
    group = evolution(settings)
    first, shape = advance(group, 1), group.ask().shape
    advance(group, 60)
    assert 100 - group.best_fitness < 0.5 * (100 - first["fitness_best"])
    advance(group, 10, lambda genomes: -genomes.sum(axis=1))
    genomes = group.ask()
    assert (genomes.shape, genomes.dtype) == (shape, np.float64)
    assert genomes.astype(float).min() >= -1.1 and genomes.max() <= 3


@contract
def test_a_breeder_goes_on_from_its_file_as_if_unbroken(settings, tmp_path):
    whole, later = evolution(settings), evolution(settings)
    advance(whole, 4)
    whole.save(tmp_path / "saved")
    later.load(tmp_path / "saved")
    assert advance(whole, 4) == advance(later, 4)
    np.testing.assert_array_equal(whole.ask(), later.ask())
    with pytest.raises(erl.InputError, match="seed=0, not 1"):
        evolution(settings, seed=1).load(tmp_path / "saved")


@contract
def test_a_breeder_copes_with_faults_and_ties(settings):
    group = evolution(settings)
    advance(group, 2, lambda genomes: np.full(len(genomes), np.nan))
    advance(group, 2, lambda genomes: np.zeros(len(genomes)))
    advance(group, 2, lambda genomes: np.where(np.arange(len(genomes)) % 2, np.inf, 1.0))
    assert np.isfinite(group.ask()).all() and group.best_fitness == 1


def test_es_takes_the_step_of_ars():
    group = erl.Evolution(genes=5, low=0, high=1, bounded=False, evolution="es")
    mean, (plus, minus) = group.favourite, group.ask().reshape(2, 8, 5)
    np.testing.assert_allclose((plus + minus) / 2 - mean, 0, atol=1e-6)
    returns = np.random.default_rng(0).normal(size=(2, 8))
    group.tell(returns.ravel())
    best = np.argsort(-returns.max(axis=0))[:4]
    step = (returns[0] - returns[1])[best] @ (plus - mean)[best] / 0.03
    np.testing.assert_allclose(group.favourite, mean + 0.02 * step / (4 * returns[:, best].std()), atol=1e-5)


@pytest.mark.parametrize(
    ("spec", "change"),
    [("es", lambda x: 1e4 * x - 7), ("es", lambda x: 1e-9 * x), ("es,weights=rank", np.exp)],
)
def test_es_does_not_depend_on_the_scale_of_the_rewards(spec, change):
    plain, scaled = evolution({"evolution": spec}), evolution({"evolution": spec})
    advance(plain, 5, lambda genomes: genomes[:, 0] - genomes[:, 1])
    advance(scaled, 5, lambda genomes: change(genomes[:, 0] - genomes[:, 1]))
    np.testing.assert_allclose(plain.favourite, scaled.favourite, atol=1e-5)


@pytest.mark.parametrize("grows", [False, True])
def test_an_archive_holds_the_best_of_each_cell(grows):
    rng, archive = np.random.default_rng(0), Archive((4, 6), np.zeros(2), np.ones(2), np.full(2, grows))
    behaviour, fitness = rng.normal(size=(200, 2)) * np.linspace(0.1, 3, 200)[:, None], rng.normal(size=200)
    for part in np.split(np.arange(200), 10):
        archive.add(fitness=fitness[part], behaviour=behaviour[part], number=part)
    cells = [tuple(each) for each in archive.cells(behaviour)]
    best = {cell: number for number in np.argsort(fitness) for cell in [cells[number]]}
    assert sorted(archive.rows["number"]) == sorted(best.values())
    assert archive.coverage == len(best) / 24
    assert ((archive.low <= behaviour) & (behaviour <= archive.high)).all() == grows


def test_map_elites_logs_its_archive():
    group = evolution({"evolution": "map-elites,cells=[5,4],low=-1.1,high=3,offset=40"})
    row, archive = advance(group, 10), group.archive
    assert row["coverage"] == len(archive.cells) / 20 > 0.9
    assert row["qd_score"] == pytest.approx((60 - (archive.genomes**2).sum(axis=1)).sum(), rel=1e-5)
    assert archive.nearest(archive.behaviour[3]) == tuple(archive.cells[3])


def test_by_default_a_new_cell_never_lowers_the_qd_score(tmp_path, caplog):
    settings = {"evolution": "map-elites,cells=20,low=-1.1,high=3"}
    group, negative = evolution(settings), lambda genomes: -(genomes**2).sum(axis=1)
    lowest = negative(group.ask().astype(float)).min()
    rows = [advance(group, 1, negative) for _ in range(8)]
    group.save(tmp_path / "group")
    (group := evolution(settings)).load(tmp_path / "group")
    rows.append(advance(group, 1, negative))
    assert {row["qd_offset"] for row in rows} == {lowest} and not caplog.messages
    assert rows[0]["qd_score"] > 0 and (np.diff([row["qd_score"] for row in rows]) > 0).all()
    assert advance(evolution(settings), 1)["qd_offset"] == 0


def test_a_rescaled_genome_acts_as_it_did():
    rng, network = np.random.default_rng(0), Mlp(3, (5,), ActionHead(2))
    old, new = (Scaling(rng.normal(size=3), rng.uniform(0.5, 2, 3), np.full(3, np.inf)) for _ in range(2))
    genome, states = rng.normal(size=network.layout.size), rng.normal(size=(7, 3))
    expected = network.outputs_on(genome, old(states))
    network.rescale(genome[None], old, new)
    np.testing.assert_allclose(network.outputs_on(genome, new(states)), expected, atol=1e-9)


@pytest.mark.parametrize("head", [ActionHead(2), ActionHead(2, (3, 2))])
def test_gradient_mutation_raises_the_critics_value(head):
    rng, network = np.random.default_rng(0), Mlp(3, (8,), head)
    states, genomes = rng.normal(size=(64, 3)).astype(np.float32), np.stack([network.initial(rng)] * 2)
    wanted = [2, 0] if head.discrete else [0.5, -0.5]
    context = Context(network, states, lambda states, actions: -((actions - wanted) ** 2).sum(axis=1))
    child = mutation.gradient(genomes, network.layout, rng, context=context, steps=100, learning_rate=0.03)[0]
    outputs = network.outputs_on(child, states)
    actions = outputs.reshape(64, 2, 3)[:, 0].argmax(axis=1) if head.discrete else np.tanh(outputs)
    assert np.abs(actions - (2 if head.discrete else wanted)).mean() < 0.1


def test_takeover_follows_first_parents_and_ages_count_survivals():
    seen = []

    def first_two(fitness, count, rng, *, context):
        seen.append(context.ages.tolist())
        return np.array([0] * (count - 1) + [1])

    group = erl.Evolution(genes=3, population=5, elite_share=0.2, selection=first_two, crossover_rate=1)
    assert [group.tell([5, 4, 3, 2, 1])["takeover"] for _ in range(2)] == [0.2, 0.8]
    group.tell([5, 4, 3, 2, 1])
    assert [ages[0] for ages in seen] == [0, 1, 2] and not np.any([ages[1:] for ages in seen])


def test_policies_are_asked_for_and_scored_by_the_user(tmp_path):
    group, states = erl.Evolution(env="Pendulum-v1", evolution="es,linear=true"), np.eye(3) * [1, 1, 8]
    for _ in range(40):
        errors = [np.abs(each.predict(states)[0].ravel() - [1, -1, 0]).sum() for each in group.ask()]
        group.tell(-np.array(errors), observations=list(states))
    group.favourite.save(tmp_path / "policy")
    assert erl.load_policy(tmp_path / "policy").predict(states)[0].ravel() == pytest.approx(
        [1, -1, 0], abs=0.3
    )
    assert erl.evaluate(group.best, episodes=1)["mean"] < 0


def test_a_population_of_policies_goes_on_from_its_file(tmp_path):
    def tell(group):
        actions = np.array([each.act(np.ones(3)) for each in group.ask()])
        group.tell(actions[:, 0], behaviour=actions, observations=list(np.eye(3) * group.generation))

    settings = {"env": "Pendulum-v1", "evolution": "map-elites,cells=4,low=-2,high=2", "population": 6}
    whole, later = (erl.Evolution(**settings, hidden=(4,)) for _ in range(2))
    tell(whole)
    tell(whole)
    whole.save(tmp_path / "saved")
    later.load(tmp_path / "saved")
    assert later.best.act(np.ones(3)) == whole.best_fitness
    tell(whole)
    tell(later)
    assert [each.act(np.ones(3)) for each in later.ask()] == [each.act(np.ones(3)) for each in whole.ask()]
    assert later.archive.policy(later.archive.cells[0]).act(np.ones(3)) == pytest.approx(later.best_fitness)
    with pytest.raises(erl.InputError, match="holds other genomes"):
        erl.Evolution(genes=21, population=6).load(tmp_path / "saved")


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ({"fitness": [1, 2]}, "one number for each of 4 members"),
        ({"fitness": ["a"] * 4}, "numbers only"),
        ({"fitness": [1] * 4}, "Add behaviour="),
        ({"fitness": [1] * 4, "behaviour": [[1], [2]]}, "a row for each of 4"),
    ],
)
def test_a_bad_tell_is_refused_and_changes_nothing(told, message):
    group = erl.Evolution(genes=3, population=4, selection="novelty")
    before = group.ask()
    with pytest.raises(erl.InputError, match=message):
        group.tell(**told)
    assert group.generation == 0 and (group.ask() == before).all()

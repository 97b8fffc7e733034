import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from erl.evolution.operators import Crossover, Mutation, load_selection
from populations.breeding import BreedingContext, Operators
from populations.context import Context, Scores
from populations.networks.acting import Actor, ActorBatch, Exploration
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import ActionHead
from populations.networks.table import Table
from populations.population import BreedingInputs, Population
from populations.species import LOG_TEMPERATURE_BOUNDS, Species
from populations.strategies.cross_entropy import CrossEntropy
from populations.strategies.genetic import Genetic

NET = Mlp(4, (10, 10), ActionHead(2))
PLAIN, BOLTZMANN = Species("network", NET), Species("boltzmann", NET)
SCALING = Normaliser(np.zeros(4, bool)).scaling


def genetic(select=None, crossover_rate=0.5, mutation_rate=1.0):
    select = select or load_selection("tournament")
    return Genetic(Operators(select, Crossover("ssne"), Mutation("ssne"), crossover_rate, mutation_rate))


def population(kinds, elites=2, breeder=None):
    rng = np.random.default_rng(0)
    initial_members = [(kind, kind.initial(rng)) for kind in kinds]
    return Population(initial_members, [PLAIN, BOLTZMANN], elites, breeder or genetic())


def weights(group):
    return [actor.weights for actor in group.actors(SCALING)]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, -3.0, -1.0, 0.0, 2.0]), min_size=7, max_size=7))
def test_the_best_finite_member_survives_unchanged_and_no_species_dies_out(fitness):
    group, fitness = population([PLAIN] * 5 + [BOLTZMANN] * 2), np.array(fitness)
    before, old_members = weights(group), group.members
    outcome = group.advance(
        Scores(fitness), np.random.default_rng(1), BreedingInputs({"sac-0": np.ones(NET.layout.size)})
    )
    assert len(group.members) == len({member.number for member in group.members}) == 7
    assert {member.species for member in group.members} == {"network", "boltzmann"}
    assert all(
        np.isfinite(score) for score, fate in zip(fitness, outcome.fates, strict=True) if fate == "elite"
    )
    if np.isfinite(fitness).any():
        best = np.where(np.isfinite(fitness), fitness, -np.inf).argmax()
        np.testing.assert_array_equal(weights(group)[0], before[best])
        assert (group.members[0].number, group.members[0].species) == (best, old_members[best].species)


def test_a_linearised_initial_member_is_a_linear_controller():
    genome, states = NET.initial(np.random.default_rng(0)), np.random.default_rng(1).normal(size=(9, 4))
    NET.linearise(genome, np.random.default_rng(2))
    gains = NET.outputs_on(genome, np.eye(4))
    assert np.abs(gains).max() > 0.3
    np.testing.assert_allclose(NET.outputs_on(genome, states), states @ gains, atol=1e-6)


def test_a_migrant_arrives_unchanged_and_its_descendants_name_its_learner():
    group, migrant = population([PLAIN] * 6, elites=1), np.full(NET.layout.size, 0.5, np.float32)
    group.advance(Scores(np.arange(6.0)), np.random.default_rng(0), BreedingInputs({"td3-1": migrant}))
    assert (group.members[1].origin, group.members[1].ancestor) == ("migrant", "td3-1")
    np.testing.assert_array_equal(weights(group)[1], migrant)
    assert not np.shares_memory(migrant, group.genomes)
    number = group.members[1].number
    group.advance(Scores(np.array([0, 9.0, 0, 0, 0, 0])), np.random.default_rng(0))
    children = [member for member in group.members[1:] if number in member.parents]
    assert children and all(member.ancestor == "td3-1" for member in children)


@pytest.mark.parametrize("kinds", [(PLAIN, PLAIN), (BOLTZMANN, BOLTZMANN), (BOLTZMANN, PLAIN)])
def test_both_parents_contribute_to_a_crossover(kinds):
    whole = np.array([[-1.0], [-2.0]], np.float32).repeat(BOLTZMANN.layout.size, axis=1)
    select = load_selection(lambda fitness, count, rng: np.arange(count) % 2)
    context = BreedingContext(NET, fitness=np.zeros(2), species=kinds, full_genomes=whole)
    offspring = genetic(select, crossover_rate=1, mutation_rate=0).breed(
        context, 40, np.random.default_rng(0)
    )
    crossed = [index for index, origin in enumerate(offspring.origins) if origin == "crossover"]
    assert {offspring.parents[index] for index in crossed} == {(0, 1), (1, 0)}
    for index in crossed:
        assert offspring.species[index] is kinds[offspring.parents[index][0]]
        parts = NET.layout.views(offspring.genomes[index])
        for weight, bias in zip(parts[::2], parts[1::2], strict=True):
            assert set(weight.ravel()) == {-1, -2}
            assert (weight == bias).all(), "a neuron moves whole, with its bias"
    if kinds == (BOLTZMANN, BOLTZMANN):
        assert any(len(set(offspring.genomes[index, -2:])) == 2 for index in crossed)


def test_diversity_is_exact_for_members_that_are_nearly_equal():
    rng = np.random.default_rng(0)
    genomes = (1000 + rng.normal(0, 1e-3, (500, NET.layout.size))).astype(np.float32)
    group = Population([(PLAIN, each) for each in genomes], [PLAIN, BOLTZMANN], 2, genetic())
    assert group.diversity() == pytest.approx(genomes.astype(float).var(axis=0).mean() ** 0.5, rel=1e-4)


def test_breeding_leaves_the_last_generations_actors_as_they_were():
    group = population([PLAIN] * 5 + [BOLTZMANN] * 2)
    old = weights(group)
    copies = np.array(old)
    group.advance(Scores(np.arange(7.0)), np.random.default_rng(0))
    np.testing.assert_array_equal(old, copies)


def test_temperatures_evolve_within_their_bounds():
    group, seen = population([BOLTZMANN] * 8, elites=1), []
    for generation in range(80):
        group.advance(Scores(group.genomes_of("boltzmann")[:, -1]), np.random.default_rng(generation))
        seen.append(group.genomes_of("boltzmann")[:, -2:])
    assert np.min(seen) >= LOG_TEMPERATURE_BOUNDS[0]
    assert np.max(seen) == LOG_TEMPERATURE_BOUNDS[1]


def test_a_continuous_boltzmann_member_samples_with_variance_t():
    genome = np.zeros(BOLTZMANN.layout.size, np.float32)
    genome[-2:] = np.log([0.04, 0.25])
    batch = ActorBatch([BOLTZMANN.actor(genome, SCALING)] * 30, range(30))
    actions = np.concatenate([batch.act(np.zeros((30, 4), np.float32))[0] for _ in range(200)])
    assert np.arctanh(actions).var(axis=0) == pytest.approx([0.04, 0.25], rel=0.06)


def test_a_table_member_samples_from_the_softmax_and_can_be_seeded_by_a_network():
    head, states = ActionHead(1, (3,)), np.eye(4, dtype=np.float32)
    network = Species("network", Mlp(4, (6,), head))
    table, source = Species("boltzmann", Table(4, head), states), network.initial(np.random.default_rng(0))
    genome = table.convert_from(network, source)
    logits = network.network.outputs_on(source, states)
    np.testing.assert_array_equal(genome[:12].reshape(4, 3), logits)
    genome[12:] = np.log([1, 1, 0.3, 1])
    batch = ActorBatch([table.actor(genome, SCALING)] * 30, range(30))
    chosen = np.concatenate([batch.act(states[[2] * 30])[0][:, 0] for _ in range(200)])
    expected = np.exp(logits[2] / 0.3)
    assert np.bincount(chosen) / len(chosen) == pytest.approx(expected / expected.sum(), abs=0.02)


def test_correlated_noise_has_its_std_and_its_correlation():
    actor = Actor(
        NET, np.zeros(NET.layout.size, np.float32), SCALING, Exploration(action_noise=0.1, correlation=0.8)
    )
    batch = ActorBatch([actor] * 30, range(30))
    noise = np.stack([batch.act(np.zeros((30, 4), np.float32))[0] for _ in range(400)])
    assert noise.std() == pytest.approx(0.1, rel=0.04)
    assert (noise[1:] * noise[:-1]).mean() / noise.var() == pytest.approx(0.8, abs=0.02)


def test_an_actors_bits_do_not_depend_on_the_others_in_its_batch():
    rng = np.random.default_rng(0)
    spread = Exploration(np.float32([-1, 0]), rng.normal(size=(10, 2)).astype(np.float32))
    noises = [None, spread, Exploration(np.float32([-2, -1])), Exploration(action_noise=0.3, correlation=0.5)]
    actors = [Actor(NET, NET.initial(rng), SCALING, noise) for noise in noises]
    observations = rng.normal(size=(70, 4, 4)).astype(np.float32)
    together = ActorBatch(actors, range(4))
    expected = np.stack([together.act(step)[0] for step in observations])
    for row, actor in enumerate(actors):
        alone = ActorBatch([actor], [row])
        np.testing.assert_array_equal(
            [alone.act(step[[row]])[0][0] for step in observations], expected[:, row]
        )


def test_cem_refits_to_the_better_half_with_log_rank_weights():
    breeder, size = CrossEntropy(noise=0.5, final_noise=0.1, decay=0.5), NET.layout.size
    genomes = [np.full(size, value, np.float32) for value in (0, 4, 2, 2)]
    context = Context(genomes=np.stack(genomes), fitness=np.array([0, 9, 5, 1.0]))
    offspring = breeder.breed(context, 200, np.random.default_rng(0))
    first = np.log(3) / (np.log(3) + np.log(1.5))
    samples = offspring.genomes
    assert offspring.chosen.tolist() == [1, 2]
    assert samples.mean() == pytest.approx(4 * first + 2 * (1 - first), abs=0.04)
    assert samples.var() == pytest.approx(first * (4 - 2) ** 2 + 0.5, rel=0.03)
    assert breeder.noise == pytest.approx(0.3)

"""The first population, with its operators."""

from typing import Any

import numpy as np

from erl.assembly.checks import build
from erl.assembly.operators import Crossover, Mutation, load_selection
from erl.envs.task import Task
from erl.errors import InputError
from erl.policies.kinds import boltzmann_species
from erl.seeds import Seeds
from erl.settings.config import AUTO, Config
from populations.breeding import Breeder, Child, CrossEntropy, Genetic
from populations.context import Context
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.protocol import Network
from populations.population import Population
from populations.species import NETWORK, Species


def make_population(
    config: Config, task: Task, network: Network, seeds: Seeds, start: Actor | None, settled: dict[str, Any]
) -> tuple[Population | None, bool]:
    select = load_selection(config.selection)
    cross, mutate = Crossover(config.crossover), Mutation(config.mutation)
    operators = {"selection": select, "crossover": cross, "mutation": mutate}
    settled |= {
        name: str(each.spec) for name, each in operators.items() if isinstance(getattr(config, name), str)
    }
    genetic = Genetic(select, cross, mutate, config.crossover_rate, config.mutation_rate)
    breeder: Breeder = build(
        "evolution", config.evolution, {"genetic": lambda: genetic, "cem": CrossEntropy}, settled
    )
    size = config.population
    if not size:
        return None, False

    elites = max(1, int(config.elite_share * size + 0.5))
    settled["migrants"] = migrants = min(1, size - elites) if config.migrants == AUTO else config.migrants
    if elites == size and (size > 1 or not config.learners):
        raise InputError(
            f"In a population of {size} every member would be an elite, so nothing would evolve. "
            + ("Lower --elite-share." if size > 1 else "Raise --population.")
        )
    if config.learners and elites + migrants > size:
        raise InputError(
            f"A population of {size} has no room for its elites ({elites}) and migrants ({migrants}). "
            "Raise --population, or lower --migrants or --elite-share."
        )
    # The cross-entropy method fits one Gaussian, so it has one species.
    boltzmann_count = int(config.boltzmann_share * size + 0.5) if breeder is genetic else 0
    plain, boltzmann = Species(NETWORK, network), boltzmann_species(task.observations, network)
    settled["founders"] = kind = _founders(config, network)
    founders = []
    for index, species in enumerate([plain] * (size - boltzmann_count) + [boltzmann] * boltzmann_count):
        rng = seeds.rng("founder", index)
        genome = species.adopt(plain, start.weights) if start else species.initial(rng)
        if kind == "linear" and not start and isinstance(species.network, Mlp):
            species.network.linearise(genome, rng)
        founders.append(Child(species, genome, "initial"))
    if breeder is genetic:
        _try_variation(config, task, plain, cross, mutate)
    wants_context = any(operator.wants_context for operator in operators.values())
    return Population(founders, [plain, boltzmann], elites, breeder), wants_context


def _founders(config: Config, network: Network) -> str:
    if config.founders == "linear" and not isinstance(network, Mlp):
        raise InputError("Linear founders need vector observations. Use --founders plain.")
    if config.founders != AUTO:
        return config.founders
    # Linear founders find gaits sooner, but their wild episodes make poor data for learners.
    return "plain" if config.learners or network.head.discrete else "linear"


def _try_variation(config: Config, task: Task, species: Species, cross: Crossover, mutate: Mutation) -> None:
    """Call the built-in operators once, so that a bad option shows before the run folder is made."""
    rng = np.random.default_rng(0)
    genomes, layout = species.initial(rng)[None], species.layout
    critic = (lambda states, actions: np.zeros(len(states))) if config.learners else None
    context = Context(species.network, np.zeros((2, task.observations.size), np.float32), critic)
    for operator, parents in ((cross, (genomes, genomes)), (mutate, (genomes,))):
        if operator.built_in and operator.wants_context and not isinstance(species.network, Mlp):
            raise InputError(f"The {operator.kind} {operator.spec.name} needs vector observations. Use ssne.")
        if operator.built_in:
            operator(*parents, layout, rng, context=context)

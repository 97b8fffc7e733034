"""The first population of policies for a task."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from erl.envs.task import Task
from erl.errors import InputError
from erl.evolution.breeders import Breeding
from erl.evolution.population import elite_count, first_generation, try_variation
from erl.hybrid.behaviour import Behaviour
from erl.policies.kinds import boltzmann_species
from erl.seeds import Seeds
from erl.settings.config import AUTO, Config
from populations.context import Context
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import Network
from populations.population import Population
from populations.species import NETWORK, GenomeType, Species
from populations.strategies.genetic import Genetic

_log = logging.getLogger("erl")


def make_population(
    config: Config,
    breeding: Breeding,
    behaviour: Behaviour | None,
    task: Task,
    network: Network,
    seeds: Seeds,
    start: Actor | None,
    resolved: dict[str, Any],
) -> Population:
    size, breeder = config.population, breeding.breeder
    normaliser = None
    if breeder.linear:
        network = _linear(network, start)
        normaliser = own_normaliser(config, task, start)
    if config.fitness_episodes == 1 and resolved.get("selection", "").startswith("lexicase,"):
        _log.warning(
            "The cases of lexicase are a member's episodes, and it has one. Raise --fitness-episodes."
        )

    elites = elite_count(config, bool(config.learners))
    resolved["migrants"] = migrants = min(1, size - elites) if config.migrants == AUTO else config.migrants
    if config.learners and elites + migrants > size:
        raise InputError(
            f"A population of {size} has no room for its elites ({elites}) and migrants ({migrants}). "
            "Raise --population, or lower --migrants or --elite-share."
        )
    # Every other strategy works on one matrix of weights, so it has one species.
    boltzmann_count = int(config.boltzmann_share * size + 0.5) if isinstance(breeder, Genetic) else 0
    plain, boltzmann = Species(NETWORK, network), boltzmann_species(task.observations, network)
    initial_members: list[tuple[GenomeType, np.ndarray]] = []
    for index, species in enumerate([plain] * (size - boltzmann_count) + [boltzmann] * boltzmann_count):
        rng = seeds.rng("founder", index)
        genome = species.convert_from(plain, start.weights) if start else species.initial(rng)
        if breeder.linear and not start:
            genome = np.zeros_like(genome)
        elif config.founders == "linear" and not start and isinstance(species.network, Mlp):
            species.network.linearise(genome, rng)
        initial_members.append((species, genome))
    if not boltzmann_count:
        initial_members = first_generation(
            breeding,
            plain,
            np.stack([genome for _, genome in initial_members]),
            seeds,
            behaviour and behaviour.known_range,
        )
    critic = (lambda states, actions: np.zeros(len(states))) if config.learners else None
    context = Context(network, np.zeros((2, task.observations.size), np.float32), critic, network.layout)
    try_variation(breeding, plain.initial(np.random.default_rng(0))[None], context)
    return Population(
        initial_members, [plain, boltzmann], elites, breeder, breeding.operators, normaliser, behaviour
    )


def own_normaliser(config: Config, task: Task, start: Actor | None) -> Normaliser:
    """For members that do not use the run's normaliser."""
    active = task.observations.continuous() & config.normalize_observations
    return Normaliser(active, start.scaling if start else None, most_rows=task.normaliser_rows)


def _linear(network: Network, start: Actor | None) -> Mlp:
    if not isinstance(network, Mlp):
        raise InputError(
            "A linear policy needs vector observations and the plain network. Leave out linear=true."
        )
    if start and network.hidden:
        raise InputError(
            "The initial policy has hidden layers, or gets them for the learners. Leave out linear=true."
        )
    return replace(network, hidden=())


def resolve_founders(config: Config, network: Network) -> str:
    if config.founders == "linear" and not isinstance(network, Mlp):
        raise InputError(
            "Linear founders need vector observations and the plain network. Use --founders plain."
        )
    if config.founders != AUTO:
        return config.founders
    # Linear initial members find gaits sooner, but their wild episodes make poor data for learners.
    if network.head.discrete or not isinstance(network, Mlp):
        return "plain"
    return "linear" if not config.learners else "mixed" if config.protected else "plain"

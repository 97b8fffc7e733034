"""The first population: of policies for a task, or of plain vectors."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from erl.assembly.breeders import VECTOR_DEFAULTS, Breeding, make_breeding, with_breeder_defaults
from erl.assembly.checks import require_memory
from erl.assembly.operators import Variation
from erl.envs.task import Task
from erl.errors import InputError
from erl.loops.behaviour import Behaviour
from erl.policies.kinds import boltzmann_species
from erl.seeds import Seeds
from erl.settings.config import AUTO, Config, applies
from populations.context import Context
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import Network
from populations.population import Population
from populations.species import NETWORK, Kind, Species
from populations.strategies.genetic import Genetic

_log = logging.getLogger("erl")


def vector_population(config: Config, vectors: Any, has_behaviour: bool) -> tuple[Population, Config]:
    """The first generation, and the config with every setting of evolution settled and spelt out.

    `vectors` is a `Kind` that makes its own `founders`.
    """
    config = with_breeder_defaults(config, VECTOR_DEFAULTS)
    breeding, size, seeds = make_breeding(config), config.population, Seeds(config.seed)
    if size < 2:
        raise InputError(f"A population of {size} cannot evolve. Raise --population.")
    if breeding.needs_behaviour and not has_behaviour:
        raise InputError(
            "This evolution needs the members' behaviour, and the objective gives none. See "
            "docs/evolution.md."
        )
    if breeding.breeder.linear:
        raise InputError("Plain vectors are no policies, so they cannot be linear. Leave that option out.")
    require_memory(f"A population of {size:,}", 16 * size * vectors.layout.size, "--population or genes")
    genomes = vectors.founders(size, seeds.rng("founder"))
    _try_variation(breeding, genomes[:1], Context(layout=vectors.layout))
    founders = _started(breeding, vectors, genomes, seeds)
    population = Population(founders, [vectors], _elites(config, False), breeding.breeder, breeding.operators)
    settled = {name: spec for name, spec in breeding.settled.items() if applies(name, config.objective)}
    return population, config.replace(**settled)


def make_population(
    config: Config,
    breeding: Breeding,
    behaviour: Behaviour | None,
    task: Task,
    network: Network,
    seeds: Seeds,
    start: Actor | None,
    settled: dict[str, Any],
) -> Population | None:
    settled |= breeding.settled
    size, breeder = config.population, breeding.breeder
    if not size:
        return None

    normaliser = None
    if breeder.linear:
        network = _linear(network, start)
        active = task.observations.continuous() & config.normalize_observations
        normaliser = Normaliser(active, start.scaling if start else None, config.sparse_scaling)
    if config.fitness_episodes == 1 and settled.get("selection", "").startswith("lexicase,"):
        _log.warning(
            "The cases of lexicase are a member's episodes, and it has one. Raise --fitness-episodes."
        )

    elites = _elites(config, bool(config.learners))
    settled["migrants"] = migrants = min(1, size - elites) if config.migrants == AUTO else config.migrants
    if config.learners and elites + migrants > size:
        raise InputError(
            f"A population of {size} has no room for its elites ({elites}) and migrants ({migrants}). "
            "Raise --population, or lower --migrants or --elite-share."
        )
    # Every other strategy works on one matrix of weights, so it has one species.
    boltzmann_count = int(config.boltzmann_share * size + 0.5) if isinstance(breeder, Genetic) else 0
    plain, boltzmann = Species(NETWORK, network), boltzmann_species(task.observations, network)
    settled["founders"] = kind = _founders(config, network)
    founders: list[tuple[Kind, np.ndarray]] = []
    for index, species in enumerate([plain] * (size - boltzmann_count) + [boltzmann] * boltzmann_count):
        rng = seeds.rng("founder", index)
        genome = species.adopt(plain, start.weights) if start else species.initial(rng)
        if breeder.linear and not start:
            genome = np.zeros_like(genome)
        elif kind == "linear" and not start and isinstance(species.network, Mlp):
            species.network.linearise(genome, rng)
        founders.append((species, genome))
    if not boltzmann_count:
        founders = _started(
            breeding,
            plain,
            np.stack([genome for _, genome in founders]),
            seeds,
            behaviour and behaviour.known_range,
        )
    critic = (lambda states, actions: np.zeros(len(states))) if config.learners else None
    context = Context(network, np.zeros((2, task.observations.size), np.float32), critic, network.layout)
    _try_variation(breeding, plain.initial(np.random.default_rng(0))[None], context)
    return Population(
        founders, [plain, boltzmann], elites, breeder, breeding.operators, normaliser, behaviour
    )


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


def _elites(config: Config, has_learners: bool) -> int:
    size = config.population
    elites = max(1, int(config.elite_share * size + 0.5))
    if elites == size and (size > 1 or not has_learners):
        raise InputError(
            f"In a population of {size} every member would be an elite, so nothing would evolve. "
            + ("Lower --elite-share." if size > 1 else "Raise --population.")
        )
    return elites


def _started(
    breeding: Breeding, kind: Kind, genomes: np.ndarray, seeds: Seeds, known: Any = None
) -> list[tuple[Kind, np.ndarray]]:
    context = Context(kind.network, layout=kind.layout, genomes=genomes, behaviour_range=known)
    return [(kind, each) for each in breeding.breeder.start(context, len(genomes), seeds.rng("start"))]


def _founders(config: Config, network: Network) -> str:
    if config.founders == "linear" and not isinstance(network, Mlp):
        raise InputError(
            "Linear founders need vector observations and the plain network. Use --founders plain."
        )
    if config.founders != AUTO:
        return config.founders
    # Linear founders find gaits sooner, but their wild episodes make poor data for learners.
    return "plain" if config.learners or network.head.discrete or not isinstance(network, Mlp) else "linear"


def _try_variation(breeding: Breeding, genomes: np.ndarray, context: Context) -> None:
    """Call the built-in operators once, so that a bad option shows before the run folder is made."""
    for name, operator in breeding.operators.items():
        if not (operator.built_in and isinstance(operator, Variation)):
            continue
        if operator.wants_context and context.network and context.network.memory:
            raise InputError(
                f"The {operator.kind} {operator.spec.name} looks at states without their history, so it "
                f"cannot vary a network with memory. Use ssne."
            )
        if operator.wants_context and not (
            isinstance(context.network, Mlp) or hasattr(context.network, "traced")
        ):
            raise InputError(
                f"The {operator.kind} {operator.spec.name} needs vector observations and a network. Use ssne."
            )
        parents = (genomes, genomes) if name == "crossover" else (genomes,)
        operator(*parents, context.layout, np.random.default_rng(0), context=context)

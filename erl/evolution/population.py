"""Making the initial population of plain vectors, and the steps that one of policies shares with it."""

from typing import Any

import numpy as np

from erl.errors import InputError
from erl.evolution.breeders import VECTOR_DEFAULTS, Breeding, make_breeding, with_breeder_defaults
from erl.evolution.operators import Variation
from erl.memory import require_memory
from erl.seeds import Seeds
from erl.settings.config import Config, applies
from populations.context import Context
from populations.networks.mlp import Mlp
from populations.population import Population
from populations.species import GenomeType

MOST_FITNESS_EPISODES = 100_000


def vector_population(config: Config, vectors: Any, has_behaviour: bool) -> tuple[Population, Config]:
    """The initial population, and the config with every default of evolution filled in.

    `vectors` is a `GenomeType` with a method `initial_genomes`.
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
        raise InputError("Plain vectors are not policies, so they cannot be linear. Leave that option out.")
    require_fitness_episode_limit(config, size, "--population")
    require_memory(f"A population of {size:,}", 16 * size * vectors.layout.size, "--population or genes")
    genomes = vectors.initial_genomes(size, seeds.rng("founder"))
    try_variation(breeding, genomes[:1], Context(layout=vectors.layout))
    initial_members = first_generation(breeding, vectors, genomes, seeds)
    population = Population(
        initial_members, [vectors], elite_count(config, False), breeding.breeder, breeding.operators
    )
    specs = {name: spec for name, spec in breeding.resolved_specs.items() if applies(name, config.objective)}
    return population, config.replace(**specs)


def require_fitness_episode_limit(config: Config, members: int, size_flags: str) -> None:
    """`members` counts all that a generation may score, and `size_flags` names the flags that set that."""
    if (episodes := members * config.fitness_episodes) > MOST_FITNESS_EPISODES:
        raise InputError(
            f"A generation may have {MOST_FITNESS_EPISODES:,} fitness episodes, not {episodes:,}. "
            f"Lower {size_flags} or --fitness-episodes."
        )


def elite_count(config: Config, has_learners: bool) -> int:
    size = config.population
    elites = max(1, int(config.elite_share * size + 0.5))
    if elites == size and (size > 1 or not has_learners):
        raise InputError(
            f"In a population of {size} every member would be an elite, so nothing would evolve. "
            + ("Lower --elite-share." if size > 1 else "Raise --population.")
        )
    return elites


def first_generation(
    breeding: Breeding, kind: GenomeType, genomes: np.ndarray, seeds: Seeds, behaviour_range: Any = None
) -> list[tuple[GenomeType, np.ndarray]]:
    context = Context(kind.network, layout=kind.layout, genomes=genomes, behaviour_range=behaviour_range)
    return [(kind, each) for each in breeding.breeder.start(context, len(genomes), seeds.rng("start"))]


def try_variation(breeding: Breeding, genomes: np.ndarray, context: Context) -> None:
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

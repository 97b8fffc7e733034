"""Making the initial population of plain vectors, and the steps that one of policies shares with it."""

from typing import Any

import numpy as np

from erl.errors import InputError
from erl.evolution.breeders import (
    DISCRETE_OPERATORS,
    VECTOR_DEFAULTS,
    Breeding,
    make_breeding,
    with_breeder_defaults,
)
from erl.evolution.operators import Variation
from erl.memory import require_memory
from erl.seeds import Seeds
from erl.settings.config import Config, applies
from erl.settings.specs import parse_spec
from populations.context import Context
from populations.networks.layout import REAL
from populations.networks.mlp import Mlp
from populations.population import Population
from populations.species import GenomeType

MOST_FITNESS_EPISODES = 100_000


def vector_population(config: Config, vectors: GenomeType, has_behaviour: bool) -> tuple[Population, Config]:
    """The initial population, and the config with every default of evolution filled in."""
    is_size_given, layout = "population" in config.model_fields_set, vectors.layout
    config = with_breeder_defaults(config, VECTOR_DEFAULTS, DISCRETE_OPERATORS.get(layout.genome, {}))
    breeding, seeds = make_breeding(config), Seeds(config.seed)
    if not is_size_given and (own_size := breeding.breeder.default_population(layout.size)):
        config = config.replace(population=own_size)
    size = config.population
    if breeding.breeder.needs_real_genes and layout.genome != REAL:
        raise InputError(
            f"The evolution {parse_spec(str(config.evolution)).name} needs real genes, not genome="
            f"{layout.genome}. Choose genetic, plus, comma, nsga2 or map-elites."
        )
    if size < (1 if breeding.breeder.reuses_scores else 2):
        raise InputError(f"A population of {size} cannot evolve. Raise --population.")
    if breeding.needs_behaviour and not has_behaviour:
        raise InputError(
            "This evolution needs the members' behaviour, and the objective gives none. See "
            "docs/guides/evolution.md."
        )
    if breeding.breeder.linear:
        raise InputError("Plain vectors are not policies, so they cannot be linear. Leave that option out.")
    require_fitness_episode_limit(config, size, "--population")
    _require_memory(size, vectors)
    genomes = initial_genomes(vectors, size, seeds)
    try_variation(breeding, genomes[:1], Context(layout=vectors.layout))
    initial_members = first_generation(breeding, vectors, genomes, seeds)
    _require_memory(len(initial_members) + (breeding.breeder.offspring_count or 0), vectors)
    population = Population(
        initial_members, [vectors], elite_count(config, False), breeding.breeder, breeding.operators
    )
    specs = {name: spec for name, spec in breeding.resolved_specs.items() if applies(name, config.objective)}
    return population, config.replace(**specs)


def initial_genomes(vectors: GenomeType, count: int, seeds: Seeds) -> np.ndarray:
    return vectors.initial_genomes(count, seeds.rng("founder"))


def _require_memory(members: int, vectors: GenomeType) -> None:
    size = 4 * members * vectors.layout.size * np.dtype(vectors.dtype).itemsize
    require_memory(f"A population of {members:,}", size, "--population or genes")


def with_pareto_defaults(config: Config) -> Config:
    """For several objectives, which are the members' cases: NSGA-II, unless the user has chosen."""
    given = config.model_fields_set
    selects_by_front = "selection" not in given or _is_nsga2(config.selection)
    if selects_by_front and not given & {"evolution", "elite_share"}:
        config = config.replace(evolution="nsga2")
    selection = "nsga2" if "selection" not in given and _is_nsga2(config.evolution) else config.selection
    return config.replace(selection="nsga2,objectives=cases") if selection == "nsga2" else config


def _is_nsga2(choice: object) -> bool:
    return isinstance(choice, str) and parse_spec(choice).name == "nsga2"


def require_fitness_episode_limit(config: Config, members: int, size_flags: str) -> None:
    """`members` counts all that a generation may score, and `size_flags` names the flags that set that."""
    if (episodes := members * config.fitness_episodes) > MOST_FITNESS_EPISODES:
        raise InputError(
            f"A generation may have {MOST_FITNESS_EPISODES:,} fitness episodes, not {episodes:,}. "
            f"Lower {size_flags} or --fitness-episodes."
        )


def elite_count(config: Config, has_learners: bool) -> int:
    size = config.population
    elites = max(1, int(config.elite_share * size + 0.5)) if config.elite_share else 0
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
        operator.require_fit(context.layout)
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

"""The lineages of a run: the open one, which takes migrants, the protected one, and any islands."""

from typing import Any

from erl.envs.task import Task
from erl.errors import InputError
from erl.evolution.breeders import Breeding, make_breeding, with_breeder_defaults
from erl.evolution.population import require_fitness_episode_limit
from erl.hybrid.behaviour import Behaviour
from erl.hybrid.build.population import make_population, own_normaliser, resolve_founders
from erl.hybrid.lineage import OPEN, PROTECTED, Lineage
from erl.hybrid.novelty import Novelty
from erl.hybrid.scoring import Scoring
from erl.memory import require_memory
from erl.seeds import Seeds
from erl.settings.config import Config
from erl.settings.specs import parse_spec
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.protocol import Network
from populations.strategies.genetic import Genetic

_OF_EVERY_ISLAND = ("env", "fitness_episodes", "normalize_observations")
_OF_GENETIC_ISLANDS = ("selection", "mutation", "crossover", "mutation_rate", "crossover_rate", "elite_share")


def make_lineages(
    config: Config,
    breeding: Breeding,
    behaviour: Behaviour | None,
    task: Task,
    network: Network,
    seeds: Seeds,
    start: Actor | None,
    scoring: Scoring,
    resolved: dict[str, Any],
) -> list[Lineage]:
    """The open and the protected lineage each have an instance of the operators, which may keep state."""
    resolved |= breeding.resolved_specs
    protected, lineages = int(config.protected), []
    resolved["founders"] = founders = resolve_founders(config, network)
    if protected:
        _require_protectable(config, breeding, network)

    def lineage(name: str, own: Config, own_seeds: Seeds, settings: dict[str, Any]) -> Lineage:
        own_breeding = breeding if name == OPEN else make_breeding(config)
        population = make_population(own, own_breeding, behaviour, task, network, own_seeds, start, settings)
        return Lineage(name, population, own_seeds, config.fitness_episodes, behaviour, breeding.needs_states)

    if config.population:
        own = config.replace(
            population=config.population - protected, founders=founders.replace("mixed", "plain")
        )
        lineages.append(lineage(OPEN, own, seeds, resolved))
    if protected:
        first = founders.replace("mixed", "plain" if network.head.discrete else "linear")
        own = config.replace(population=protected, migrants=0, founders=first)
        lineages.append(lineage(PROTECTED, own, Seeds(seeds.key(PROTECTED)), {}))
    if config.islands:
        lineages += _islands(config, task, network, seeds, resolved)
    for each in lineages:
        each.scoring = scoring
        if each.name != OPEN:
            each.population.normaliser = own_normaliser(config, task, None if each.is_island else start)
            each.novelty = Novelty()
    return lineages


def _require_protectable(config: Config, breeding: Breeding, network: Network) -> None:
    if not config.learners:
        raise InputError("Without learners there are no migrants. Leave --protected out.")
    if not isinstance(breeding.breeder, Genetic) or not isinstance(network, Mlp):
        raise InputError(
            "Protected members need --evolution genetic, vector observations and the plain network. Use "
            "--protected 0."
        )
    if not 2 <= int(config.protected) <= config.population - 2:
        raise InputError(
            f"Of a population of {config.population}, {config.protected} cannot be protected: each "
            "lineage needs 2 members or more. Raise --population, or use --protected 0."
        )


def _islands(
    config: Config, task: Task, network: Network, seeds: Seeds, resolved: dict[str, Any]
) -> list[Lineage]:
    if not config.learners:
        raise InputError(
            "Islands compete with learners, and there are none. Use --evolution, or keep the learners."
        )
    if not isinstance(network, Mlp):
        raise InputError("Islands need vector observations and the plain network. Use --islands none.")
    members = config.island_size * len(config.islands)
    require_fitness_episode_limit(config, config.population + members, "--island-size, --population")
    require_memory(f"Islands of {members:,} members", 16 * members * network.layout.size, "--island-size")
    islands, resolved["islands"] = [], []
    for index, spec in enumerate(config.islands):
        strategy = parse_spec(spec).name
        names = _OF_EVERY_ISLAND + _OF_GENETIC_ISLANDS * (strategy == "genetic")
        settings = {name: getattr(config, name) for name in names}
        own = Config(**settings, evolution=spec, population=config.island_size, learners=(), migrants=0)
        own = with_breeder_defaults(own, {})
        breeding = make_breeding(own)
        if breeding.needs_behaviour:
            raise InputError(
                f"The island {spec} needs the members' behaviour, which islands do not get. Use --islands "
                "none, or give it as --evolution."
            )
        resolved["islands"].append(breeding.resolved_specs["evolution"])
        own_seeds = Seeds(seeds.key("island", index))
        own = own.replace(founders=resolve_founders(own, network))
        population = make_population(own, breeding, None, task, network, own_seeds, None, {})
        name = f"{strategy.rpartition(':')[2]}-island-{index}"
        islands.append(
            Lineage(name, population, own_seeds, config.fitness_episodes, None, breeding.needs_states)
        )
    return islands

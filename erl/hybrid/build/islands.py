"""The native islands."""

from typing import Any

from erl.envs.task import SLOW_FRAME_COST, Task
from erl.errors import InputError
from erl.evolution.breeders import make_breeding, with_breeder_defaults
from erl.evolution.population import require_fitness_episode_limit
from erl.hybrid.build.population import make_population
from erl.hybrid.islands import Island, Islands
from erl.memory import require_memory
from erl.policies.recipes import PLAIN
from erl.seeds import Seeds
from erl.settings.config import AUTO, Config
from erl.settings.specs import parse_spec
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import Network

# The first follows a smooth slope furthest, and the second finds what no slope leads to.
NATIVES = ("es,linear=true", "genetic")
# An island's own, so that the run's operators are compared on one population. Stored runs rely on them.
_BREEDING = {
    "selection": "tournament,size=3",
    "mutation": "ssne,fraction=0.1,strength=0.1,limit=100.0,bias_noise=0.1",
    "crossover": "ssne,share=0.3",
    "mutation_rate": 0.9,
    "crossover_rate": 0.2,
    "elite_share": 0.2,
    "boltzmann_share": 0.2,
}
_SHARED = ("env", "fitness_episodes", "normalize_observations")


def settled_islands(config: Config, task: Task) -> tuple[str, ...]:
    """The default has none where a run is one-sided, fixes its split, is short of frames or has a start."""
    if config.islands != (AUTO,):
        return config.islands
    is_open_contest = config.learners and config.population and parse_spec(config.split).name != "fixed"
    codec = task.observations
    has_vectors = config.network == PLAIN and codec.network_kind == "mlp" and not codec.is_state
    can_search = config.frame_cost < SLOW_FRAME_COST and not config.init_policy
    return NATIVES if is_open_contest and has_vectors and can_search else ()


def make_islands(
    config: Config, task: Task, network: Network, seeds: Seeds, settled: dict[str, Any]
) -> Islands:
    if not config.learners:
        raise InputError(
            "Islands compete with learners, and there are none. Use --evolution, or keep the learners."
        )
    if not isinstance(network, Mlp):
        raise InputError("Islands need vector observations and the plain network. Use --islands none.")
    members = config.island_size * len(config.islands)
    require_fitness_episode_limit(config, config.population + members, "--island-size, --population")
    require_memory(f"Islands of {members:,} members", 16 * members * network.layout.size, "--island-size")
    shared = {name: getattr(config, name) for name in _SHARED}
    islands, specs = [], []
    for index, spec in enumerate(config.islands):
        own = Config(**shared, evolution=spec, population=config.island_size, learners=(), migrants=0)
        own = with_breeder_defaults(own, _BREEDING)
        breeding, name = make_breeding(own), f"{parse_spec(spec).name.rpartition(':')[2]}-island-{index}"
        if breeding.needs_behaviour or breeding.needs_states:
            raise InputError(
                f"The island {spec} needs behaviour or states, and islands get neither. Give it as "
                "--evolution instead."
            )
        specs.append(breeding.resolved_specs["evolution"])
        own_seeds = Seeds(seeds.key("island", index))
        population = make_population(own, breeding, None, task, network, own_seeds, None, {})
        assert population
        active = task.observations.continuous() & config.normalize_observations
        population.normaliser = Normaliser(active, most_rows=task.normaliser_rows)
        islands.append(Island(name, population, own_seeds))
    settled["islands"] = specs
    return Islands(islands, config.frame_cost, config.fitness_episodes)

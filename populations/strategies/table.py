"""The built-in breeders, by the name that --evolution takes."""

from populations.breeding import Breeder
from populations.strategies.cma_es import CmaEs
from populations.strategies.cross_entropy import CrossEntropy
from populations.strategies.differential import DifferentialEvolution
from populations.strategies.evolution_strategy import EvolutionStrategy
from populations.strategies.genetic import Genetic
from populations.strategies.map_elites import MapElites
from populations.strategies.mu_lambda import Comma, Nsga2Strategy, Plus

BREEDERS: dict[str, type[Breeder]] = {
    "genetic": Genetic,
    "plus": Plus,
    "comma": Comma,
    "nsga2": Nsga2Strategy,
    "de": DifferentialEvolution,
    "cma": CmaEs,
    "cem": CrossEntropy,
    "es": EvolutionStrategy,
    "map-elites": MapElites,
}

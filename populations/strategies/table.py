"""The built-in breeders, by the name that --evolution takes."""

from populations.breeding import Breeder
from populations.strategies.cross_entropy import CrossEntropy
from populations.strategies.evolution_strategy import EvolutionStrategy
from populations.strategies.genetic import Genetic
from populations.strategies.map_elites import MapElites

BREEDERS: dict[str, type[Breeder]] = {
    "genetic": Genetic,
    "cem": CrossEntropy,
    "es": EvolutionStrategy,
    "map-elites": MapElites,
}

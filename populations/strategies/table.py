"""The built-in breeders, by the name that --evolution takes."""

from populations.breeding import Breeder
from populations.strategies.cross_entropy import CrossEntropy
from populations.strategies.genetic import Genetic

BREEDERS: dict[str, type[Breeder]] = {"genetic": Genetic, "cem": CrossEntropy}

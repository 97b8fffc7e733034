"""What a policy is and how a population evolves. It needs no torch."""

from populations import crossover, discrete, mutation, niching, selection
from populations.breeding import Breeder, Offspring
from populations.context import Context
from populations.networks.layout import Layout, Segment

__all__ = [
    "Breeder",
    "Context",
    "Layout",
    "Offspring",
    "Segment",
    "crossover",
    "discrete",
    "mutation",
    "niching",
    "selection",
]

"""What a policy is and how a population evolves. NumPy only."""

from populations import crossover, mutation, niching, selection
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
    "mutation",
    "niching",
    "selection",
]

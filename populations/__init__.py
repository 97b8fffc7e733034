"""What a policy is and how a population evolves. NumPy only."""

from populations import crossover, mutation, selection
from populations.context import Context
from populations.networks.layout import Layout, Segment

__all__ = ["Context", "Layout", "Segment", "crossover", "mutation", "selection"]

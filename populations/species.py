"""Network members, and Boltzmann members (Khadka et al. 2021), which add evolved temperatures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from populations.networks.acting import Actor, Exploration
from populations.networks.layout import Layout
from populations.networks.normaliser import Scaling
from populations.networks.protocol import Network
from populations.networks.table import Table

NETWORK, BOLTZMANN = "network", "boltzmann"
LOG_TEMPERATURE_BOUNDS = (-5.0, 1.0)
_INITIAL_LOG_TEMPERATURE = -2.0
_LOG_TEMPERATURE_STEP = 0.3


class GenomeType:
    """What breeding needs to know of a kind of genome.

    `prior_layout` describes the part that operators vary: all but a Boltzmann member's temperatures.
    """

    name: Any
    network: Any
    layout: Any
    prior_layout: Any
    dtype: Any = np.float32

    def initial_genomes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random members, `[count, genes]`."""
        raise NotImplementedError

    @cached_property
    def prior_size(self) -> int:
        return int(self.prior_layout.size)

    def can_convert_from(self, other: "GenomeType") -> bool:
        return other is self

    def convert_from(self, other: "GenomeType", genome: np.ndarray) -> np.ndarray:
        return genome

    def mutate_temperatures(self, log_temperatures: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return log_temperatures


@dataclass(frozen=True, eq=False)
class Species(GenomeType):
    """A genome is the network's weights (the prior), then any log-temperatures.

    `states` holds the observation that each row of a table stands for.
    """

    name: str
    network: Network
    states: np.ndarray | None = None

    @cached_property
    def layout(self) -> Layout:
        if self.name == NETWORK:
            return self.network.layout
        rows = self.network.rows if isinstance(self.network, Table) else 1
        return self.network.layout.extended(
            [("log_temperature", "temperature", (rows, self.network.head.size))]
        )

    @cached_property
    def prior_layout(self) -> Layout:
        return self.network.layout

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return self.with_prior(self.network.initial(rng))

    def initial_genomes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.stack([self.initial(rng) for _ in range(count)])

    def with_prior(self, prior: np.ndarray) -> np.ndarray:
        temperatures = np.full(self.layout.size - self.prior_size, _INITIAL_LOG_TEMPERATURE, np.float32)
        return np.concatenate([prior, temperatures])

    def can_convert_from(self, other: GenomeType) -> bool:
        return other.network == self.network or self.states is not None

    def convert_from(self, other: GenomeType, genome: np.ndarray) -> np.ndarray:
        """A genome of this species whose greedy actions are those of `other`'s genome."""
        if other is self:
            return genome
        prior = genome[: other.prior_size]
        if other.network != self.network:
            assert self.states is not None
            prior = other.network.outputs_on(prior, self.states).ravel()
        return self.with_prior(prior)

    def mutate_temperatures(self, log_temperatures: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Add one Gaussian step to all of a member's temperatures and another to each, within bounds."""
        steps = rng.standard_normal(log_temperatures.shape) + rng.standard_normal((len(log_temperatures), 1))
        return np.clip(log_temperatures + _LOG_TEMPERATURE_STEP * steps, *LOG_TEMPERATURE_BOUNDS)

    def actor(self, genome: np.ndarray, scaling: Scaling) -> Actor:
        """The member as it plays for fitness. Its weights are a view of `genome`."""
        prior = genome[: self.prior_size]
        if self.name == NETWORK:
            return Actor(self.network, prior, scaling)
        # A Gaussian of variance T has the standard deviation sqrt(T).
        log_scale = self.layout.segments[-1].view(genome) * (1.0 if self.network.head.discrete else 0.5)
        if len(log_scale) == 1:
            return Actor(self.network, prior, scaling, Exploration(log_scale[0]))
        return Actor(self.network, prior, scaling, Exploration(np.zeros_like(log_scale[0]), log_scale))

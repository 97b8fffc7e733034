"""How a generation was scored, and what operators and breeders may know of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from populations.networks.layout import Layout
from populations.networks.protocol import Network

Critic = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _nothing() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True)
class Scores:
    """A row per member. NaN marks a faulty one.

    `returns` and `lengths` are `[members, episodes]`; without them, a member has one case of one step.
    `behaviour` is `[members, entries]`, and `behaviour_range` its (lowest, highest) entries if known.
    `info` has the members' tracked values by name. `frames` counts this generation's too.
    """

    fitness: np.ndarray
    generation: int = 1
    frames: int = 0
    returns: np.ndarray | None = None
    lengths: np.ndarray | None = None
    behaviour: np.ndarray | None = None
    behaviour_range: tuple[np.ndarray, np.ndarray] | None = None
    info: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Context:
    """Handed to a breeder, and to an operator that has a parameter called `context`. Read-only.

    `states` is `[N, inputs]`: recent observations, as the network sees them. `critic`, when the run
    has one, maps those states and actions `[N, size]` to values `[N]`. Plain vectors have none of these.
    `ages` counts the generations that each member has survived. The rest is as in `Scores`.
    """

    network: Network | None = None
    states: np.ndarray = field(default_factory=_nothing)
    critic: Critic | None = None
    layout: Layout = field(default_factory=Layout)
    generation: int = 0
    frames: int = 0
    genomes: np.ndarray = field(default_factory=_nothing)
    fitness: np.ndarray = field(default_factory=_nothing)
    returns: np.ndarray = field(default_factory=_nothing)
    lengths: np.ndarray = field(default_factory=_nothing)
    ages: np.ndarray = field(default_factory=_nothing)
    origins: tuple[str, ...] = ()
    behaviour: np.ndarray | None = None
    behaviour_range: tuple[np.ndarray, np.ndarray] | None = None
    info: Mapping[str, np.ndarray] = field(default_factory=dict)

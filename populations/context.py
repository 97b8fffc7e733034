"""What a variation operator may know beyond the genomes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from populations.networks.protocol import Network


@dataclass(frozen=True)
class Context:
    """Handed to an operator that has a parameter called `context`.

    `states` is `[N, inputs]`: recent observations, as the network sees them. `critic`, when the run
    has one, maps those states and actions `[N, size]` to values `[N]`.
    """

    network: Network
    states: np.ndarray
    critic: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

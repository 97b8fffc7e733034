"""What every kind of network offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from populations.networks.layout import Layout


@dataclass(frozen=True)
class ActionHead:
    """How outputs become an action: `size` values in [-1, 1], or one of `choices[i]` per factor.

    From the index `mask_at`, an observation has a 1 for each allowed choice, factor after factor. A factor
    with none allowed, as in a terminal state, counts as having all allowed. With a `grid`, the factors
    are the pixels of a map of that height and width.
    """

    size: int
    choices: tuple[int, ...] = ()
    mask_at: int | None = None
    grid: tuple[int, ...] = ()

    @cached_property
    def discrete(self) -> bool:
        return bool(self.choices)

    @cached_property
    def widest(self) -> int:
        return max(self.choices, default=1)

    @property
    def outputs(self) -> int:
        return self.size * self.widest

    @cached_property
    def padding(self) -> np.ndarray:
        """`[factors, widest]`, added to logits to rule out the choices that a factor lacks."""
        lacking = np.arange(self.widest) >= np.array(self.choices)[:, None]
        return np.where(lacking, -1e30, 0).astype(np.float32)


class Passes(Protocol):
    """Forward passes of several policies of one network, a row each. No row may affect another's bits."""

    def __call__(self, observations: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Outputs `[P, outputs]` and last features `[P, 1, features]`. Updates `memory` in place."""

    def keep(self, rows: list[int]) -> None:
        """Drop every policy but these."""


class Network(Protocol):
    """A hashable description of a policy's function. The weights live elsewhere."""

    @property
    def portable(self) -> bool:
        """Whether its weights keep their meaning on resized observations."""

    @property
    def head(self) -> ActionHead: ...

    @property
    def layout(self) -> Layout: ...

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Fresh weights, `[genes]`."""

    @property
    def memory(self) -> int:
        """The length of the state that it carries through an episode, from zeros."""

    def passes(self, weights: Sequence[np.ndarray], device: str = "cpu") -> Passes: ...

    def outputs_on(self, weights: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """One policy's outputs `[N, outputs]` on observations `[N, inputs]`, each an episode's first."""

    def describe(self) -> dict[str, Any]:
        """JSON from which `erl.policies` rebuilds this network, given the spaces."""


class ArrayNetwork(ABC):
    """A network without memory, in NumPy, which plays all its policies in one call per layer."""

    memory = 0

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def forward(self, parts: list[np.ndarray], observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Outputs `[P, 1, outputs]` and last features `[P, 1, features]` for observations `[P, 1, inputs]`.

        `parts` is `layout.views` of `[P, genes]`.
        """

    def passes(self, weights: Sequence[np.ndarray], device: str = "cpu") -> Passes:
        return _StackedPasses(self, self.layout.views(np.stack(weights)))

    def outputs_on(self, weights: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return self.forward(self.layout.views(weights[None]), observations[:, None])[0][:, 0]


@dataclass
class _StackedPasses:
    network: ArrayNetwork
    parts: list[np.ndarray]

    def __call__(self, observations: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs, features = self.network.forward(self.parts, observations[:, None])
        return outputs[:, 0], features

    def keep(self, rows: list[int]) -> None:
        self.parts = [part[rows] for part in self.parts]

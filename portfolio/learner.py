"""The interface through which the portfolio uses a learner, whether it runs in torch or in the kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from portfolio.options import Settings
from portfolio.replay.store import Trajectory

# Means over the batch of the last update. The keys are from COMMON_COLUMNS or the learner's own `columns`.
Measurements = dict[str, float]
COMMON_COLUMNS = ("critic_loss", "policy_q", "entropy")


@dataclass(frozen=True)
class LearnerSpec:
    """`name` is unique within a run. `algorithm_name` is a key of the table of algorithms, except for a
    user's learner, where `own` makes the agent.
    """

    name: str
    algorithm_name: str
    settings: Settings
    own: Any = None


class Learner(Protocol):
    """A learner shares no state with another. Its costs are estimated milliseconds, from a fixed formula."""

    name: str
    algorithm_name: str
    settings: Any
    columns: tuple[str, ...]
    # Whether it learns from its own episodes in `observe`, which costs `sample_cost` for each step.
    observes: bool
    sample_cost: float
    # An on-policy learner takes no updates from replay.
    on_policy: bool
    update_cost: float
    # `train` takes a multiple of this number of updates, so that delayed policy updates stay evenly spaced.
    cycle: int
    # Whether `train` releases the GIL and may run on a thread beside other learners.
    threaded: bool

    def actor(self, scaling: Scaling, rng: np.random.Generator | None = None) -> Actor:
        """A copy of the policy, with its exploration noise. With `rng`, noisy weights are sampled."""

    def genome(self) -> np.ndarray:
        """A copy of the greedy policy's weights, in the layout of the population's network."""

    def load(self, genome: np.ndarray) -> None:
        """Replace the policy's weights with those of `genome`."""

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The critic's values `[N]` for scaled states and actions."""

    def observe(
        self, episodes: Sequence[Trajectory], scaling: Scaling, rng: np.random.Generator
    ) -> Measurements | None:
        """Learn from episodes that this policy has just played under `scaling`. None means it diverged."""

    def assign(self, updates: int, scaling: Scaling, rng: np.random.Generator) -> None:
        """Prepare the next `train`. This is called for every learner before any of them trains."""

    def train(self) -> Measurements | None:
        """Take the assigned updates from replay. None means that it diverged."""

    def reset(self, rng: np.random.Generator) -> None:
        """Start again from new random weights."""

    def state(self) -> dict[str, Any]:
        """NumPy arrays and JSON values. The arrays may share memory with the learner.

        Both forms of an algorithm have the same layout, so each can restore what the other stored.
        """

    def restore(self, state: dict[str, Any]) -> None: ...

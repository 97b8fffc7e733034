"""The base class of a learner in plain torch, built in or the user's own."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from populations.networks.acting import Exploration
from portfolio.learners.networks import Observations, Trainable

# Returns standard normal noise in the shape of its argument.
Noise = Callable[[Tensor], Tensor]
# The mean of each entry is logged.
Report = Mapping[str, Tensor | float]


class Batch(NamedTuple):
    """Observations are flat and scaled. An n-step target is `returns + discounts * value(next_observations)`.

    A loss is the sum of its terms times `weights`, which are 1 / B each for uniform samples. `step` counts
    the updates since the learner's turn began.
    """

    observations: Observations  # [B, observation]
    actions: Tensor  # [B, action]
    returns: Tensor  # [B]
    discounts: Tensor  # [B]
    next_observations: Observations  # [B, observation]
    weights: Tensor  # [B]
    step: int = 0
    noise: Noise = torch.randn_like
    all_terminal: bool = False  # every discount is 0, as in a task of one step, so no next value is needed


class Episode(NamedTuple):
    """T steps. Observations are flat, and scaled as they were when it was played."""

    observations: Tensor  # [T + 1, observation]
    actions: Tensor  # [T, action]
    rewards: Tensor  # [T]
    terminated: bool
    notes: dict[str, Tensor]  # each [T, ...]: a reward_map, or a search's policy and value
    scaling: Tensor  # [2, observation]: the shift that was subtracted, and the factor that followed


class Agent(nn.Module):
    """Made from a `Kit`. It defines `update`, or `observe`, or both. A checkpoint holds its attributes.

    The first outputs of `actor` are the greedy policy's. A genome is also loaded into `target_actor`, if
    there is one. Modules whose name starts with "target" stay in eval mode.
    """

    actor: Trainable
    # The names of what it reports besides `critic_loss`, `policy_q` and `entropy`.
    columns: tuple[str, ...] = ()
    # For its estimated cost: passes per update through the actor and a critic. A backward pass counts as two.
    actor_passes: float = 4
    critic_passes: float = 4
    # Also for its cost: how many samples `observe` trains on for each step that it is given.
    reuse: float = 1
    # `batch.step` starts again at 0 only after a multiple of this number.
    cycle: int = 1

    def update(self, batch: Batch) -> Report | None:
        """One step on a batch from the shared replay. Priorities need each sample's `critic_loss`."""
        raise NotImplementedError

    def observe(self, episodes: list[Episode]) -> Report | None:
        """Learn from episodes that its own policy has just played. None means that it waits for more."""
        raise NotImplementedError

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        """The critic's values `[B]`, for evolutionary operators that use a critic."""
        raise NotImplementedError("it has no value(observations, actions), which this operator needs")

    def planner(self) -> Any:
        """A search from the kit, if that is to choose the actions in this learner's rollouts."""
        return None

    def rollout_actor(self, noise: Noise) -> Trainable:
        """The network that plays one rollout. A learner with noisy weights samples them here."""
        return self.actor

    def exploration(self) -> Exploration:
        """The noise for this learner's rollouts."""
        return Exploration(action_noise=0.1)

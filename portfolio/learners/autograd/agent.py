"""What an algorithm in plain torch is, and the steps that all of them take."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from populations.networks.acting import Exploration

# Gives standard normal draws in the shape of the tensor that it is handed.
Noise = Callable[[Tensor], Tensor]


class Batch(NamedTuple):
    """Observations are scaled. An n-step target is `returns + discounts * value(next_observations)`.

    A loss is the sum of its terms times `weights`, which are 1 / B each for uniform samples.
    """

    observations: Tensor  # [B, observation]
    actions: Tensor  # [B, action]
    returns: Tensor  # [B]
    discounts: Tensor  # [B]
    next_observations: Tensor  # [B, observation]
    weights: Tensor  # [B]


class Agent(nn.Module, ABC):
    """Made from its settings and `Networks`. A checkpoint holds its parameters and its optimisers.

    The first outputs of `actor` are the greedy policy's. A genome is also loaded into `target_actor`,
    if there is one.
    """

    actor: nn.Sequential
    # Forward passes per update through the actor and through a critic. A backward pass counts as two.
    actor_passes: float
    critic_passes: float = 0
    # `step` starts again at 0 only after a multiple of this number.
    cycle: int = 1

    @abstractmethod
    def update(self, batch: Batch, noise: Noise, step: int) -> dict[str, Tensor]:
        """One gradient step. Returns each sample's `critic_loss`, and any of `policy_q` and `entropy`."""

    @abstractmethod
    def value(self, observations: Tensor, actions: Tensor) -> Tensor:
        """The critic's opinion, `[B]`."""

    @abstractmethod
    def exploration(self) -> Exploration:
        """The noise for this learner's rollouts."""


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, max_norm: float) -> None:
    parameters = optimiser.param_groups[0]["params"]
    optimiser.zero_grad()
    loss.backward(inputs=parameters)
    if max_norm:
        nn.utils.clip_grad_norm_(parameters, max_norm)
    optimiser.step()


@torch.no_grad()
def pull(target: nn.Module, source: nn.Module, tau: float) -> None:
    for trailing, leading in zip(target.parameters(), source.parameters(), strict=True):
        trailing.lerp_(leading, tau)

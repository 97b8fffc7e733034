"""What A2C and PPO share: a policy's log-probabilities, and generalised advantage estimation."""

import math
from itertools import accumulate

import numpy as np
from torch import Tensor

from populations.networks.protocol import ActionHead
from portfolio.learners.choices import by_factor, log_softmax_of_allowed
from portfolio.learners.networks import Observations

# tanh rounds to 1 in float32, and from there its argument cannot be recovered.
_LARGEST_ACTION = 1 - 1e-6


def discounted_sums(values: np.ndarray, factor: float) -> np.ndarray:
    """`sums[t] = values[t] + factor * sums[t + 1]`."""
    backwards = accumulate(values[::-1].tolist(), lambda later, value: value + factor * later)
    return np.array([*backwards])[::-1]


def generalised_advantages(
    rewards: np.ndarray, values: np.ndarray, terminated: bool, gamma: float, gae_lambda: float
) -> np.ndarray:
    """For an episode of T steps and its T + 1 values (Schulman et al. 2016). A time limit bootstraps."""
    next_values = np.append(values[1:-1], 0 if terminated else values[-1])
    return discounted_sums(rewards + gamma * next_values - values[:-1], gamma * gae_lambda)


def categorical_policy(
    head: ActionHead, outputs: Tensor, observations: Observations, actions: Tensor
) -> tuple[Tensor, Tensor]:
    """The log-probabilities of discrete actions, and the entropies. Both are sums over the factors."""
    log_pi = log_softmax_of_allowed(head, by_factor(head, outputs), observations)
    entropy = -(log_pi.exp() * log_pi).sum((1, 2))
    return log_pi.gather(2, actions.long()[..., None]).sum((1, 2)), entropy


def gaussian_policy(means: Tensor, log_std: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """For actions that are the tanh of a Gaussian: their log-probabilities, and the Gaussian's entropy.

    The log-probabilities leave out the terms that do not depend on the policy's parameters.
    """
    unsquashed = actions.clamp(-_LARGEST_ACTION, _LARGEST_ACTION).atanh()
    draws = (unsquashed - means) / log_std.exp()
    entropy = (log_std + math.log(2 * math.pi * math.e) / 2).sum()
    return -(draws**2 / 2 + log_std).sum(1), entropy

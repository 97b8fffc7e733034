"""Categorical distributions over returns (Bellemare et al. 2017), which C51, Rainbow and D4PG share.

Departure: the support is not fixed. At each update, each of its ends moves outward by the mean distance by
which the batch's targets exceed it.
"""

import torch
from torch import Tensor, nn

from portfolio.learners.agent import Batch


def project(probabilities: Tensor, positions: Tensor) -> Tensor:
    """Share each probability between the two atoms around its position, which counts atoms from the first.

    Both arguments are `[B, atoms]`. A position beyond an end gives that end everything, so nothing is lost.
    """
    last = probabilities.shape[1] - 1
    # A diverged learner's NaN must not become an index. It shows in the probabilities.
    positions = positions.nan_to_num().clamp(0, last)
    lower = positions.floor().clamp(max=last - 1)
    upper_share, index = probabilities * (positions - lower), lower.long()
    projected = torch.zeros_like(probabilities).scatter_add_(1, index, probabilities - upper_share)
    return projected.scatter_add_(1, index + 1, upper_share)


def kl_divergence(target: Tensor, logits: Tensor) -> Tensor:
    """For each sample. It differs from the cross-entropy by a constant, so it has the same gradient."""
    return (target * ((target + 1e-20).log() - logits.log_softmax(1))).sum(1)


class Support(nn.Module):
    """Evenly spaced atoms between two `ends`."""

    def __init__(self, atoms: int, low: float, high: float) -> None:
        super().__init__()
        self.register_buffer("ends", torch.tensor([low, high], dtype=torch.float32))
        # Each atom's position between the ends, from 0 to 1.
        self.register_buffer("fractions", torch.linspace(0, 1, atoms), persistent=False)

    def atoms(self) -> Tensor:
        low, high = self.ends
        return low + (high - low) * self.fractions

    def mean(self, probabilities: Tensor) -> Tensor:
        return probabilities @ self.atoms()

    def target(self, next_probabilities: Tensor, batch: Batch) -> Tensor:
        """The distribution of `returns + discounts * next value`. The support first grows toward it."""
        values = batch.returns[:, None] + batch.discounts[:, None] * self.atoms()
        (low, high), weights = self.ends, next_probabilities * batch.weights[:, None]
        low -= (weights * (low - values).relu()).sum()
        high += (weights * (values - high).relu()).sum()
        return project(next_probabilities, (values - low) * ((len(self.fractions) - 1) / (high - low)))

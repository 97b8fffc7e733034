"""Diverse members: the repulsion of SVGD (Liu and Wang 2016), and a hypernetwork that draws members."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from portfolio.modules.network import ModuleNetwork

CODE_SIZE, BASES = 8, 16


def stein_loss(functions: Tensor) -> Tensor:
    """A loss whose descent is the repulsion of Stein variational gradient descent.

    `functions` is `[members, ...]`: each member's outputs on the same rows, since very different weights can
    compute the same function (Wang et al. 2019). The kernel's bandwidth follows the median heuristic.
    """
    points = functions.flatten(1)
    squares = ((points[:, None] - points.detach()) ** 2).sum(2)
    between_members = squares.detach()[~torch.eye(len(points), dtype=torch.bool, device=points.device)]
    bandwidth = between_members.median() / math.log(len(points) + 1) + 1e-6
    return (-squares / bandwidth).exp().mean(1).sum()


class Hypernetwork(nn.Module):
    """Maps a normal code to a member's weights. At first they vary as freshly initialised networks do."""

    def __init__(self, network: ModuleNetwork, rng: np.random.Generator) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.tensor(network.initial(rng)) / 2**0.5)
        self.bases = nn.Parameter(torch.tensor(np.stack([network.initial(rng) for _ in range(BASES)])))
        self.mixer = nn.Linear(CODE_SIZE, BASES)

    def forward(self, count: int) -> Tensor:
        """Genomes `[count, genes]` from new codes."""
        codes = torch.randn(count, CODE_SIZE, device=self.centre.device)
        return self.centre + self.mixer(codes).tanh() @ self.bases * (2 / BASES) ** 0.5

"""A residual network of your own.

erl --env Pendulum-v1 --frames 20k --network examples/my_network.py:Residual,width=64
"""

from gymnasium.spaces import flatdim
from torch import nn


class Residual(nn.Module):
    def __init__(self, observation_space, outputs, *, width=64):
        super().__init__()
        self.first = nn.Linear(flatdim(observation_space), width)
        self.block = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.last = nn.Linear(width, outputs)

    def forward(self, observations):
        features = self.first(observations.flatten(1))
        return self.last(features + self.block(features))

"""Noisy networks: learned, factorised Gaussian noise on the weights (Fortunato et al. 2018)."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from portfolio.faults import LearnerFault
from portfolio.learners.agent import Noise


class NoisyLinear(nn.Linear):
    """Takes over a linear layer's weights as its means. It uses the means alone unless `noise` is set."""

    def __init__(self, linear: nn.Linear, noise_scale: float) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias = linear.weight, linear.bias
        std = noise_scale / linear.in_features**0.5
        self.weight_std = nn.Parameter(torch.full_like(self.weight, std))
        self.bias_std = None if self.bias is None else nn.Parameter(torch.full_like(self.bias, std))
        # A factor for each output, and one for each input.
        self.noise: list[Tensor] = []

    def sampled(self) -> tuple[Tensor, Tensor | None]:
        if not self.noise:
            return self.weight, self.bias
        of_outputs, of_inputs = self.noise
        weight = self.weight.addcmul(self.weight_std, of_outputs.outer(of_inputs))
        return weight, None if self.bias is None else self.bias.addcmul(self.bias_std, of_outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs, *self.sampled())


def make_noisy(network: nn.Module, noise_scale: float) -> None:
    """Replace the network's trainable linear layers. As in the paper, convolutions stay as they are."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear and layer.weight.requires_grad:
                setattr(parent, name, NoisyLinear(layer, noise_scale))
    if not _noisy_layers(network):
        raise LearnerFault(
            "Noisy weights need a network with an nn.Linear layer, and this one has none. Set "
            "noisy=false and an epsilon above 0."
        )


def _noisy_layers(network: nn.Module) -> list[NoisyLinear]:
    return [layer for layer in network.modules() if isinstance(layer, NoisyLinear)]


@contextmanager
def sampled_weights(network: nn.Module, noise: Noise) -> Iterator[None]:
    """Within the block, all passes through the network share one sample of its weights."""
    layers = _noisy_layers(network)
    sizes = [size for layer in layers for size in layer.weight.shape]
    draws = noise(layers[0].weight.new_empty(sum(sizes)))
    factors = iter(draws.abs().sqrt().copysign(draws).split(sizes))
    for layer in layers:
        layer.noise += next(factors), next(factors)
    try:
        yield
    finally:
        for layer in layers:
            layer.noise.clear()


@torch.no_grad()
def sampled_copy(network: nn.Module, noise: Noise) -> nn.Module:
    """A copy of the network whose mean weights are one sample of this one's weights."""
    copy = deepcopy(network)
    with sampled_weights(copy, noise):
        for layer in _noisy_layers(copy):
            weight, bias = layer.sampled()
            layer.weight.copy_(weight)
            if bias is not None:
                layer.bias.copy_(bias)
    return copy

"""The networks of a GAN in training: the discriminator, and a batch of generators that run in one pass."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from erl.data.coding import Coder
from erl.data.gan.generator import CODES, draw_latents
from populations.networks.mlp import Mlp
from portfolio.modules.built_in import Convolutions

_REFERENCE_ROWS, _EPSILON = 64, 1e-6
_FREQUENCIES, _HIGHEST_FREQUENCY = 32, 30


class FourierFeatures(nn.Module):
    """A row and random sines of it, since plain layers are slow to learn fine detail (Tancik et al. 2020)."""

    frequencies: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        directions = nn.functional.normalize(torch.randn(size, _FREQUENCIES), dim=0)
        magnitudes = _HIGHEST_FREQUENCY ** torch.linspace(0, 1, _FREQUENCIES)
        self.register_buffer("frequencies", directions * magnitudes)
        self.features = size + 2 * _FREQUENCIES

    def forward(self, rows: Tensor) -> Tensor:
        phases, amplitudes = rows @ self.frequencies, self.frequencies.norm(dim=0) ** -0.5
        return torch.cat([rows, phases.sin() * amplitudes, phases.cos() * amplitudes], dim=1)


class Discriminator(nn.Module):
    def __init__(self, coder: Coder, hidden: tuple[int, ...]) -> None:
        super().__init__()
        layers: list[Any]
        if coder.shape:
            layers = [nn.Unflatten(1, coder.shape), Convolutions(coder.shape, 16)]
        else:
            layers = [FourierFeatures(coder.size)]
        for inputs, outputs in pairwise((layers[-1].features, *hidden)):
            layers += [nn.Linear(inputs, outputs), nn.LeakyReLU(0.2, inplace=True)]
        self.features = nn.Sequential(*layers)
        self.verdict = nn.Linear(hidden[-1], 1)  # the output layer; checkpoints hold it under this name

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """For `[members, batch, size]`: the logits of being real, and the last hidden layer's features."""
        features = self.features(samples.flatten(0, 1)).unflatten(0, samples.shape[:2])
        return self.verdict(features)[..., 0], features


class BatchedGenerators:
    """Runs the generators whose genomes are the rows of a matrix, with virtual batch normalisation.

    Without normalisation, a gradient that moves all samples would bend every weight in one direction, and the
    layers would lose rank. The statistics come from a fixed reference batch (Salimans et al. 2016), since
    those of each new batch would move the samples by more than the width of a tight cluster.
    """

    def __init__(self, network: Mlp, coder: Coder, device: torch.device) -> None:
        self.network, self._coder = network, coder
        _, self._reference = draw_latents(network, np.zeros(CODES), _REFERENCE_ROWS, np.random.default_rng(0))
        self._reference_tensor = torch.tensor(self._reference, device=device)

    def __call__(self, genomes: Tensor, latents: Tensor) -> Tensor:
        """Encoded samples `[members, batch, size]`. All members get the same Gumbel noise."""
        segments = self.network.layout.segments
        pieces = genomes.split([each.stop - each.start for each in segments], dim=1)
        parameters = [piece.unflatten(1, each.shape) for piece, each in zip(pieces, segments, strict=True)]
        values = torch.cat(
            [each.expand(len(genomes), -1, -1) for each in (self._reference_tensor, latents)], dim=1
        )
        for layer, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
            values = torch.baddbmm(bias, _normalised(values.relu()) if layer else values, weight)
        values = values[:, _REFERENCE_ROWS:]
        return values.sigmoid() if self._coder.shape else self._with_choices(values)

    def _with_choices(self, values: Tensor) -> Tensor:
        """Draws each one-hot part by the straight-through Gumbel-softmax (Jang et al. 2017)."""
        for part in self._coder.one_hot_slices:
            soft = (values[..., part] - torch.empty_like(values[0, :, part]).exponential_().log()).softmax(2)
            hard = (soft == soft.amax(2, keepdim=True)) + soft - soft.detach()
            values = values.slice_scatter(hard, 2, part.start, part.stop)
        for index in self._coder.gated_numbers:
            gated = values[..., index : index + 1] * values[..., index + 1 : index + 2].detach()
            values = values.slice_scatter(gated, 2, index, index + 1)
        return values

    def folded(self, genome: np.ndarray) -> np.ndarray:
        """The genome of a plain network with the same outputs, with the normalisation in its weights."""
        genome = genome.copy()
        parameters = self.network.layout.views(genome)
        values = self._reference @ parameters[0] + parameters[1]
        for weight, bias in zip(parameters[2::2], parameters[3::2], strict=True):
            units = np.maximum(values, 0)
            weight /= np.sqrt(units.var(axis=0).mean() + _EPSILON)
            bias -= units.mean(axis=0) @ weight
            values = units @ weight + bias
        return genome


def _normalised(units: Tensor) -> Tensor:
    """The first rows of each member's batch are the reference."""
    centred = units - units[:, :_REFERENCE_ROWS].mean(1, keepdim=True)
    return centred * (centred[:, :_REFERENCE_ROWS].square().mean((1, 2), keepdim=True) + _EPSILON).rsqrt()

"""A genome that loses weights, or their sizes, while it learns to imitate a teacher."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from erl.data.supervised.fitting import cosine_factor
from populations.networks.layout import Layout, Segment

# Of the root mean square of a layer's weights, so that layers of any scale learn alike.
_RATE = 0.03


def matrices(layout: Layout) -> list[Segment]:
    """What is compressed. Biases and gains are few, and are left as they are."""
    weights = [each for each in layout.segments if each.role == "weight"]
    return [each for each in weights if each.shape[0] > 1] or weights


class Student:
    """With `binary`, each neuron's weights share one size (Rastegari et al. 2016)."""

    def __init__(self, layout: Layout, genome: np.ndarray, binary: bool) -> None:
        self._layout, self._binary, self._matrices = layout, binary, matrices(layout)
        self._units = torch.full((layout.size,), 0.1)
        for each in self._matrices:
            self._units[each.start : each.stop] = float((each.view(genome) ** 2).mean() ** 0.5) or 1.0
        self._latent = (torch.tensor(genome) / self._units).requires_grad_()
        self._kept = torch.ones(layout.size)

    def genome(self) -> Tensor:
        values = self._latent * self._units * self._kept
        if not self._binary:
            return values
        parts = []
        for each in self._layout.segments:
            part = values[each.start : each.stop]
            if each in self._matrices:
                part, kept = part.view(each.shape), self._kept[each.start : each.stop].view(each.shape)
                sizes = part.abs().sum(0) / kept.sum(0).clamp(min=1)
                # The gradient passes straight through the sign.
                part = (part.detach().sign() * sizes + (part - part.detach())).flatten()
            parts.append(part)
        return torch.cat(parts)

    def prune(self, share: float) -> None:
        """The smallest go, each measured against the larger ones of its layer (Lee et al. 2021)."""
        values = (self._latent * self._kept).numpy(force=True).astype(float)
        places, scores = [], []
        for each in self._matrices:
            order = each.start + np.argsort(-np.abs(values[each.start : each.stop]), kind="stable")
            places.append(order)
            scores.append(values[order] ** 2 / (np.cumsum(values[order] ** 2) + 1e-30))
        ranked = np.concatenate(places)[np.argsort(np.concatenate(scores), kind="stable")]
        self._kept[torch.tensor(ranked[: math.ceil(share * len(ranked) - 1e-9)])] = 0

    def learn(self, loss: Callable[[Tensor], Tensor], steps: int) -> None:
        optimiser = torch.optim.Adam([self._latent], _RATE, fused=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = _RATE * cosine_factor(step, steps)
            optimiser.zero_grad()
            loss(self.genome()).backward()
            optimiser.step()

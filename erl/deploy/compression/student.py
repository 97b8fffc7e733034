"""A network that is pruned or binarised while it learns to imitate a teacher."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from erl.data.supervised.training import cosine_factor
from populations.networks.layout import Layout, Segment

# As a share of the root mean square of a layer's weights, so that layers of any scale learn alike.
_LEARNING_RATE = 0.03


def weight_matrices(layout: Layout) -> list[Segment]:
    """The segments that are compressed. Biases and gains are few, and are left as they are."""
    weights = [each for each in layout.segments if each.role == "weight"]
    return [each for each in weights if each.shape[0] > 1] or weights


class Student:
    """With `binary`, each neuron's weights share one magnitude (Rastegari et al. 2016)."""

    def __init__(self, layout: Layout, genome: np.ndarray, binary: bool) -> None:
        self._layout, self._binary, self._matrices = layout, binary, weight_matrices(layout)
        self._scales = torch.full((layout.size,), 0.1)
        for each in self._matrices:
            self._scales[each.start : each.stop] = float((each.view(genome) ** 2).mean() ** 0.5) or 1.0
        self._parameters = (torch.tensor(genome) / self._scales).requires_grad_()
        self._mask = torch.ones(layout.size)

    def genome(self) -> Tensor:
        values = self._parameters * self._scales * self._mask
        if not self._binary:
            return values
        parts = []
        for each in self._layout.segments:
            part = values[each.start : each.stop]
            if each in self._matrices:
                part, mask = part.view(each.shape), self._mask[each.start : each.stop].view(each.shape)
                magnitudes = part.abs().sum(0) / mask.sum(0).clamp(min=1)
                # The gradient passes straight through the sign.
                part = (part.detach().sign() * magnitudes + (part - part.detach())).flatten()
            parts.append(part)
        return torch.cat(parts)

    def prune(self, share: float) -> None:
        """Removes that share of the weights, by their layer-adaptive magnitude (LAMP; Lee et al. 2021)."""
        values = (self._parameters * self._mask).numpy(force=True).astype(float)
        indices, scores = [], []
        for each in self._matrices:
            order = each.start + np.argsort(-np.abs(values[each.start : each.stop]), kind="stable")
            indices.append(order)
            scores.append(values[order] ** 2 / (np.cumsum(values[order] ** 2) + 1e-30))
        ranked = np.concatenate(indices)[np.argsort(np.concatenate(scores), kind="stable")]
        self._mask[torch.tensor(ranked[: math.ceil(share * len(ranked) - 1e-9)])] = 0

    def learn(self, loss: Callable[[Tensor], Tensor], steps: int) -> None:
        optimiser = torch.optim.Adam([self._parameters], _LEARNING_RATE, fused=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * cosine_factor(step, steps)
            optimiser.zero_grad()
            loss(self.genome()).backward()
            optimiser.step()

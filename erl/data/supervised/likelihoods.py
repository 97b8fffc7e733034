"""What members' outputs `[members, rows, outputs]` mean: alone, as a loss, and together."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from erl.data.columns import Column, typed
from erl.data.dates import spelt


class Classes:
    """The outputs are logits. The ensemble is the mean of the members' probabilities."""

    score_name = "accuracy"

    def __init__(self, target: Column) -> None:
        self.name, self.choices, self.outputs = target["name"], target["choices"], len(target["choices"])

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """For one member's training, `[rows]`."""
        return nn.functional.cross_entropy(outputs, targets, reduction="none", label_smoothing=smoothing)

    def log_likelihoods(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """`[members, rows]`."""
        return outputs.log_softmax(2)[:, torch.arange(len(targets)), targets]

    def sharpened(self, outputs: Tensor, sharpness: Tensor) -> Tensor:
        """Surer where `sharpness` is above 1. It has a value for each member, or one for all."""
        return outputs * sharpness.reshape(-1, 1, 1)

    def summary(self, outputs: Tensor) -> Tensor:
        """What particles are to differ in."""
        return outputs.softmax(-1)

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The ensemble's, `[rows]`. Their mean is the test return."""
        return (outputs.softmax(2).mean(0).argmax(1) == targets).double()

    def pooled(self, outputs: Tensor) -> Tensor:
        """The outputs `[rows, outputs]` with which one member would say what the ensemble does."""
        return outputs.log_softmax(2).logsumexp(0) - math.log(outputs.shape[0])

    def divergence(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return (wanted.exp() * (wanted - outputs.log_softmax(1))).sum(1)

    def predictions(self, outputs: Tensor) -> dict[str, Tensor]:
        each = outputs.softmax(2)
        mean = each.mean(0)
        entropy, own_entropy = (-(p * p.clamp(min=1e-30).log()).sum(-1) for p in (mean, each))
        disagreement = (entropy - own_entropy.mean(0)).clamp(min=0)
        return {"prediction": mean.argmax(1), "uncertainty": entropy, "disagreement": disagreement, "p": mean}

    def columns(self, predictions: dict[str, np.ndarray]) -> dict[str, Any]:
        chances = {f"p_{name}": each for name, each in zip(self.choices, predictions["p"].T, strict=True)}
        spreads = {name: predictions[name] for name in ("uncertainty", "disagreement")}
        return {"prediction": typed(self.choices)[predictions["prediction"]]} | spreads | chances


class Amounts:
    """The outputs are a standardised mean and its deviation. The ensemble is the mixture of those normals."""

    score_name, outputs = "R²", 2

    def __init__(self, target: Column) -> None:
        self.name, self._shift, self._scale = target["name"], target["shift"], target["scale"]
        self._dates = target.get("dates")

    def _normals(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return outputs[..., 0], nn.functional.softplus(outputs[..., 1]) + 1e-3

    def _surprise(self, outputs: Tensor, targets: Tensor) -> Tensor:
        mean, deviation = self._normals(outputs)
        return ((targets - mean) / deviation) ** 2 / 2 + deviation.log()

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """Weighted by the deviation, or hard rows would be written off as noise (Seitzer et al. 2022)."""
        return self._surprise(outputs, targets) * self._normals(outputs)[1].detach()

    def log_likelihoods(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Of densities in the target's own unit."""
        return -self._surprise(outputs, targets) - math.log(self._scale * math.sqrt(2 * math.pi))

    def sharpened(self, outputs: Tensor, sharpness: Tensor) -> Tensor:
        return outputs - sharpness.log().reshape(-1, 1, 1) * outputs.new_tensor([0, 1])

    def summary(self, outputs: Tensor) -> Tensor:
        return outputs[..., :1]

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = (outputs[..., 0].mean(0) - targets).double() ** 2
        return 1 - errors / (float(targets.double().var(correction=0)) or 1.0)

    def _moments(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        means, deviations = self._normals(outputs)
        between = ((means - means.mean(0)) ** 2).mean(0)
        return means.mean(0), (between + (deviations**2).mean(0)).sqrt(), between.sqrt()

    def pooled(self, outputs: Tensor) -> Tensor:
        return torch.stack(self._moments(outputs)[:2], dim=1)

    def divergence(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return ((torch.stack(self._normals(outputs), dim=1) - wanted) ** 2).sum(1)

    def predictions(self, outputs: Tensor) -> dict[str, Tensor]:
        # As tensors, since an export would hold a Python number as float32.
        shift, scale = (torch.tensor([each], dtype=torch.float64) for each in (self._shift, self._scale))
        mean, whole, between = (each.double() * scale for each in self._moments(outputs))
        return {"prediction": mean + shift, "uncertainty": whole, "disagreement": between}

    def columns(self, predictions: dict[str, np.ndarray]) -> dict[str, Any]:
        if not self._dates:
            return predictions
        moments = (predictions["prediction"] / self._dates["step"]).round() * self._dates["step"]
        return predictions | {"prediction": spelt(moments, self._dates)}


Belief = Classes | Amounts


def belief_in(target: Column) -> Belief:
    return Classes(target) if "choices" in target else Amounts(target)


def log_loss(log_likelihoods: Tensor) -> float:
    """Of the ensemble, from its members' `[members, rows]`."""
    return math.log(len(log_likelihoods)) - float(log_likelihoods.double().logsumexp(0).mean())

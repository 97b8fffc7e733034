"""What a network's outputs mean: a distribution over the target, for classification or for regression.

The members' outputs are `[members, rows, outputs]`, and those of one member `[rows, outputs]`.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from erl.data.columns import Description, typed_labels
from erl.data.export import double
from erl.tables.dates import format_dates


class Likelihood(ABC):
    """`name` is the target's, and `outputs` the number that a network gives for each row."""

    name: str
    outputs: int
    score_name: str

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """One member's training loss, `[rows]`."""

    @abstractmethod
    def log_likelihoods(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """`[members, rows]`."""

    @abstractmethod
    def sharpened(self, outputs: Tensor, sharpness: Tensor) -> Tensor:
        """More confident where `sharpness`, an inverse temperature for each member or for all, is above 1."""

    @abstractmethod
    def repelled_values(self, outputs: Tensor) -> Tensor:
        """The function of the outputs in which members that repel each other are to differ."""

    @abstractmethod
    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The ensemble's score on each row. Their mean is the accuracy or R²."""

    @abstractmethod
    def distillation_targets(self, outputs: Tensor) -> Tensor:
        """The ensemble's distribution for each row, as `distillation_loss` takes it."""

    @abstractmethod
    def distillation_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """How far one member's distribution is from the ensemble's, `[rows]`."""

    @abstractmethod
    def predictions(self, outputs: Tensor) -> dict[str, Tensor]:
        """The ensemble's `prediction`, `uncertainty` and `disagreement`, as an export gives them."""

    @abstractmethod
    def columns(self, predictions: dict[str, np.ndarray]) -> dict[str, Any]:
        """The predictions as the columns of a table, in the target's own type and spelling."""


class Categorical(Likelihood):
    """The outputs are logits. The ensemble is the mean of the members' probabilities."""

    score_name = "accuracy"

    def __init__(self, target: Description) -> None:
        self.name, self._choices, self.outputs = target["name"], target["choices"], len(target["choices"])

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        return nn.functional.cross_entropy(outputs, targets, reduction="none", label_smoothing=smoothing)

    def log_likelihoods(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return outputs.log_softmax(2)[:, torch.arange(len(targets)), targets]

    def sharpened(self, outputs: Tensor, sharpness: Tensor) -> Tensor:
        return outputs * sharpness.reshape(-1, 1, 1)

    def repelled_values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs.softmax(2).mean(0).argmax(1) == targets).double()

    def distillation_targets(self, outputs: Tensor) -> Tensor:
        return outputs.log_softmax(2).logsumexp(0) - math.log(outputs.shape[0])

    def distillation_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (targets.exp() * (targets - outputs.log_softmax(1))).sum(1)

    def predictions(self, outputs: Tensor) -> dict[str, Tensor]:
        members = outputs.softmax(2)
        mean = members.mean(0)
        entropy, member_entropies = (-(p * p.clamp(min=1e-30).log()).sum(-1) for p in (mean, members))
        disagreement = (entropy - member_entropies.mean(0)).clamp(min=0)
        return {"prediction": mean.argmax(1), "uncertainty": entropy, "disagreement": disagreement, "p": mean}

    def columns(self, predictions: dict[str, np.ndarray]) -> dict[str, Any]:
        columns = {"prediction": typed_labels(self._choices)[predictions["prediction"]]}
        columns |= {name: predictions[name] for name in ("uncertainty", "disagreement")}
        return columns | {
            f"p_{name}": each for name, each in zip(self._choices, predictions["p"].T, strict=True)
        }


class Gaussian(Likelihood):
    """The outputs are the standardised target's mean and standard deviation.

    The ensemble is their mixture.
    """

    score_name, outputs = "R²", 2

    def __init__(self, target: Description) -> None:
        self.name, self._shift, self._scale = target["name"], target["shift"], target["scale"]
        self._dates = target.get("dates")

    def _mean_and_std(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return outputs[..., 0], nn.functional.softplus(outputs[..., 1]) + 1e-3

    def _negative_log_density(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Up to a constant."""
        mean, std = self._mean_and_std(outputs)
        return ((targets - mean) / std) ** 2 / 2 + std.log()

    def _mixture_moments(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mixture's mean and standard deviation, and the standard deviation of the members' means."""
        means, stds = self._mean_and_std(outputs)
        between = ((means - means.mean(0)) ** 2).mean(0)
        return means.mean(0), (between + (stds**2).mean(0)).sqrt(), between.sqrt()

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
        """Weighted by the deviation, or hard rows would pass for noise (β-NLL; Seitzer et al. 2022)."""
        return self._negative_log_density(outputs, targets) * self._mean_and_std(outputs)[1].detach()

    def log_likelihoods(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Of densities in the target's own unit."""
        return -self._negative_log_density(outputs, targets) - math.log(self._scale * math.sqrt(2 * math.pi))

    def sharpened(self, outputs: Tensor, sharpness: Tensor) -> Tensor:
        return outputs - sharpness.log().reshape(-1, 1, 1) * outputs.new_tensor([0, 1])

    def repelled_values(self, outputs: Tensor) -> Tensor:
        return outputs[..., :1]

    def scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = (outputs[..., 0].mean(0) - targets).double() ** 2
        return 1 - errors / (float(targets.double().var(correction=0)) or 1.0)

    def distillation_targets(self, outputs: Tensor) -> Tensor:
        return torch.stack(self._mixture_moments(outputs)[:2], dim=1)

    def distillation_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((torch.stack(self._mean_and_std(outputs), dim=1) - targets) ** 2).sum(1)

    def predictions(self, outputs: Tensor) -> dict[str, Tensor]:
        mean, std, between = (each.double() * double(self._scale) for each in self._mixture_moments(outputs))
        return {"prediction": mean + double(self._shift), "uncertainty": std, "disagreement": between}

    def columns(self, predictions: dict[str, np.ndarray]) -> dict[str, Any]:
        if not self._dates:
            return predictions
        seconds = (predictions["prediction"] / self._dates["step"]).round() * self._dates["step"]
        return predictions | {"prediction": format_dates(seconds, self._dates)}


def likelihood_for(target: Description) -> Likelihood:
    return Categorical(target) if "choices" in target else Gaussian(target)


def log_loss(log_likelihoods: Tensor) -> float:
    """The ensemble's, from its members' log-likelihoods `[members, rows]`."""
    return math.log(len(log_likelihoods)) - float(log_likelihoods.double().logsumexp(0).mean())

"""A generation's gradient steps for a supervised population, each member with an optimiser of its own."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from erl.data.dataset import Part
from erl.data.options import SupervisedOptions
from erl.data.supervised.likelihoods import Belief
from erl.data.supervised.particles import stein_loss
from portfolio.modules.network import ModuleNetwork

# Each with its usual rate.
OPTIMISERS: dict[str, tuple[Callable[..., torch.optim.Optimizer], float]] = {
    "adam": (partial(torch.optim.Adam, fused=True), 3e-3),
    "rmsprop": (partial(torch.optim.RMSprop, eps=1e-6, foreach=True), 1e-3),
    "momentum": (partial(torch.optim.SGD, momentum=0.9, fused=True), 0.1),
    "nesterov": (partial(torch.optim.SGD, momentum=0.9, nesterov=True, fused=True), 0.1),
}
_WARM_UP_SHARE = 0.05


class Method(NamedTuple):
    optimiser: str
    learning_rate: float


def drawn_method(options: SupervisedOptions, rng: np.random.Generator) -> Method:
    name = options.optimisers[rng.integers(len(options.optimisers))]
    return Method(name, float(f"{OPTIMISERS[name][1] * options.rate * 2 ** rng.uniform(-1, 1):.3g}"))


def cosine_factor(step: int, steps: int) -> float:
    """On a rate: it rises briefly from 0, and then falls back along a cosine."""
    progress = (step + 0.5) / steps
    return min(progress / _WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)


class Batch(NamedTuple):
    """With mixup (Zhang et al. 2018), each row is `share` of one sample and the rest of another."""

    rows: Tensor
    targets: Tensor
    others: Tensor
    share: float


class Descent:
    """One optimiser over one generation's `steps`, so that no schedule depends on the frame limit."""

    def __init__(
        self, tensors: Iterable[Tensor], method: Method, options: SupervisedOptions, steps: int
    ) -> None:
        self._tensors = [each for each in tensors if each.requires_grad]
        self._optimiser = OPTIMISERS[method.optimiser][0](
            self._tensors, method.learning_rate, weight_decay=options.weight_decay
        )
        self._rate, self._options, self._steps, self._taken = method.learning_rate, options, steps, 0
        self._means = [each.detach().clone() for each in self._tensors] if options.average else []

    @torch.no_grad()
    def step(self) -> None:
        """Along the gradients that have been left in its tensors."""
        self._taken += 1
        factor = cosine_factor(self._taken - 1, self._steps) if self._options.schedule == "cosine" else 1
        self._optimiser.param_groups[0]["lr"] = self._rate * factor
        nn.utils.clip_grad_norm_(self._tensors, 1.0, foreach=True)
        self._optimiser.step()
        self._optimiser.zero_grad()
        if self._means and (late := self._taken - self._steps // 2) > 0:
            torch._foreach_lerp_(self._means, self._tensors, 1 / late)
            if self._taken == self._steps:
                torch._foreach_copy_(self._tensors, self._means)


@dataclass
class Fitting:
    options: SupervisedOptions
    network: ModuleNetwork
    belief: Belief
    batch_size: int
    device: str
    training: Part

    def __post_init__(self) -> None:
        self._rows, self._targets = (torch.tensor(each, device=self.device) for each in self.training)

    def steps_for(self, samples: int) -> int:
        """Batch normalisation cannot take a batch of one."""
        return min(-(-samples // self.batch_size), samples // min(2, self.batch_size))

    def batches(self, samples: int, rng: np.random.Generator) -> Iterator[Batch]:
        count, mixup = len(self._rows), float(self.options.mixup)
        passes = [rng.permutation(count) for _ in range(-(-samples // count))]
        steps = self.steps_for(samples)
        for places in np.array_split(np.concatenate(passes)[:samples], steps) if steps else ():
            chosen = torch.as_tensor(places, device=self.device)
            rows, targets, share = (
                self._rows[chosen],
                self._targets[chosen],
                rng.beta(mixup, mixup) if mixup else 1.0,
            )
            yield Batch(rows.roll(1, 0).lerp(rows, share) if mixup else rows, targets, targets.roll(1), share)

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        loss = partial(self.belief.loss, outputs, smoothing=float(self.options.smoothing))
        losses = loss(batch.targets)
        return (losses if batch.share == 1 else loss(batch.others).lerp(losses, batch.share)).mean()

    def joint_loss(self, members: list[Callable[[Tensor], Tensor]], batch: Batch) -> Tensor:
        """For particles. They are kept apart on rows that lie off the data, where nothing else holds them."""
        probes = batch.rows + torch.randn_like(batch.rows) * 2 * self._rows[:1000].std()
        outputs = [member(torch.cat([batch.rows, probes])).split(len(probes)) for member in members]
        fit = sum(self.loss(own, batch) for own, _ in outputs)
        strength = self.options.repulsion * len(members) / len(self._rows)
        return fit + strength * stein_loss(self.belief.summary(torch.stack([off for _, off in outputs])))

    def trained(
        self, genomes: np.ndarray, methods: list[Method], samples: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The members after each has seen that many samples."""
        members: list[Any] = [self.network.holding(genome).to(self.device).train() for genome in genomes]
        descents = [
            Descent(member.parameters(), method, self.options, self.steps_for(samples))
            for member, method in zip(members, methods, strict=True)
        ]
        if self.options.ensemble == "svgd":
            for batch in self.batches(samples, rng):
                self.joint_loss(members, batch).backward()
                for descent in descents:
                    descent.step()
        else:
            for member, descent in zip(members, descents, strict=True):
                for batch in self.batches(samples, rng):
                    self.loss(member(batch.rows), batch).backward()
                    descent.step()
        return np.stack([self.network.genes.read(member.module) for member in members])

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
from erl.data.supervised.likelihoods import Likelihood
from erl.data.supervised.particles import Hypernetwork, stein_loss
from portfolio.modules.network import ModuleNetwork
from portfolio.modules.splitting import split_pass

# Each with its default learning rate.
OPTIMISERS: dict[str, tuple[Callable[..., torch.optim.Optimizer], float]] = {
    "adam": (partial(torch.optim.Adam, fused=True), 3e-3),
    "rmsprop": (partial(torch.optim.RMSprop, eps=1e-6, foreach=True), 1e-3),
    "momentum": (partial(torch.optim.SGD, momentum=0.9, fused=True), 0.1),
    "nesterov": (partial(torch.optim.SGD, momentum=0.9, nesterov=True, fused=True), 0.1),
}
_WARM_UP_SHARE = 0.05


class OptimiserChoice(NamedTuple):
    optimiser: str
    learning_rate: float


def draw_optimiser(options: SupervisedOptions, rng: np.random.Generator) -> OptimiserChoice:
    """One of the optimisers, at between half and twice its default rate."""
    name = options.optimisers[rng.integers(len(options.optimisers))]
    rate = OPTIMISERS[name][1] * options.rate * 2 ** rng.uniform(-1, 1)
    return OptimiserChoice(name, float(f"{rate:.3g}"))


def cosine_factor(step: int, steps: int) -> float:
    """The factor on a learning rate: a short linear warm-up, and then a cosine decay."""
    progress = (step + 0.5) / steps
    return min(progress / _WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)


class Batch(NamedTuple):
    """With mixup (Zhang et al. 2018), each row is `share` of one sample and the rest of another."""

    rows: Tensor
    targets: Tensor
    other_targets: Tensor
    share: float


class ScheduledOptimiser:
    """An optimiser whose schedule spans one generation, so that it does not depend on the frame limit.

    With the option `average`, the last step leaves the mean of the weights over the second half of the steps.
    """

    def __init__(
        self, tensors: Iterable[Tensor], choice: OptimiserChoice, options: SupervisedOptions, steps: int
    ) -> None:
        self._tensors = [each for each in tensors if each.requires_grad]
        self._optimiser = OPTIMISERS[choice.optimiser][0](
            self._tensors, choice.learning_rate, weight_decay=options.weight_decay
        )
        self._rate, self._options, self._steps, self._taken = choice.learning_rate, options, steps, 0
        self._averages = [each.detach().clone() for each in self._tensors] if options.average else []

    @torch.no_grad()
    def step(self) -> None:
        """Takes a step along the gradients of the last backward pass, and clears them."""
        self._taken += 1
        factor = cosine_factor(self._taken - 1, self._steps) if self._options.schedule == "cosine" else 1
        self._optimiser.param_groups[0]["lr"] = self._rate * factor
        nn.utils.clip_grad_norm_(self._tensors, 1.0, foreach=True)
        self._optimiser.step()
        self._optimiser.zero_grad()
        if self._averages and (averaged := self._taken - self._steps // 2) > 0:
            torch._foreach_lerp_(self._averages, self._tensors, 1 / averaged)
            if self._taken == self._steps:
                torch._foreach_copy_(self._tensors, self._averages)


@dataclass
class Trainer:
    """Trains members on the `training` part."""

    options: SupervisedOptions
    network: ModuleNetwork
    likelihood: Likelihood
    batch_size: int
    device: str
    training: Part

    def __post_init__(self) -> None:
        self._rows, self._targets = (torch.tensor(each, device=self.device) for each in self.training)

    def steps_for(self, samples: int) -> int:
        """The number of batches. None has a single row, which batch normalisation cannot take."""
        return min(-(-samples // self.batch_size), samples // min(2, self.batch_size))

    def batches(self, samples: int, rng: np.random.Generator) -> Iterator[Batch]:
        count, mixup = len(self._rows), float(self.options.mixup)
        epochs = [rng.permutation(count) for _ in range(-(-samples // count))]
        steps = self.steps_for(samples)
        for indices in np.array_split(np.concatenate(epochs)[:samples], steps) if steps else ():
            chosen = torch.as_tensor(indices, device=self.device)
            rows, targets = self._rows[chosen], self._targets[chosen]
            share = rng.beta(mixup, mixup) if mixup else 1.0
            yield Batch(rows.roll(1, 0).lerp(rows, share) if mixup else rows, targets, targets.roll(1), share)

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        loss = partial(self.likelihood.loss, outputs, smoothing=float(self.options.smoothing))
        losses = loss(batch.targets)
        return (losses if batch.share == 1 else loss(batch.other_targets).lerp(losses, batch.share)).mean()

    def joint_loss(self, members: list[Callable[[Tensor], Tensor]], batch: Batch) -> Tensor:
        """For members that repel each other.

        They do so on noisy rows, where the data does not constrain them.
        """
        noisy = batch.rows + torch.randn_like(batch.rows) * 2 * self._rows[:1000].std()
        outputs = [member(torch.cat([batch.rows, noisy])).split(len(noisy)) for member in members]
        fit = sum(self.loss(on_data, batch) for on_data, _ in outputs)
        strength = self.options.repulsion * len(members) / len(self._rows)
        off_data = torch.stack([on_noisy for _, on_noisy in outputs])
        return fit + strength * stein_loss(self.likelihood.repelled_values(off_data))

    def train(
        self, genomes: np.ndarray, choices: list[OptimiserChoice], samples: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The genomes after each member has trained on that many samples."""
        members: list[Any] = [self.network.module_with(genome).to(self.device).train() for genome in genomes]
        optimisers = [
            ScheduledOptimiser(member.parameters(), choice, self.options, self.steps_for(samples))
            for member, choice in zip(members, choices, strict=True)
        ]
        if self.options.ensemble == "svgd":
            for batch in self.batches(samples, rng):
                self.joint_loss([partial(split_pass, each) for each in members], batch).backward()
                for optimiser in optimisers:
                    optimiser.step()
        else:
            for member, optimiser in zip(members, optimisers, strict=True):
                for batch in self.batches(samples, rng):
                    self.loss(split_pass(member, batch.rows), batch).backward()
                    optimiser.step()
        return np.stack([self.network.genes.read(member.module) for member in members])

    def train_hypernetwork(
        self,
        hypernetwork: Hypernetwork,
        genomes: np.ndarray,
        choices: list[OptimiserChoice],
        samples: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Returns a newly drawn genome for each of the `choices`, which are all the same."""
        template, size = self.network.module_with(genomes[0]).to(self.device).train(), len(choices)
        optimiser = ScheduledOptimiser(
            hypernetwork.parameters(), choices[0], self.options, self.steps_for(samples)
        )
        for batch in self.batches(samples, rng):
            members = [self.network.as_function(template, genome) for genome in hypernetwork(size)]
            (self.joint_loss(members, batch) / size).backward()
            optimiser.step()
        return np.asarray(hypernetwork(size).numpy(force=True))

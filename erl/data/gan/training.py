"""The steps of the evolutionary GAN (Wang et al. 2019), with the crossover of IE-GAN (Li et al. 2021).

Generators are the rows of a matrix, so that all the children of a round are made and scored in one pass.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from erl.data.gan.generator import CODES, draw_latents
from erl.data.gan.networks import BatchedGenerators, Discriminator
from erl.data.options import GanOptions

_ADAM_BETAS = (0.5, 0.999)
# The generators' learning rate, as a share of the discriminator's. At the same rate they would oscillate.
_GENERATOR_RATE_SHARE = 0.4
# Instance noise decays to this share of its first size. With none, the discriminator gets too sharp to
# follow.
_LEAST_NOISE_SHARE = 0.04
_LARGEST_PRIOR_LOGIT = 3.0
# The moving average of a generator's weights covers about this share of its steps.
_AVERAGED_SHARE = 0.05

# A generator's loss, from the discriminator's logits for its samples and for real ones.
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "minimax": lambda fake, real: -softplus(fake).mean(),
    "non_saturating": lambda fake, real: softplus(-fake).mean(),
    "least_squares": lambda fake, real: ((fake.sigmoid() - 1) ** 2).mean(),
    "relativistic": lambda fake, real: (
        (softplus(real.mean() - fake) + softplus(real - fake.mean())).mean() / 2
    ),
}


class Generators(NamedTuple):
    """Each `[members, genes]`.

    A child inherits Adam's moments, and the moving average that is saved as the model.
    """

    weights: Tensor
    first_moments: Tensor
    second_moments: Tensor
    averages: Tensor

    def take(self, indices: np.ndarray) -> "Generators":
        rows = torch.as_tensor(indices, device=self.weights.device)
        return Generators(*(each[rows] for each in self))


class DiscriminatorOutput(NamedTuple):
    logits: Tensor
    features: Tensor


class GanTrainer(nn.Module):
    """The discriminator, and the generators that survived the last round.

    `prior` has the logits of the generator's codes, `blur` the size of the instance noise, and `rate` the
    discriminator's learning rate. Checkpoints hold these attributes by name.
    """

    def __init__(
        self, options: GanOptions, generate: BatchedGenerators, genomes: Tensor, discriminator: Discriminator
    ) -> None:
        super().__init__()
        self._options, self.generate, self.discriminator = options, generate, discriminator
        self.optimiser = torch.optim.Adam(
            discriminator.parameters(), options.learning_rate, _ADAM_BETAS, fused=True
        )
        self.parents = [genomes, torch.zeros_like(genomes), torch.zeros_like(genomes), genomes]
        self.prior = np.zeros(CODES)
        self.steps, self.blur, self.rate = 0, 0.0, options.learning_rate

    @property
    def generators(self) -> Generators:
        return Generators(*self.parents)

    def anneal(self, frames: int) -> None:
        """Noise on real and fake samples gives a generator gradients from distant modes.

        It decays with the rate.
        """
        progress = frames / self._options.settling
        self.blur = self._options.blur * max(0.5**progress, _LEAST_NOISE_SHARE)
        self.rate = self._options.learning_rate / (1 + (progress / 6) ** 2)
        self.optimiser.param_groups[0]["lr"] = self.rate

    def draw_latents(self, count: int, rng: np.random.Generator) -> Tensor:
        _, latents = draw_latents(self.generate.network, self.prior, count, rng)
        return self.generators.weights.new_tensor(latents)

    def _discriminate(self, samples: Tensor) -> DiscriminatorOutput:
        """All members get the same instance noise."""
        return DiscriminatorOutput(*self.discriminator(samples + self.blur * torch.randn_like(samples[0])))

    def train_discriminator(self, real: Tensor, rng: np.random.Generator) -> Tensor:
        """One step against the parents, each of which makes a share of the fake batch. Returns the loss."""
        weights = self.generators.weights
        share = -(-len(real) // len(weights))
        codes, latents = draw_latents(self.generate.network, self.prior, share * len(weights), rng)
        with torch.no_grad():
            own_latents = real.new_tensor(latents).unflatten(0, (len(weights), share))
            fake = self.generate(weights, own_latents).flatten(0, 1)[: len(real)]
        batches = torch.stack([real, fake])
        real_logits, fake_logits = self.discriminator(batches + self.blur * torch.randn_like(batches))[0]
        loss: Tensor = softplus(-real_logits).mean() + softplus(fake_logits).mean()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self._update_prior(codes[: len(real)], fake_logits.sigmoid().numpy(force=True))
        return loss.detach()

    def _update_prior(self, codes: np.ndarray, chances_of_real: np.ndarray) -> None:
        """Makes a code likelier if its samples pass for real more often than the others.

        No gradient moves samples from one cluster to another. But the discriminator's output says how much
        rarer fake samples are than real ones in a cluster, so it can correct the clusters' shares.
        """
        advantages = np.nan_to_num(chances_of_real - chances_of_real.mean())
        gradient = np.bincount(codes, advantages, CODES) * CODES / len(codes)
        prior = self.prior + self._options.reweighing * self.rate * gradient
        self.prior = prior.clip(-_LARGEST_PRIOR_LOGIT, _LARGEST_PRIOR_LOGIT)

    def make_children(
        self, real: Tensor, rng: np.random.Generator, with_crossover: bool
    ) -> tuple[Generators, np.ndarray]:
        """The children, and their quality and diversity `[2, children]`. A child by crossover comes last."""
        children, on_real = self.mutate(real, rng)
        if len(children.weights) == 1:  # a plain GAN, with nothing to select
            return children, np.full((2, 1), np.nan)
        latents, devices = self.draw_latents(len(real), rng), [real.device] if real.is_cuda else []
        # torch's random state is put back twice, so that the last child is scored with the same noise.
        with torch.random.fork_rng(devices):
            scores = self._quality_and_diversity(children.weights, latents, on_real)
        if not with_crossover:
            return children, scores
        with torch.random.fork_rng(devices):
            best_two = children.take(np.argsort(-self.fitness(scores), kind="stable")[:2])
            child = self._cross(best_two, self.draw_latents(len(real), rng))
        scores = np.hstack([scores, self._quality_and_diversity(child.weights, latents, on_real)])
        return Generators(*map(torch.cat, zip(children, child, strict=True))), scores

    def mutate(self, real: Tensor, rng: np.random.Generator) -> tuple[Generators, DiscriminatorOutput]:
        """For each parent and each loss, a child that is one step of Adam away. Also the output on `real`."""
        parents = self.generators
        with torch.no_grad():
            on_real = self._discriminate(real[None])
        weights = parents.weights.detach().requires_grad_()
        samples = self.generate(weights, self.draw_latents(len(real), rng))
        logits = self._discriminate(samples).logits
        # A logit depends on its own sample alone, so one backward pass through the discriminator serves all
        # losses.
        (logit_by_sample,) = torch.autograd.grad(logits.sum(), samples)
        logits, gradients = logits.detach().requires_grad_(), []
        for name in self._options.losses:
            loss = torch.stack([LOSSES[name](each, on_real.logits[0]) for each in logits]).sum()
            (loss_by_logit,) = torch.autograd.grad(loss, logits)
            loss_by_sample = loss_by_logit[..., None] * logit_by_sample
            gradients += torch.autograd.grad(samples, weights, loss_by_sample, retain_graph=True)
        return self._adam_step(parents, torch.stack(gradients, dim=1)), on_real

    def _adam_step(self, parents: Generators, gradients: Tensor) -> Generators:
        """`gradients` is `[parents, losses, genes]`."""
        self.steps += 1
        # The losses' gradients differ in size, and a longer step must not pass for a better direction.
        gradients = gradients / (gradients.norm(dim=2, keepdim=True) + 1e-20)
        first = parents.first_moments[:, None].lerp(gradients, 1 - _ADAM_BETAS[0])
        second = parents.second_moments[:, None].lerp(gradients**2, max(1 - _ADAM_BETAS[1], 1 / self.steps))
        rate = _GENERATOR_RATE_SHARE * self.rate
        weights = parents.weights[:, None].addcdiv(first, second.sqrt() + 1e-10, value=-rate)
        averages = parents.averages[:, None].expand_as(weights)
        return Generators(*(each.flatten(0, 1) for each in (weights, first, second, averages)))

    @torch.no_grad()
    def _quality_and_diversity(
        self, weights: Tensor, latents: Tensor, on_real: DiscriminatorOutput
    ) -> np.ndarray:
        """Quality is the mean chance of passing for real. Diversity is minus a gradient's log norm.

        That gradient is the discriminator's, which is large against a collapsed generator. The gradient of
        its last layer stands in for the whole, since it needs no backward pass.
        """
        logits, features = self._discriminate(self.generate(weights, latents))
        chances = logits.sigmoid()
        gradient = chances[:, None] @ features - (-on_real.logits).sigmoid()[:, None] @ on_real.features
        diversity = -(gradient[:, 0] / len(latents)).norm(dim=1).log()
        return torch.stack([chances.mean(1), diversity]).numpy(force=True)

    def _cross(self, pair: Generators, latents: Tensor) -> Generators:
        """Distillation: the first parent, moved toward whichever parent's sample looks more real."""
        weights = pair.weights.detach().requires_grad_()
        samples = self.generate(weights, latents)
        with torch.no_grad():
            logits = self._discriminate(samples).logits
            targets = torch.where((logits[0] >= logits[1])[:, None], samples[0], samples[1])
        gradient = torch.autograd.grad(((samples[0] - targets) ** 2).sum(), weights)[0][:1]
        step = (pair.weights[0] - pair.weights[1]).norm() / 2 / (gradient.norm() + 1e-20)
        return Generators(pair.weights[:1] - step * gradient, *(each[:1] for each in pair[1:]))

    def fitness(self, scores: np.ndarray) -> np.ndarray:
        quality, diversity = scores
        return np.asarray(quality + self._options.diversity * diversity, float)

    def set_parents(self, survivors: Generators) -> None:
        averages = survivors.averages.lerp(survivors.weights, min(1.0, 1 / (_AVERAGED_SHARE * self.steps)))
        self.parents = list(survivors._replace(averages=averages))

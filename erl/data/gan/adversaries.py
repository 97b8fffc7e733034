"""The evolutionary GAN (Wang et al. 2019), with the crossover of IE-GAN (Li et al. 2021).

Generators are rows of a matrix, so that all the children of a round are made and judged in one pass.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from erl.data.coding import Coder
from erl.data.gan.generator import CODES, drawn_latents
from erl.data.options import GanOptions
from populations.networks.mlp import Mlp
from portfolio.learners.agent import gradient_step
from portfolio.modules.built_in import Convolutions

CROSSOVER = "crossover"
_TINY, _REFERENCES = 1e-6, 64
# As a share of the first. With none, the discriminator ends up too sharp to follow.
_LEAST_BLUR = 0.04
_BETAS, _MOST_TILT = (0.5, 0.999), 3.0
# Generators step this much slower than the discriminator, or they would outrun it and circle.
_PACE, _WAVES, _SHORTEST_WAVE = 0.4, 32, 30
# A member's running mean covers about this share of its steps.
_AVERAGED_SHARE = 0.05

# Each of the discriminator's logits for a child's samples, and for real ones.
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "minimax": lambda fake, real: -softplus(fake).mean(),
    "non_saturating": lambda fake, real: softplus(-fake).mean(),
    "least_squares": lambda fake, real: ((fake.sigmoid() - 1) ** 2).mean(),
    "relativistic": lambda fake, real: (
        (softplus(real.mean() - fake) + softplus(real - fake.mean())).mean() / 2
    ),
}


class Generators(NamedTuple):
    """Each `[members, genes]`. A child inherits Adam's moments, and the running mean that is saved."""

    weights: Tensor
    momenta: Tensor
    squares: Tensor
    averages: Tensor

    def rows(self, indices: np.ndarray) -> "Generators":
        places = torch.as_tensor(indices, device=self.weights.device)
        return Generators(*(each[places] for each in self))


def _standardised(units: Tensor) -> Tensor:
    """Or a push on all samples would bend every weight one way, and cost the layers rank.

    The first rows are a fixed reference (Salimans et al. 2016). A batch's own mean would shake the samples
    by more than a tight cluster's width.
    """
    centred = units - units[:, :_REFERENCES].mean(1, keepdim=True)
    return centred * (centred[:, :_REFERENCES].square().mean((1, 2), keepdim=True) + _TINY).rsqrt()


def _references(network: Mlp) -> np.ndarray:
    return drawn_latents(network, np.zeros(CODES), _REFERENCES, np.random.default_rng(0))[1]


def folded(network: Mlp, genome: np.ndarray) -> np.ndarray:
    """A plain network that does what the genome does, with the standardising in its weights."""
    parts = network.layout.views(genome := genome.copy())
    values = _references(network) @ parts[0] + parts[1]
    for weight, bias in zip(parts[2::2], parts[3::2], strict=True):
        units = np.maximum(values, 0)
        weight /= np.sqrt(units.var(axis=0).mean() + _TINY)
        bias -= units.mean(axis=0) @ weight
        values = units @ weight + bias
    return genome


class Waves(nn.Module):
    """A row and random sines of it, since plain layers are slow to learn detail (Tancik et al. 2020)."""

    frequencies: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        directions = nn.functional.normalize(torch.randn(size, _WAVES), dim=0)
        self.register_buffer("frequencies", directions * _SHORTEST_WAVE ** torch.linspace(0, 1, _WAVES))
        self.features = size + 2 * _WAVES

    def forward(self, rows: Tensor) -> Tensor:
        phases, heights = rows @ self.frequencies, self.frequencies.norm(dim=0) ** -0.5
        return torch.cat([rows, phases.sin() * heights, phases.cos() * heights], dim=1)


class Discriminator(nn.Module):
    def __init__(self, coder: Coder, hidden: tuple[int, ...]) -> None:
        super().__init__()
        layers: list[Any] = (
            [nn.Unflatten(1, coder.shape), Convolutions(coder.shape, 16)]
            if coder.shape
            else [Waves(coder.size)]
        )
        for pair in pairwise((layers[-1].features, *hidden)):
            layers += [nn.Linear(*pair), nn.LeakyReLU(0.2, inplace=True)]
        self.features, self.verdict = nn.Sequential(*layers), nn.Linear(hidden[-1], 1)

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """For `[members, batch, size]`: the logits of being real, and the features behind them."""
        features = self.features(samples.flatten(0, 1)).unflatten(0, samples.shape[:2])
        return self.verdict(features)[..., 0], features


class Adversaries(nn.Module):
    """The discriminator, and the generators that survived. Its noise comes from the `rng` of each call."""

    def __init__(
        self, options: GanOptions, coder: Coder, network: Mlp, founders: Tensor, discriminator: Discriminator
    ) -> None:
        super().__init__()
        self._options, self._coder, self._network = options, coder, network
        self.discriminator = discriminator
        self.optimiser = torch.optim.Adam(
            discriminator.parameters(), options.learning_rate, _BETAS, fused=True
        )
        self.parents = [founders, torch.zeros_like(founders), torch.zeros_like(founders), founders]
        self.prior, self._references = np.zeros(CODES), founders.new_tensor(_references(network))
        self.steps, self.blur, self.rate = 0, 0.0, options.learning_rate

    def settle(self, frames: int) -> None:
        """Blur on both sides lets a generator feel distant modes. It fades, and so does the rate."""
        progress = frames / self._options.settling
        self.blur = self._options.blur * max(0.5**progress, _LEAST_BLUR)
        self.rate = self._options.learning_rate / (1 + (progress / 6) ** 2)
        self.optimiser.param_groups[0]["lr"] = self.rate

    def _latents(self, count: int, rng: np.random.Generator) -> Tensor:
        return self.parents[0].new_tensor(drawn_latents(self._network, self.prior, count, rng)[1])

    def _generated(self, weights: Tensor, latents: Tensor) -> Tensor:
        """`[members, batch, size]`. Members that get the same noise differ only by their weights."""
        segments = self._network.layout.segments
        pieces = weights.split([each.stop - each.start for each in segments], dim=1)
        parts = [piece.unflatten(1, each.shape) for piece, each in zip(pieces, segments, strict=True)]
        values = torch.cat([each.expand(len(weights), -1, -1) for each in (self._references, latents)], dim=1)
        for layer, (weight, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
            values = torch.baddbmm(bias, _standardised(values.relu()) if layer else values, weight)
        values = values[:, _REFERENCES:]
        if self._coder.shape:
            return values.sigmoid()
        for part in self._coder.categories:
            soft = (values[..., part] - torch.empty_like(values[0, :, part]).exponential_().log()).softmax(2)
            hard = (soft == soft.amax(2, keepdim=True)) + soft - soft.detach()
            values = values.slice_scatter(hard, 2, part.start, part.stop)
        for place in self._coder.gated:
            gated = values[..., place : place + 1] * values[..., place + 1 : place + 2].detach()
            values = values.slice_scatter(gated, 2, place, place + 1)
        return values

    def _judged(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        return self.discriminator(samples + self.blur * torch.randn_like(samples[0]))

    def discriminate(self, real: Tensor, rng: np.random.Generator) -> Tensor:
        """One step against the parents, which share the batch of fakes. Gives the loss."""
        weights = self.parents[0]
        codes, latents = drawn_latents(
            self._network, self.prior, -(-len(real) // len(weights)) * len(weights), rng
        )
        with torch.no_grad():
            own = real.new_tensor(latents).unflatten(0, (len(weights), -1))
            fake = self._generated(weights, own).flatten(0, 1)[: len(real)]
        batches = torch.stack([real, fake])
        real_logits, fake_logits = self.discriminator(batches + self.blur * torch.randn_like(batches))[0]
        loss = softplus(-real_logits).mean() + softplus(fake_logits).mean()
        gradient_step(self.optimiser, loss, 0)
        self._reweigh(codes[: len(real)], fake_logits.sigmoid().numpy(force=True))
        return loss.detach()

    def _reweigh(self, codes: np.ndarray, verdicts: np.ndarray) -> None:
        """No gradient moves samples from one cluster to the next. But a verdict says how much rarer fakes are
        than real samples at its place, so each code's chance follows the verdicts that it gets."""
        gains = np.bincount(codes, np.nan_to_num(verdicts - verdicts.mean()), CODES) * CODES / len(codes)
        self.prior = (self.prior + self._options.reweighing * self.rate * gains).clip(-_MOST_TILT, _MOST_TILT)

    def mutants(self, real: Tensor, rng: np.random.Generator) -> tuple[Generators, tuple[Tensor, Tensor]]:
        """For each parent, a child per loss, one step of Adam away. Also how the real samples are judged."""
        losses, parents = self._options.losses, Generators(*self.parents)
        with torch.no_grad():
            real_logits, real_features = self._judged(real[None])
        weights, gradients = parents.weights.detach().requires_grad_(), []
        samples = self._generated(weights, self._latents(len(real), rng))
        logits = self._judged(samples)[0]
        # A logit depends on its own sample alone, so one pass back serves all losses.
        (slopes,), logits = torch.autograd.grad(logits.sum(), samples), logits.detach().requires_grad_()
        for name in losses:
            (urges,) = torch.autograd.grad(sum(LOSSES[name](each, real_logits[0]) for each in logits), logits)
            gradients += torch.autograd.grad(samples, weights, urges[..., None] * slopes, retain_graph=True)

        self.steps += 1
        gradient = torch.stack(gradients, dim=1)
        # Each loss's gradient has a size of its own, which must not pass for a better direction.
        gradient /= gradient.norm(dim=2, keepdim=True) + 1e-20
        momenta = parents.momenta[:, None].lerp(gradient, 1 - _BETAS[0])
        squares = parents.squares[:, None].lerp(gradient**2, max(1 - _BETAS[1], 1 / self.steps))
        stepped = parents.weights[:, None].addcdiv(momenta, squares.sqrt() + 1e-10, value=-_PACE * self.rate)
        averages = parents.averages[:, None].expand_as(stepped)
        children = Generators(*(each.flatten(0, 1) for each in (stepped, momenta, squares, averages)))
        return children, (real_logits, real_features)

    def fitness(self, weights: Tensor, latents: Tensor, real: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Quality and diversity, `[members]` each.

        A collapsed generator is easily pushed away, so the discriminator's gradient is large against it.
        That of its last layer stands for the whole, since it takes no pass back.
        """
        with torch.no_grad():
            logits, features = self._judged(self._generated(weights, latents))
            chances, (real_logits, real_features) = logits.sigmoid(), real
            gradient = chances[:, None] @ features - (-real_logits).sigmoid()[:, None] @ real_features
            return chances.mean(1), -(gradient[:, 0] / len(latents)).norm(dim=1).log()

    def distilled(self, pair: Generators, latents: Tensor) -> Generators:
        """The first of two, moved toward whichever of their samples the discriminator likes better."""
        weights = pair.weights.detach().requires_grad_()
        samples = self._generated(weights, latents)
        with torch.no_grad():
            logits = self._judged(samples)[0]
            wanted = torch.where((logits[0] >= logits[1])[:, None], samples[0], samples[1])
        gradient = torch.autograd.grad(((samples[0] - wanted) ** 2).sum(), weights)[0][:1]
        step = (pair.weights[0] - pair.weights[1]).norm() / 2 / (gradient.norm() + 1e-20)
        return Generators(pair.weights[:1] - step * gradient, *(each[:1] for each in pair[1:]))

    def brood(
        self, real: Tensor, rng: np.random.Generator, crosses: bool
    ) -> tuple[Generators, np.ndarray, list[int]]:
        """The children; their quality and diversity, `[2, children]`; and any two that were crossed."""
        children, verdicts = self.mutants(real, rng)
        if len(children.weights) == 1:
            return children, np.full((2, 1), np.nan), []
        latents, pair = self._latents(len(real), rng), []
        # The blur too must be the same for a child that is judged later.
        with torch.random.fork_rng([real.device] if real.is_cuda else []):
            scores = torch.stack(self.fitness(children.weights, latents, verdicts)).numpy(force=True)
        if crosses:
            with torch.random.fork_rng([real.device] if real.is_cuda else []):
                best = np.argsort(-self.summed(scores), kind="stable")[:2]
                child, pair = (
                    self.distilled(children.rows(best), self._latents(len(real), rng)),
                    best.tolist(),
                )
            children = Generators(*map(torch.cat, zip(children, child, strict=True)))
            scores = np.hstack(
                [scores, torch.stack(self.fitness(child.weights, latents, verdicts)).numpy(force=True)]
            )
        return children, scores, pair

    def summed(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(scores[0] + self._options.diversity * scores[1], float)

    def keep(self, survivors: Generators) -> None:
        averages = survivors.averages.lerp(survivors.weights, min(1.0, 1 / (_AVERAGED_SHARE * self.steps)))
        self.parents = [*survivors[:3], averages]

"""Batch renormalisation (Ioffe 2017): batch normalisation's gradient, on the running statistics' outputs.

So a network is the same function when it is fitted as when it gives a target, and a bootstrapped value has no
mismatch between the two to build up. Departures: the corrections are not clipped, there is no learned scale,
and the gradient flows through the statistics of groups of samples, as the kernel's panels need.
"""

import torch
from torch import Tensor, nn

from portfolio.modules.splitting import on_whole_batch
from portfolio.residual import block_starts

_EPSILON, _MOMENTUM, _GROUP = 1e-5, 0.05, 64


class NormalisedLinear(nn.Module):
    """A linear layer whose sums are standardised before the bias is added."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        # These are parameters and not buffers, so that a target network averages them along with the weights.
        self.mean = nn.Parameter(torch.zeros(linear.out_features), requires_grad=False)
        self.variance = nn.Parameter(torch.ones(linear.out_features), requires_grad=False)

    def forward(self, inputs: Tensor) -> Tensor:
        sums = inputs @ self.weight.T
        return (on_whole_batch(self._scores, sums) if self.training else self._scores(sums)) + self.bias

    def _scores(self, sums: Tensor) -> Tensor:
        centred = sums - self.mean
        scores = centred / (self.variance + _EPSILON).sqrt()
        if self.training:
            scores = torch.cat([_through_own_statistics(group) for group in scores.split(_GROUP)])
            self.mean += _MOMENTUM * centred.detach().mean(0)
            self.variance.lerp_(centred.detach().square().mean(0), _MOMENTUM)
        return scores


def _through_own_statistics(scores: Tensor) -> Tensor:
    """The same values, with the gradient of batch normalisation."""
    mean, std = scores.mean(0), (scores.var(0, correction=0) + _EPSILON).sqrt()
    return (scores - mean) / std * std.detach() + mean.detach()


class NormalisedLayers(nn.Module):
    """The linear layers of a plain network, normalised but for the last, and joined in residual blocks."""

    def __init__(self, plain: nn.Sequential) -> None:
        super().__init__()
        *hidden, last = linears = [each for each in plain if isinstance(each, nn.Linear)]
        self._blocks = block_starts([linears[0].in_features, *(each.out_features for each in linears)])
        # They keep their names in the plain network, which a checkpoint uses.
        for index, layer in enumerate([*map(NormalisedLinear, hidden), last]):
            self.add_module(str(2 * index), layer)

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden, last = self.children()
        inputs_of = [inputs]
        for index, layer in enumerate(hidden):
            units = layer(inputs_of[index])
            if index - 1 in self._blocks:
                units = units + inputs_of[index - 1]
            inputs_of.append(units if index + 1 in self._blocks else units.relu())
        return last(inputs_of[-1])

"""Factored discrete actions, as `[B, factors, choices]`."""

import torch
from torch import Tensor, nn

from populations.networks.protocol import ActionHead


def by_factor(head: ActionHead, outputs: Tensor) -> Tensor:
    """An entry per factor and choice, from the first outputs of a network."""
    return outputs[..., : head.outputs].unflatten(-1, (head.size, head.widest))


def allowed_choices(head: ActionHead, observations: Tensor) -> Tensor:
    """True for a choice that its factor has and that the mask allows. An empty mask allows all."""
    count = sum(head.choices)
    if head.mask_at is None:
        mask = observations.new_ones(len(observations), count, dtype=torch.bool)
    else:
        mask = observations[:, head.mask_at : head.mask_at + count] > 0
    factors = [factor | ~factor.any(1, keepdim=True) for factor in mask.split(head.choices, dim=1)]
    return torch.stack([nn.functional.pad(each, (0, head.widest - each.shape[1])) for each in factors], dim=1)


def value_of(values: Tensor, actions: Tensor) -> Tensor:
    """An action's value is the mean of the values of its factors' choices."""
    chosen = actions.long().expand(values.shape[:-1]).unsqueeze(-1)
    return values.gather(-1, chosen).squeeze(-1).mean(-1)

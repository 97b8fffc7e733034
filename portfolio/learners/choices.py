"""Factored discrete actions and their masks. Tensors here are `[B, factors, choices]`."""

from functools import cache

import torch
from torch import Tensor, nn

from populations.networks.protocol import ActionHead
from portfolio.learners.networks import Observations, Windows, rows_of


def by_factor(head: ActionHead, outputs: Tensor) -> Tensor:
    """An entry per factor and choice, from the first outputs of a network."""
    return outputs[..., : head.outputs].unflatten(-1, (head.size, head.widest))


@cache
def _present_choices(head: ActionHead, device: torch.device) -> Tensor:
    return torch.tensor(head.padding == 0, device=device)


def allowed_choices(head: ActionHead, observations: Observations) -> Tensor:
    """True for a choice that its factor has and that the mask allows. An empty mask allows all."""
    if head.mask_at is None:
        device = (observations.sequence if isinstance(observations, Windows) else observations).device
        return _present_choices(head, device).expand(len(observations), -1, -1)
    mask = rows_of(observations)[:, head.mask_at : head.mask_at + sum(head.choices)] > 0
    factors = [factor | ~factor.any(1, keepdim=True) for factor in mask.split(head.choices, dim=1)]
    return torch.stack([nn.functional.pad(each, (0, head.widest - each.shape[1])) for each in factors], dim=1)


def log_softmax_of_allowed(head: ActionHead, logits: Tensor, observations: Observations) -> Tensor:
    """A forbidden choice gets a probability of 0, and a finite logarithm so that 0 times it is 0."""
    if head.mask_at is not None or min(head.choices) < head.widest:
        logits = logits.masked_fill(~allowed_choices(head, observations), -1e9)
    # With the choices first, since a softmax along a short last axis is slow.
    return logits.permute(2, 0, 1).log_softmax(0).permute(1, 2, 0)


def value_of(values: Tensor, actions: Tensor) -> Tensor:
    """An action's value is the mean of the values of its factors' choices."""
    chosen = actions.long().expand(values.shape[:-1]).unsqueeze(-1)
    return values.gather(-1, chosen).squeeze(-1).mean(-1)

"""A network's forward pass, with its rows split among the processes of data-parallel training.

Every process has the whole batch, passes its own rows through the network, and gets the outputs of all rows.
So whatever is computed outside the networks is computed alike in every process, as one process would. In the
backward pass each process follows its own rows, and the gradients of the weights and inputs are summed.
"""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.func import functional_call


class Peers(Protocol):
    """The `count` processes, of which this one has the number `rank`. `generators` are torch's own."""

    rank: int
    count: int
    generators: list[torch.Generator]

    def add_up(self, values: Tensor) -> None:
        """Replace the contiguous `values` with their sum over all processes."""


_PEERS: ContextVar[Peers | None] = ContextVar("peers", default=None)


@contextmanager
def split_among(peers: Peers) -> Iterator[None]:
    token = _PEERS.set(peers)
    try:
        yield
    finally:
        _PEERS.reset(token)


def split_pass(module: nn.Module, *inputs: Tensor, weights: Mapping[str, Tensor] | None = None) -> Any:
    """`module(*inputs)`, with `weights` in place of its own. The first axis must hold independent rows."""
    peers, size = _PEERS.get(), len(inputs[0])
    if peers is None or inputs[0].ndim < 2 or size < peers.count:
        return functional_call(module, weights, inputs) if weights else module(*inputs)
    start, stop = (size * rank // peers.count for rank in (peers.rank, peers.rank + 1))
    own = tuple(_SumOfGradients.apply(each, peers)[start:stop] for each in inputs)
    weights = _with_summed_gradients(weights or dict(module.named_parameters()), peers)
    with _own_random_draws(peers):
        outputs = functional_call(module, weights, own) if weights else module(*own)

    def joined(rows: Tensor) -> Tensor:
        padding = (0, 0) * (rows.ndim - 1) + (start, size - stop)
        return _Sum.apply(nn.functional.pad(rows.float(), padding), peers)

    return tuple(map(joined, outputs)) if isinstance(outputs, tuple) else joined(outputs)


def _with_summed_gradients(weights: Mapping[str, Tensor], peers: Peers) -> dict[str, Tensor]:
    """The trainable weights pass through one flat tensor, so that one message carries all their gradients."""
    trained = {name: each for name, each in weights.items() if each.requires_grad and torch.is_grad_enabled()}
    if not trained:
        return dict(weights)
    flat = _SumOfGradients.apply(torch.cat([each.flatten() for each in trained.values()]), peers)
    parts = flat.split([each.numel() for each in trained.values()])
    # Copies and not views, since cuDNN moves a recurrent layer's weights in place.
    return dict(weights) | {
        name: part.view(each.shape).to(each.dtype, copy=True)
        for (name, each), part in zip(trained.items(), parts, strict=True)
    }


@contextmanager
def _own_random_draws(peers: Peers) -> Iterator[None]:
    """Dropout must differ among the processes, while their generators must stay in step outside the pass.

    If the network draws nothing, the generators are left as they were.
    """
    before = [each.get_state() for each in peers.generators]
    seeds = [zlib.crc32(state.numpy()) for state in before]
    seeded = [
        each.manual_seed(seed + peers.rank).get_state()
        for each, seed in zip(peers.generators, seeds, strict=True)
    ]
    yield
    for generator, state, seed, unused in zip(peers.generators, before, seeds, seeded, strict=True):
        if torch.equal(generator.get_state(), unused):
            generator.set_state(state)
        else:
            generator.manual_seed(seed + peers.count)


class _Sum(torch.autograd.Function):
    """The sum over the processes. Each is the other's derivative, so gradients of gradients work too."""

    @staticmethod
    def forward(context: Any, values: Tensor, peers: Peers) -> Tensor:
        context.peers, total = peers, values.clone(memory_format=torch.contiguous_format)
        peers.add_up(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _SumOfGradients.apply(gradient, context.peers), None


class _SumOfGradients(torch.autograd.Function):
    """The values as they are. Their gradient is summed over the processes."""

    @staticmethod
    def forward(context: Any, values: Tensor, peers: Peers) -> Tensor:
        context.peers = peers
        return values.view_as(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Sum.apply(gradient, context.peers), None

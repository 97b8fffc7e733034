"""A network's forward pass, with its rows split among the processes of data-parallel training.

Every process has the whole batch, passes its own rows through the network, and gets the outputs of all rows.
So whatever is computed outside the networks is computed alike in every process, as one process would. In the
backward pass each process follows its own rows, and the gradients of the weights and inputs are summed.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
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


@dataclass(frozen=True)
class _Part:
    """This process's part of a batch of `size` rows."""

    peers: Peers
    size: int

    def _bounds(self) -> tuple[int, int]:
        rank, count = self.peers.rank, self.peers.count
        return self.size * rank // count, self.size * (rank + 1) // count

    def of(self, batch: Tensor) -> Tensor:
        return _SumOfGradients.apply(batch, self.peers)[slice(*self._bounds())]

    def joined(self, rows: Tensor) -> Tensor:
        start, stop = self._bounds()
        padding = (0, 0) * (rows.ndim - 1) + (start, self.size - stop)
        return _Sum.apply(nn.functional.pad(rows.float(), padding), self.peers)


_PEERS: ContextVar[Peers | None] = ContextVar("peers", default=None)
_PART: ContextVar[_Part | None] = ContextVar("part", default=None)


@contextmanager
def _set(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def split_among(peers: Peers) -> AbstractContextManager[None]:
    return _set(_PEERS, peers)


def split_pass(module: nn.Module, *inputs: Tensor, weights: Mapping[str, Tensor] | None = None) -> Any:
    """`module(*inputs)`, with `weights` in place of its own. The first axis must hold independent rows."""
    peers = _PEERS.get()
    if peers is None or inputs[0].ndim < 2 or len(inputs[0]) < peers.count:
        return functional_call(module, weights, inputs) if weights else module(*inputs)
    part = _Part(peers, len(inputs[0]))
    own = tuple(map(part.of, inputs))
    weights = _with_summed_gradients(weights or dict(module.named_parameters()), peers)
    with _own_random_draws(peers), _set(_PART, part):
        outputs = functional_call(module, weights, own) if weights else module(*own)
    return tuple(map(part.joined, outputs)) if isinstance(outputs, tuple) else part.joined(outputs)


def on_whole_batch(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`function(rows)`, for a layer that needs the batch's statistics. It must use no trainable weights."""
    part = _PART.get()
    return part.of(function(part.joined(rows))) if part else function(rows)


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

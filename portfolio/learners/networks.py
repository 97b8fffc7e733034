"""Actors and critics with one interface for the learners, whatever module is inside, recurrent or not."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from portfolio.modules.splitting import split_pass


@dataclass(frozen=True)
class Windows:
    """Observations with their history, for recurrent networks. Sample i is `steps[sequence[i], position[i]]`.

    `steps` is `[sequences, steps, observation]`. A sequence starts from its row of `state`, or else from
    zeros.
    """

    steps: Tensor
    sequence: Tensor
    position: Tensor
    state: Tensor | None = None

    def __len__(self) -> int:
        return len(self.sequence)


Observations: TypeAlias = Tensor | Windows


def rows_of(observations: Observations) -> Tensor:
    """`[B, observation]`, without any history."""
    if isinstance(observations, Windows):
        return observations.steps[observations.sequence, observations.position]
    return observations


def concatenated(episodes: list[Tensor], has_memory: bool) -> Observations:
    """The observations of several episodes as one batch. For a recurrent network, they keep their history."""
    if not has_memory:
        return torch.cat(episodes)
    positions = [torch.arange(len(each), device=each.device) for each in episodes]
    sequence = torch.cat([torch.full_like(each, index) for index, each in enumerate(positions)])
    return Windows(nn.utils.rnn.pad_sequence(episodes, batch_first=True), sequence, torch.cat(positions))


def linear_from(weight: np.ndarray, bias: np.ndarray) -> nn.Linear:
    """A linear layer with copies of these weights `[outputs, inputs]` and biases."""
    linear = nn.Linear(weight.shape[1], len(weight), device="meta")
    linear.weight = nn.Parameter(torch.from_numpy(np.array(weight, np.float32, order="C")))
    linear.bias = nn.Parameter(torch.from_numpy(np.array(bias, np.float32)))
    return linear


class _Unrolled(nn.Module):
    """A recurrent network whose forward pass is its `unroll`."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, steps: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.inner.unroll(steps, state)


class Trainable(nn.Module):
    """The first `outputs` outputs of `inner`, in float32. With `in_bf16`, it multiplies in bfloat16."""

    def __init__(self, inner: nn.Module, outputs: int, in_bf16: bool) -> None:
        super().__init__()
        self.inner, self.outputs, self._in_bf16 = inner, outputs, in_bf16
        self.memory: int = getattr(inner, "memory", 0)

    def forward(self, observations: Observations, *more: Tensor) -> Tensor:
        if self.memory and isinstance(observations, Windows):
            outputs = self.unroll(observations.steps, observations.state)[0]
            return outputs[observations.sequence, observations.position]
        rows = rows_of(observations)
        with self._precision(rows):
            # With memory the rows are one episode, which cannot be split.
            outputs = self.inner(rows, *more) if self.memory else split_pass(self.inner, rows, *more)
            return self._first_outputs(outputs)

    def unroll(self, steps: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs `[sequences, steps, outputs]`, and the state after the last step."""
        state = steps.new_zeros(len(steps), self.memory) if state is None else state
        with self._precision(steps):
            outputs, state = split_pass(_Unrolled(self.inner), steps, state)
        return self._first_outputs(outputs), state.float()

    def _precision(self, values: Tensor) -> Any:
        return torch.autocast(values.device.type, torch.bfloat16) if self._in_bf16 else nullcontext()

    def _first_outputs(self, outputs: Tensor) -> Tensor:
        outputs = outputs if outputs.shape[-1] == self.outputs else outputs[..., : self.outputs]
        return outputs.float()


class Critics(nn.Module):
    """Each of the `heads` takes the observation, or the features of a shared `encoder`, and any action.

    A user's own critic takes the action as a separate argument. The others take one concatenated input.
    """

    def __init__(
        self, heads: Iterable[Trainable], encoder: Trainable | None, takes_actions_separately: bool = False
    ) -> None:
        super().__init__()
        self.heads, self.encoder, self._takes_actions_separately = (
            nn.ModuleList(heads),
            encoder,
            takes_actions_separately,
        )
        self.memory = encoder.memory if encoder else 0

    def forward(
        self, observations: Observations, actions: Tensor | None = None, count: int | None = None
    ) -> Tensor:
        """The outputs `[critics, B, outputs]` of all, or of the first `count`."""
        features = self.encoder(observations).relu() if self.encoder else rows_of(observations)
        if self._takes_actions_separately:
            inputs = [features, features[:, :0] if actions is None else actions]
        else:
            inputs = [features if actions is None else torch.cat([features, actions], dim=1)]
        return torch.stack([head(*inputs) for head in list(self.heads)[:count]])

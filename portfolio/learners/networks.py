"""Actors and critics as learners call them, whatever module is inside and whether or not it has memory."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Windows:
    """Observations with what came before them. Sample i is `steps[run[i], place[i]]`.

    `steps` is `[runs, steps, observation]`. A run starts from its row of `state`, or else from zeros.
    """

    steps: Tensor
    run: Tensor
    place: Tensor
    state: Tensor | None = None

    def __len__(self) -> int:
        return len(self.run)


Observations: TypeAlias = Tensor | Windows


def rows_of(observations: Observations) -> Tensor:
    """`[B, observation]`, without any history."""
    if isinstance(observations, Windows):
        return observations.steps[observations.run, observations.place]
    return observations


class Trainable(nn.Module):
    """Gives the first `outputs` of `inner`, in float32. With `in_bf16`, its products are taken in that."""

    def __init__(self, inner: nn.Module, outputs: int, in_bf16: bool) -> None:
        super().__init__()
        self.inner, self.outputs, self._in_bf16 = inner, outputs, in_bf16
        self.memory: int = getattr(inner, "memory", 0)

    def forward(self, observations: Observations, *more: Tensor) -> Tensor:
        if self.memory and isinstance(observations, Windows):
            outputs = self.unroll(observations.steps, observations.state)[0]
            return outputs[observations.run, observations.place]
        rows = rows_of(observations)
        with self._precision(rows):
            return self._cut(self.inner(rows, *more))

    def unroll(self, steps: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """For a network with memory: outputs `[runs, steps, outputs]`, and the state after the last step."""
        with self._precision(steps):
            outputs, state = self.inner.unroll(
                steps, steps.new_zeros(len(steps), self.memory) if state is None else state
            )
        return self._cut(outputs), state.float()

    def _precision(self, values: Tensor) -> Any:
        return torch.autocast(values.device.type, torch.bfloat16) if self._in_bf16 else nullcontext()

    def _cut(self, outputs: Tensor) -> Tensor:
        outputs = outputs if outputs.shape[-1] == self.outputs else outputs[..., : self.outputs]
        return outputs.float()


class Critics(nn.Module):
    """Each of the `heads` sees the observation, or what a shared `encoder` makes of it, and any action.

    Heads that take the two `apart` are the user's own.
    """

    def __init__(self, heads: Iterable[Trainable], encoder: Trainable | None, apart: bool = False) -> None:
        super().__init__()
        self.heads, self.encoder, self._apart = nn.ModuleList(heads), encoder, apart
        self.memory = encoder.memory if encoder else 0

    def forward(
        self, observations: Observations, actions: Tensor | None = None, count: int | None = None
    ) -> Tensor:
        """The outputs `[critics, B, outputs]` of all, or of the first `count`."""
        features = self.encoder(observations).relu() if self.encoder else rows_of(observations)
        if self._apart:
            inputs = [features, features[:, :0] if actions is None else actions]
        else:
            inputs = [features if actions is None else torch.cat([features, actions], dim=1)]
        return torch.stack([head(*inputs) for head in list(self.heads)[:count]])

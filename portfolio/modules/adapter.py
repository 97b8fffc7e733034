"""Adapts a user's module to the engine's flat observations, and checks it before a run."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from portfolio.faults import ModuleFault
from portfolio.modules.inputs import Inputs

_WITH_MEMORY = "forward(observations, state) must return (outputs, state)"


class ModuleAdapter(nn.Module):
    """A module has memory if it has a `state_size`. It then takes whole sequences, and a state.

    With a `grid` its outputs are per pixel: a channel for each choice, and a last one for the value.
    """

    def __init__(
        self,
        make: Callable[..., Any],
        inputs: Inputs,
        outputs: int,
        grid: tuple[int, ...] = (),
        **arguments: Any,
    ) -> None:
        super().__init__()
        self._maps = (outputs // math.prod(grid), *grid)
        try:
            module = make(inputs.space(), self._maps[0], **arguments)
        except ModuleFault:
            raise
        except Exception as error:
            raise ModuleFault(
                f"raised {type(error).__name__} when it was made: {error}. It gets the observation space, "
                f"{inputs.space()}, and the number of outputs"
            ) from error
        if not isinstance(module, nn.Module):
            raise ModuleFault(f"made a {type(module).__name__}. It must make a torch.nn.Module")
        self.module, self.inputs, self.outputs = module, inputs, outputs
        self.memory = getattr(module, "state_size", 0)
        if type(self.memory) is not int or self.memory < 0:
            raise ModuleFault(f"has the state_size {self.memory!r}. Make it the length of its state, an int")
        if self.memory and grid:
            raise ModuleFault("has a state_size, and a network for maps has no memory. Use --frame-stack")

    def forward(self, rows: Tensor, *more: Tensor) -> Tensor:
        """Outputs for rows `[batch, size]`. A recurrent module takes them as one episode, from its start."""
        if self.memory:
            return self.unroll(rows[None], rows.new_zeros(1, self.memory))[0][0]
        outputs = self.module(self.inputs.split(rows), *more)
        if len(self._maps) > 1:
            outputs = self._flattened(outputs, rows)
        return self._checked(outputs, rows, self.outputs, "outputs")

    def _flattened(self, maps: Any, rows: Tensor) -> Tensor:
        if not torch.jit.is_tracing() and getattr(maps, "shape", None) != (
            wanted := (len(rows), *self._maps)
        ):
            raise ModuleFault(
                f"returned the shape {tuple(getattr(maps, 'shape', ()))} in place of {wanted}. The action is "
                "a map, so give [batch, outputs, height, width]"
            )
        return torch.cat([maps[:, :-1].permute(0, 2, 3, 1).flatten(1), maps[:, -1].flatten(1)], dim=1)

    def unroll(self, steps: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Outputs for `[batch, steps, size]`, and the state `[batch, memory]` after the last step."""
        result = self.module(self.inputs.split(steps), state)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ModuleFault(f"has a state_size, so its {_WITH_MEMORY}")
        outputs = self._checked(result[0], steps, self.outputs, "outputs")
        return outputs, self._checked(result[1], state, self.memory, "state_size")

    def _checked(self, values: Any, given: Tensor, width: int, name: str) -> Tensor:
        if not isinstance(values, Tensor):
            raise ModuleFault(
                f"returned a {type(values).__name__}, not a tensor. For memory, give it a state_size; "
                f"then {_WITH_MEMORY}"
            )
        if not torch.jit.is_tracing() and values.shape != (wanted := (*given.shape[:-1], width)):
            raise ModuleFault(
                f"returned the shape {tuple(values.shape)} in place of {wanted}. Keep the leading axes, and "
                f"make the last as long as `{name}`"
            )
        return values

    def validate(self, *more_widths: int) -> list[str]:
        """Raises ModuleFault if it cannot be used. Returns the names of the buffers that training changes."""
        try:
            return self._validate(more_widths)
        except ModuleFault:
            raise
        except Exception as error:
            axes = "[batch, steps, ...]" if self.memory else "[batch, ...]"
            raise ModuleFault(
                f"raised {type(error).__name__} in its forward pass: {error}. It gets float32 tensors {axes} "
                f"for {self.inputs.space()}, with discrete parts one-hot"
            ) from error

    def _validate(self, more_widths: tuple[int, ...]) -> list[str]:
        rows, *more = (torch.rand(3, width) for width in (self.inputs.size, *more_widths))
        given = rows.clone()
        with torch.no_grad():
            first, second = self.eval()(given, *more), self(rows.clone(), *more)
            self(rows[:1].clone(), *(each[:1] for each in more))
        if not any(each.requires_grad for each in self.parameters()):
            raise ModuleFault(
                "has no trainable parameters. Keep its layers as attributes, or in an nn.ModuleList"
            )
        if not torch.equal(given, rows):
            raise ModuleFault("changes its input in place. Write x = x / 2, not x /= 2")
        if not first.isfinite().all():
            raise ModuleFault("gives NaN or infinity for inputs from 0 to 1. Look at its divisions and logs")
        if not torch.equal(first, second):
            raise ModuleFault(
                "gives other outputs for the same input in eval mode, so no run would repeat. Draw noise "
                "only if self.training, and keep memory in a state, with a state_size"
            )
        trained = copy.deepcopy(self).train()
        with torch.enable_grad():
            if not trained(rows, *more).requires_grad:
                raise ModuleFault("gives outputs that have no gradient. Leave out detach() and no_grad()")
        before = dict(self.module.named_buffers())
        return [
            name
            for name, buffer in trained.module.named_buffers()
            if buffer.is_floating_point() and not torch.equal(buffer, before[name])
        ]

    def products(self, *more_widths: int) -> int:
        """Multiplications for one row: each weight once, and a convolution's once per place."""
        counts = [sum(each.numel() for each in self.parameters())]

        def count_convolution(layer: Any, _: Any, outputs: Tensor) -> None:
            counts.append(layer.weight.numel() * (outputs[0, 0].numel() - 1))

        convolutions = (each for each in self.modules() if isinstance(each, nn.modules.conv._ConvNd))
        hooks = [each.register_forward_hook(count_convolution) for each in convolutions]
        with torch.no_grad():
            self.eval()(*(torch.zeros(1, width) for width in (self.inputs.size, *more_widths)))
        for hook in hooks:
            hook.remove()
        return sum(counts)

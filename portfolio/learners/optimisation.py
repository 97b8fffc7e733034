"""How the built-in learners change their weights: Adam for online networks, Polyak averaging for targets."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


class Adam:
    """Adam (Kingma and Ba 2015) with gradient clipping, on torch's own fused step.

    `torch.optim.Adam` takes the same step. But it imports torch's compiler, which takes over a second, and
    its wrappers add about a sixth to an update of small networks.
    """

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: float, max_grad_norm: float, eps: float = 1e-8
    ) -> None:
        self.learning_rate, self._max_grad_norm, self._eps = learning_rate, max_grad_norm, eps
        self._parameters = list(parameters)
        # By a parameter's index, from its first step on. The layout is that of `torch.optim.Adam`.
        self.state: dict[int, dict[str, Tensor]] = {}

    def minimise(self, loss: Tensor) -> None:
        """Take one gradient step. Only this optimiser's parameters get gradients."""
        loss.backward(inputs=[each for each in self._parameters if each.requires_grad])
        indices = [index for index, each in enumerate(self._parameters) if each.grad is not None]
        parameters = [self._parameters[index] for index in indices]
        if self._max_grad_norm:
            nn.utils.clip_grad_norm_(parameters, self._max_grad_norm, foreach=True)
        states = [self.state.get(index) or self._new_state(index) for index in indices]
        means, squares, steps = ([each[key] for each in states] for key in ("exp_avg", "exp_avg_sq", "step"))
        with torch.no_grad():
            torch._foreach_add_(steps, 1)
            torch._fused_adam_(
                parameters, [each.grad for each in parameters], means, squares, [], steps,
                lr=self.learning_rate, beta1=0.9, beta2=0.999, eps=self._eps,
                weight_decay=0.0, amsgrad=False, maximize=False,
            )  # fmt: skip
        for parameter in parameters:
            parameter.grad = None

    def _new_state(self, index: int) -> dict[str, Tensor]:
        parameter = self._parameters[index]
        self.state[index] = {
            "step": torch.zeros((), device=parameter.device),
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
        }
        return self.state[index]

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state = {}
        for index, saved in state_dict["state"].items():
            for key, tensor in self._new_state(index).items():
                tensor.copy_(saved[key])


@torch.no_grad()
def polyak_update(target: nn.Module, source: nn.Module, tau: float) -> None:
    """Move the target's weights toward the source's. Buffers, such as batch statistics, are copied."""
    torch._foreach_lerp_(list(target.parameters()), list(source.parameters()), tau)
    if buffers := list(target.buffers()):
        torch._foreach_copy_(buffers, list(source.buffers()))

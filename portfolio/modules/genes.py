"""A module's parameters as a flat genome, laid out so that the operators for plain networks apply."""

import numpy as np
import torch
from torch import Tensor, nn

from populations.networks.layout import Layout, Role


class GenomeCodec:
    """Each weight is `[fan_in, neurons]`. Frozen parameters, and buffers not in `buffers`, are left out."""

    def __init__(self, module: nn.Module, buffers: list[str]) -> None:
        tables = {id(each.weight) for each in module.modules() if isinstance(each, nn.Embedding)}
        parts: list[tuple[str, Role, tuple[int, ...]]] = []
        self._transposed, self._shapes, neurons = set(), {}, 0
        for name, parameter in module.named_parameters():
            if not parameter.requires_grad:
                continue
            self._shapes[name], count = parameter.shape, parameter.numel()
            if parameter.ndim < 2:
                is_bias = "bias" in name.rpartition(".")[2] and count == neurons
                parts.append((name, "bias" if is_bias else "weight", (1, count)))
            elif id(parameter) in tables:
                parts.append((name, "weight", tuple(parameter.shape)))
            else:
                self._transposed.add(name)
                parts.append((name, "weight", (count // len(parameter), len(parameter))))
            neurons = parts[-1][2][1]
        for name in buffers:
            self._shapes[name] = (buffer := module.get_buffer(name)).shape
            parts.append((name, "buffer", (1, buffer.numel())))
        self.layout = Layout().extended(parts)

    def _tensors_of(self, module: nn.Module) -> list[Tensor]:
        tensors = dict(module.named_parameters()) | dict(module.named_buffers())
        return [tensors[name].detach() for name in self._shapes]

    def read(self, module: nn.Module) -> np.ndarray:
        parts = [
            tensor.flatten(1).T if name in self._transposed else tensor
            for name, tensor in zip(self._shapes, self._tensors_of(module), strict=True)
        ]
        return torch.cat([part.flatten() for part in parts]).float().numpy(force=True)

    def tensors(self, genome: Tensor) -> dict[str, Tensor]:
        """By name, in the module's own shapes."""
        tensors = {}
        for segment in self.layout.segments:
            name, values = segment.name, genome[segment.start : segment.stop].view(segment.shape)
            if segment.role == "buffer":
                # A mutation may have made a variance negative.
                values = (values.abs() if name.endswith("running_var") else values).detach()
            tensors[name] = (values.T if name in self._transposed else values).reshape(self._shapes[name])
        return tensors

    def write(self, module: nn.Module, genome: np.ndarray) -> None:
        tensors_of_module = self._tensors_of(module)
        for tensor, values in zip(
            tensors_of_module,
            self.tensors(torch.tensor(genome, device=tensors_of_module[0].device)).values(),
            strict=True,
        ):
            tensor.copy_(values)

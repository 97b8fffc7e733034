"""The tensors of a module that training leaves alone, such as those of a pretrained encoder.

The constructor may read them from a file that changes later, so a saved policy holds them too.
"""

from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor, nn


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    """The parameters, the buffers and the tensors that are plain attributes, sharing the module's memory."""
    found = dict(module.named_parameters()) | dict(module.named_buffers())
    for prefix, layer in module.named_modules():
        for name, value in vars(layer).items():
            if isinstance(value, Tensor) and not value.requires_grad:
                found[f"{prefix}.{name}".lstrip(".")] = value
    return {
        name: torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()
        for name, tensor in found.items()
        if tensor.layout == torch.strided and not tensor.is_quantized
    }


def read_frozen(module: nn.Module, genes: Collection[str]) -> dict[str, np.ndarray]:
    """By name, for every tensor that is not among the `genes`. NumPy has no bfloat16."""
    return {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).contiguous().numpy(force=True)
        for name, tensor in _tensors(module).items()
        if name not in genes
    }


def write_frozen(module: nn.Module, values: Mapping[str, np.ndarray]) -> None:
    tensors = _tensors(module)
    for name, value in values.items():
        tensors[name].copy_(torch.tensor(value))

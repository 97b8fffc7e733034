"""A torch module's own graph, to be set between the encoding and the decoding of a policy's."""

import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from erl.errors import InputError

PREFIX = "network/"


class _Step(nn.Module):
    def __init__(self, reader: Any, outputs: int) -> None:
        super().__init__()
        self.reader, self._outputs = reader, outputs

    def forward(self, rows: Tensor, state: Tensor | None = None) -> Any:
        if state is None:
            return self.reader(rows)[:, : self._outputs]
        outputs, state = self.reader.unroll(rows[:, None], state)
        return outputs[:, 0, : self._outputs], state


def module_graph(network: Any, weights: np.ndarray, opset: int) -> onnx.GraphProto:
    """From `rows` to `outputs`, and with memory from `state` to `next_state`. Every name has the PREFIX."""
    step = _Step(network.module_with(weights), network.head.outputs).eval()
    widths = {"rows": step.reader.inputs.size, "state": network.memory}
    examples = {name: torch.zeros(2, width) for name, width in widths.items() if width}
    outputs, what = ["outputs", "next_state"][: len(examples)], f"the network {network.maker.name}"
    return onnx.compose.add_prefix(traced_model(step, examples, outputs, opset, what), PREFIX).graph


def traced_model(
    module: nn.Module, examples: dict[str, Tensor], outputs: list[str], opset: int, what: str
) -> onnx.ModelProto:
    """Every input and output has a leading batch axis."""
    file = io.BytesIO()
    try:
        # It warns of every Python number that it fixes. The result is checked against the engine instead.
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module,
                tuple(examples.values()),
                file,
                input_names=list(examples),
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in [*examples, *outputs]},
                opset_version=opset,
                dynamo=False,
            )
    except Exception as error:
        raise InputError(
            f"torch cannot write {what} as ONNX: {str(error).splitlines()[0]} "
            "Export policy.to_torch() in another way, or use other layers."
        ) from error
    return onnx.load_from_string(file.getvalue())

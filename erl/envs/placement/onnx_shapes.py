"""The shape and size of every tensor of an ONNX model whose inputs have fixed shapes."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from erl.errors import InputError

# Constants up to this many elements may describe a shape. Larger ones are weights, whose values are dropped.
_SMALL = 1024
# A few numbers can ask these for any amount of memory, so they wait until inference has given their size.
_GENERATORS = {"ConstantOfShape", "Expand", "Range", "Tile", "Pad", "Resize", "OneHot"}


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    size: int  # bytes


class _Tensors(dict[str, Tensor]):
    """Tensors by name. An unknown shape is an error only if placement asks for it."""

    def __init__(self, graph: onnx.GraphProto, path: Path) -> None:
        self._graph, self._path = graph, path
        self.failures: dict[str, str] = {}  # why a constant could not be worked out
        for value in (*graph.input, *graph.value_info, *graph.output):
            declared = value.type.tensor_type
            if declared.HasField("shape") and all(dim.HasField("dim_value") for dim in declared.shape.dim):
                self._add(value.name, tuple(dim.dim_value for dim in declared.shape.dim), declared.elem_type)
        for constant in graph.initializer:
            self._add(constant.name, tuple(constant.dims), constant.data_type)

    def _add(self, name: str, shape: tuple[int, ...], element_type: int) -> None:
        if element_type != onnx.TensorProto.UNDEFINED:
            # Types are named by their width (INT4, FLOAT8E5M2), which NumPy rounds up to whole bytes.
            width = re.search(r"\d+", onnx.TensorProto.DataType.Name(element_type))
            bits = int(width[0]) if width else 8 * onnx.helper.tensor_dtype_to_np_dtype(element_type).itemsize
            self[name] = Tensor(shape, math.ceil(math.prod(shape) * bits / 8))

    def __missing__(self, name: str) -> Tensor:
        maker = next((f"made by {n.op_type}" for n in self._graph.node if name in n.output), "an input")
        cause = (
            self._failure_before(name) or "it depends on the data or on an operator that onnx does not know"
        )
        raise InputError(
            f"{self._path}: the shape of tensor {name!r} ({maker}) cannot be inferred: {cause}. "
            "Declare it in the graph's value_info, with the largest size that it takes."
        )

    def _failure_before(self, name: str) -> str:
        sources = {name}
        for node in reversed(self._graph.node):
            if not sources.isdisjoint(node.output):
                sources.update(filter(None, node.input))
        return next((failure for source, failure in self.failures.items() if source in sources), "")


def infer_tensors(model: onnx.ModelProto, path: Path) -> dict[str, Tensor]:
    """Alternate onnx's inference with constant folding, since exporters compute shapes inside the graph."""
    model = _without_weight_values(model)
    while True:
        try:
            model = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise InputError(
                f"{path} is inconsistent: {str(error).strip().splitlines()[0]} "
                "Check the sizes given in dimensions, or export it again."
            ) from error
        tensors = _Tensors(model.graph, path)
        complete = all(name in tensors for node in model.graph.node for name in node.output if name)
        if complete or not _fold_small_constants(model, tensors):
            return tensors


def _without_weight_values(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy whose large or external constants are declared as inputs, so that inference copies little."""
    graph = model.graph
    inputs, constants = {value.name: value for value in graph.input}, []
    for constant in graph.initializer:
        inputs[constant.name] = onnx.helper.make_tensor_value_info(
            constant.name, constant.data_type, constant.dims
        )
        if math.prod(constant.dims) <= _SMALL and constant.data_location != onnx.TensorProto.EXTERNAL:
            constants.append(constant)
    light = onnx.helper.make_graph(
        graph.node, graph.name, list(inputs.values()), graph.output, constants, value_info=graph.value_info
    )
    return onnx.helper.make_model(light, opset_imports=model.opset_import)


def _fold_small_constants(model: onnx.ModelProto, tensors: _Tensors) -> bool:
    """Replace the nodes whose small results are already determined by those results; say if any were."""
    graph = model.graph
    values = {constant.name: onnx.numpy_helper.to_array(constant) for constant in graph.initializer}
    folded = []
    for position, node in enumerate(graph.node):
        sources, outputs = list(filter(None, node.input)), list(filter(None, node.output))
        if node.op_type in ("Shape", "Size") and sources[0] in tensors:
            feed = {sources[0]: np.broadcast_to(np.float32(0), tensors[sources[0]].shape)}
        elif all(name in values for name in sources) and not node.domain:
            feed = {name: values[name] for name in sources}
        else:
            continue
        if node.op_type in _GENERATORS and outputs[0] not in tensors:
            continue
        if any(math.prod(tensors[name].shape) > _SMALL for name in outputs if name in tensors):
            continue
        try:
            results = _evaluate(node, feed, model)
        except Exception as error:  # onnx raises all kinds; it matters only if a shape stays unknown
            tensors.failures[outputs[0]] = f"onnx cannot work out the {node.op_type} before it ({error})"
            continue
        for name, result in zip(outputs, results, strict=True):
            values[name] = result
            graph.initializer.append(onnx.numpy_helper.from_array(values[name], name))
        folded.append(position)
    for position in reversed(folded):
        del graph.node[position]
    # Inference would prefer what it said of a tensor before, open dimensions and all, to the constant.
    for declared in (graph.value_info, graph.output):
        for position in reversed(range(len(declared))):
            if declared[position].name in values:
                del declared[position]
    return bool(folded)


def _evaluate(node: onnx.NodeProto, feed: dict[str, np.ndarray], model: onnx.ModelProto) -> list[np.ndarray]:
    """As a graph, since the evaluator reads a bare node by the newest opset, whatever it is told."""
    inputs, outputs = (
        [onnx.helper.make_empty_tensor_value_info(name) for name in names if name]
        for names in (feed, node.output)
    )
    graph = onnx.helper.make_graph([node], "constant", inputs, outputs)
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    return [np.asarray(result) for result in ReferenceEvaluator(graph, opsets=opsets).run(None, feed)]

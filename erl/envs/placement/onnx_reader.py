"""Turn an ONNX file into a workload. Only shapes are read, so external weight files need not be present."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from erl.envs.placement.onnx_operators import (
    KINDS,
    VIEWS,
    integers,
    is_counted,
    stored_forms,
    work_and_kernel,
)
from erl.envs.placement.onnx_shapes import infer_tensors
from erl.envs.placement.workload import OUTPUT, WEIGHTS, Operator, Read, Workload, check_node_count
from erl.errors import InputError

MOST_NODES_IN_FILE = 100_000
"""Before constants are folded, which takes time for each."""


@dataclass
class _Dataflow:
    """The nodes left at run time, once a compiler has folded constants and dropped views."""

    nodes: list[onnx.NodeProto]
    constants: list[onnx.NodeProto]  # the nodes that are folded
    original: dict[str, str]  # the tensor that each view shows
    model_inputs: set[str]


def read_onnx(path: Path, dimensions: Mapping[str, int], operations: Mapping[str, int] | None) -> Workload:
    """The file's operators in the file's order. `dimensions` gives sizes to symbolic input dimensions.

    `operations` has the work per element of output, by type of operator. None means that a device times the
    maps, so that work is only a feature of the nodes.
    """
    model = _load(path)
    _fix_dimensions(model.graph, dimensions, path)
    flow = _trace(model.graph)
    check_node_count(len(flow.nodes), str(path))
    tensors = infer_tensors(model, path)
    if not flow.nodes:
        raise InputError(f"{path} has no operator that depends on an input, so there is nothing to place.")
    if operations is not None:
        _require_counted_work(flow.nodes, operations, path)
    stored = stored_forms(flow.constants, tensors)
    results = {flow.original.get(output.name, output.name) for output in model.graph.output}
    locations: dict[str, tuple[int, int]] = {}  # the node and part that hold each tensor
    operators = []
    for step, (name, node) in enumerate(zip(_unique_names(flow.nodes), flow.nodes, strict=True)):
        kind = KINDS.get(node.op_type, "other")
        outputs = [output for output in node.output if output]
        output_bytes = sum(tensors[output].size for output in outputs)
        reads, weight_bytes, model_input_bytes = [], 0, 0
        touches: dict[str, int] = {}
        for shown in (flow.original.get(source, source) for source in node.input if source):
            # A look-up reads only the rows that it returns.
            share = min(1, output_bytes / max(tensors[shown].size, 1)) if kind == "lookup" else 1
            touches |= {source: round(share * tensors[source].size) for source in stored.get(shown, [shown])}
        for source, touched in touches.items():
            if source in flow.model_inputs:
                model_input_bytes += touched
                continue
            if source not in locations:  # a constant; one that several nodes share is stored with the first
                locations[source] = (step, WEIGHTS)
                weight_bytes += tensors[source].size
            reads.append(Read(*locations[source], touched))
        locations |= dict.fromkeys(outputs, (step, OUTPUT))
        work, kernel = work_and_kernel(node, kind, tensors)
        if operations and node.op_type in operations:
            work = operations[node.op_type] * sum(math.prod(tensors[output].shape) for output in outputs)
        operators.append(
            Operator(
                name,
                kind,
                weight_bytes,
                output_bytes,
                work,
                tuple(reads),
                model_input_bytes,
                is_model_output=not results.isdisjoint(outputs),
                kernel=max(kernel, default=0),
                stride=max(integers(node, "strides"), default=1 if kernel else 0),
            )
        )
    return Workload(path.name, tuple(operators))


def _load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (DecodeError, OSError) as error:
        raise InputError(
            f"{path} is not a readable ONNX model ({error}). Export or copy it again."
        ) from error
    if not model.graph.node:
        raise InputError(f"{path} is not a readable ONNX model (it holds no graph). Export or copy it again.")
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    if len(model.graph.node) > MOST_NODES_IN_FILE:
        raise InputError(
            f"{path} has {len(model.graph.node):,} nodes, and at most {MOST_NODES_IN_FILE:,} are read. "
            "Export it with constant folding, or export a part of it."
        )
    known = {"", *(tensor.name for tensor in (*model.graph.input, *model.graph.initializer))}
    for node in model.graph.node:
        label = f"{path}: node {node.name or node.op_type!r}"
        if any(attribute.type == onnx.AttributeProto.GRAPH for attribute in node.attribute):
            raise InputError(
                f"{label} is control flow ({node.op_type}), but placement needs a fixed schedule. "
                "Export the model by tracing, which unrolls loops and branches."
            )
        for source in node.input:
            if source not in known:
                raise InputError(f"{label} reads {source!r}, which no earlier node makes. Export it again.")
        known.update(node.output)
    return model


def _run_time_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old files list their weights among the inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [tensor for tensor in graph.input if tensor.name not in weights]


def _fix_dimensions(graph: onnx.GraphProto, dimensions: Mapping[str, int], path: Path) -> None:
    open_dimensions = [
        (dimension.dim_param or f"{tensor.name}[{axis}]", dimension)
        for tensor in _run_time_inputs(graph)
        for axis, dimension in enumerate(tensor.type.tensor_type.shape.dim)
        if dimension.dim_value <= 0
    ]
    names = list(dict.fromkeys(name for name, _ in open_dimensions))
    if unused := [name for name in dimensions if name not in names]:
        raise InputError(
            f"{path} has no open dimension called {unused[0]!r}. It has: {', '.join(names) or 'none'}."
        )
    if missing := [name for name in names if name not in dimensions]:
        example = {"workload": str(path), "dimensions": {name: dimensions.get(name, 1) for name in names}}
        raise InputError(
            f"{path} does not say how large these input dimensions are: {', '.join(missing)}. "
            f"Give their sizes, as in --env-kwargs '{json.dumps(example)}'."
        )
    for name, dimension in open_dimensions:
        dimension.dim_value = dimensions[name]
    # Declared shapes further on may use the same names, and are all that is known of custom operators.
    for tensor in (*graph.value_info, *graph.output):
        for dimension in tensor.type.tensor_type.shape.dim:
            if dimension.dim_param in dimensions:
                dimension.dim_value = dimensions[dimension.dim_param]
            elif dimension.dim_value < 0:
                dimension.Clear()


def _trace(graph: onnx.GraphProto) -> _Dataflow:
    flow = _Dataflow([], [], {}, {tensor.name for tensor in _run_time_inputs(graph)})
    varying = set(flow.model_inputs)
    used = {source for node in graph.node for source in node.input} | {out.name for out in graph.output}
    for node in graph.node:
        depends_on_input = not varying.isdisjoint(node.input) and node.op_type not in ("Shape", "Size")
        if depends_on_input:
            varying.update(output for output in node.output if output)
        else:
            flow.constants.append(node)
        if node.op_type in VIEWS and used.isdisjoint(node.output[1:]):
            flow.original[node.output[0]] = flow.original.get(node.input[0], node.input[0])
        elif depends_on_input:
            flow.nodes.append(node)
    return flow


def _unique_names(nodes: list[onnx.NodeProto]) -> Iterator[str]:
    taken: set[str] = set()
    for step, node in enumerate(nodes):
        name = node.name or next(filter(None, node.output), node.op_type)
        while name in taken:
            name = f"{name}_{step}"
        taken.add(name)
        yield name


def _require_counted_work(nodes: list[onnx.NodeProto], operations: Mapping[str, int], path: Path) -> None:
    unknown = dict.fromkeys(node.op_type for node in nodes if not is_counted(node))
    if missing := [name for name in unknown if name not in operations]:
        example = json.dumps({**operations, **dict.fromkeys(missing, 1)})
        raise InputError(
            f"{path} has operators that are not in the ONNX standard, so their arithmetic is unknown: "
            f"{', '.join(missing)}. Give the operations per element of their output with the keyword "
            f'"operations": {example}, or time maps on the device with the keyword latency.'
        )

"""A policy as an ONNX graph, from raw observations to actions in the environment's units."""

import json
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from erl.deploy.export_checks import input_type
from erl.envs.actions import ActionCodec
from erl.envs.spaces import ObservationCodec
from erl.policies.policy import Policy, parts_of
from erl.version import __version__
from populations.networks.graph import GraphNetwork, SparseMatrix
from populations.networks.mlp import Mlp
from populations.networks.table import Table

# Pinned, because onnx's own defaults are often newer than any released runtime reads.
OPSET, _IR_VERSION = 17, 8
OUTPUT, STATE, NEXT_STATE = "action", "state", "next_state"


class _Nodes:
    """Collects nodes. An input is the name of an earlier value, or an array to store as a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator.lower()}{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, values: Any) -> str:
        array = np.array(values, np.int64) if isinstance(values, list) else np.asarray(values)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=_element_type(dtype))


def _element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def input_name(observations: ObservationCodec, leaf: dict[str, Any]) -> str:
    return ".".join(
        map(str, leaf["path"] if observations.has_separate_mask else ["observation", *leaf["path"]])
    )


def _encoded(add: _Nodes, observations: ObservationCodec) -> str:
    pieces = []
    for leaf in observations.leaves:
        values = add("Flatten", input_name(observations, leaf), axis=1)
        if leaf["kind"] == "one_hot":
            factors = np.repeat(np.arange(len(leaf["choices"]), dtype=np.int64), leaf["choices"])
            ranges = zip(leaf["start"], leaf["choices"], strict=True)
            meanings = [start + choice for start, choices in ranges for choice in range(choices)]
            values = add.cast(add("Equal", add("Gather", values, factors, axis=1), meanings), np.float32)
        if "offsets" in leaf:
            values = add("Sub", values, np.array(leaf["offsets"], np.float64))
        pieces.append(add.cast(values, np.float32) if input_type(leaf) in (np.uint8, np.float64) else values)
    return add("Concat", *pieces, axis=1)


def _table_outputs(add: _Nodes, network: Table, weights: np.ndarray, values: str) -> str:
    parts = network.layout.views(weights)
    if network.rows > 1:
        return add("MatMul", values, parts[0])
    return add("Expand", parts[0], add("Concat", add("Shape", values, end=1), [1], axis=0))


def _mlp_outputs(add: _Nodes, network: Mlp, weights: np.ndarray, values: str) -> str:
    parts = network.layout.views(weights)
    for index in range(0, len(parts), 2):
        values = add("Relu", values) if index else values
        values = add("Add", add("MatMul", values, parts[index]), parts[index + 1])
    return values


def _graph_outputs(add: _Nodes, network: GraphNetwork, weights: np.ndarray, values: str) -> str:
    parts = network.layout.views(weights)
    shift, scale = network.standardisation
    by_node = [0, network.topology.nodes, -1]
    values = add("Mul", add("Sub", add("Reshape", values, by_node), shift), scale)
    for index in range(0, len(parts), 2):
        values = add("Relu", values) if index else values
        if 0 < index < len(parts) - 2:
            values = add("Reshape", _sparse_product(add, network.topology.gather, values), by_node)
        values = add("Add", add("MatMul", values, parts[index]), parts[index + 1])
    return add("Flatten", values, axis=1)


def _sparse_product(add: _Nodes, matrix: SparseMatrix, dense: str) -> str:
    dense = add("Transpose", dense, perm=[1, 0, 2])  # ScatterND indexes the first axis

    def terms(columns: np.ndarray, shares: np.ndarray) -> str:
        return add("Mul", add("Gather", dense, columns, axis=0), shares[..., None])

    product = terms(*matrix.first)
    for rows, columns, shares in matrix.later:
        product = add("ScatterND", product, rows[:, None], terms(columns, shares), reduction="add")
    return add("Transpose", product, perm=[1, 0, 2])


def _module_outputs(add: _Nodes, network: Any, weights: np.ndarray, values: str) -> str:
    from erl.deploy.onnx_module import PREFIX, module_graph

    graph = module_graph(network, weights, OPSET)
    add("Identity", values, name=f"{PREFIX}rows")
    if network.memory:
        add("Identity", STATE, name=f"{PREFIX}state")
    add.nodes += graph.node
    add.constants += graph.initializer
    if network.memory:
        add("Identity", f"{PREFIX}next_state", name=NEXT_STATE)
    return f"{PREFIX}outputs"


_FORMS: dict[str, Any] = {
    "table": _table_outputs,
    "mlp": _mlp_outputs,
    "graph": _graph_outputs,
    "module": _module_outputs,
}


def _decoded(add: _Nodes, actions: ActionCodec, outputs: str, encoded: str) -> str:
    head = actions.head
    if head.discrete:
        logits = add("Add", add("Reshape", outputs, [0, head.size, head.widest]), head.padding)
        if head.mask_at is not None:
            # A choice that a factor lacks reads any entry, since its padding rules it out.
            present = head.padding == 0
            places = head.mask_at + np.maximum(np.cumsum(present).reshape(present.shape) - 1, 0)
            forbidden = add("Equal", add("Gather", encoded, places.astype(np.int64), axis=1), np.float32(0))
            logits = add("Where", forbidden, np.float32(-1e29) + head.padding, logits)
        values = add("Add", add("ArgMax", logits, axis=2, keepdims=0), actions.start.astype(np.int64))
    else:
        # Doubles only where the action needs them, since many runtimes for devices have none.
        real = np.float32 if actions.dtype in (np.float16, np.float32) else np.float64
        values = add("Mul", add.cast(add("Tanh", outputs), real), actions.half.astype(real))
        values = add("Add", values, actions.middle.astype(real))
        values = add("Min", add("Max", values, actions.low.astype(real)), actions.high.astype(real))
        values = values if actions.dtype.kind == "f" else add("Round", values)
    return add("Reshape", add.cast(values, actions.dtype), [0, *actions.shape], name=OUTPUT)


def build_model(policy: Policy) -> onnx.ModelProto:
    """One input per part of the observation and one output, and any state; each with a leading batch axis."""
    actor, observations, actions = parts_of(policy)
    add, scaling = _Nodes(), actor.scaling
    values = add("Mul", add("Sub", encoded := _encoded(add, observations), scaling.shift), scaling.scale)
    values = add("Max", add("Min", values, scaling.limit), -scaling.limit)
    form = _FORMS[actor.network.describe()["kind"]]
    _decoded(add, actions, form(add, actor.network, actor.weights, values), encoded)

    def port(name: str, dtype: Any, shape: Any) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *shape])

    inputs = [
        port(input_name(observations, leaf), input_type(leaf), leaf["shape"]) for leaf in observations.leaves
    ]
    outputs = [port(OUTPUT, actions.dtype, actions.shape)]
    if memory := actor.network.memory:
        inputs.append(port(STATE, np.float32, [memory]))
        outputs.append(port(NEXT_STATE, np.float32, [memory]))
    model = helper.make_model(
        helper.make_graph(add.nodes, "policy", inputs, outputs, add.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="erl-engine",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"erl": json.dumps(policy.info)})
    onnx.checker.check_model(model, full_check=True)
    return model

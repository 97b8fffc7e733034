"""Reading a user's ONNX file as a placement workload."""

import itertools

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from erl.envs.placement.env import MemoryPlacementEnv
from erl.envs.placement.workload import MOST_NODES, OUTPUT, WEIGHTS, Read
from erl.envs.spaces import MAX_OBSERVATION_SIZE
from erl.errors import InputError

onnx = pytest.importorskip("onnx")
node = onnx.helper.make_node


def save(path, nodes, shape, constants, input_type=onnx.TensorProto.FLOAT, declared=(), opset=17, **options):
    graph = onnx.helper.make_graph(
        nodes,
        "model",
        [onnx.helper.make_tensor_value_info("x", input_type, shape)],
        [onnx.helper.make_empty_tensor_value_info("y")],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
        value_info=declared,
    )
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("vendor", 1)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), path, **options)
    return path


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def convolutional(path, batch, **options):
    nodes = [
        node("Conv", ["x", "filters", "bias"], ["c"], "conv", strides=[2, 2], pads=[1, 1, 1, 1]),
        node("Relu", ["c"], ["r"], "twin"),
        node("Add", ["c", "r"], ["s"], "twin"),
        node("Flatten", ["s"], ["f"]),
        node("Gemm", ["f", "dense"], ["y"], transB=1),
    ]
    constants = {"filters": zeros(8, 3, 3, 3), "bias": zeros(8), "dense": zeros(10, 128)}
    return save(path, nodes, [batch, 3, 8, 8], constants, **options)


def read(path, **dimensions):
    return MemoryPlacementEnv(path, dimensions=dimensions).simulator.workload


def test_sizes_work_and_links_come_from_the_file(tmp_path):
    path = convolutional(tmp_path / "net.onnx", batch=1)
    workload = read(path)
    assert [op.name for op in workload.operators] == ["conv", "twin", "twin_2", "y"]
    assert workload.sizes.tolist() == [[4 * (216 + 8), 512], [0, 512], [0, 512], [4 * 1280, 40]]
    assert workload.links.tolist() == [[0, 1], [0, 2], [1, 2], [2, 3]]
    conv, _, _, dense = workload.operators
    assert (conv.work, conv.kernel, conv.stride, conv.model_input_bytes) == (2 * 128 * 27, 3, 2, 4 * 192)
    assert (dense.kind, dense.work, dense.is_model_output) == ("matmul", 2 * 1280, True)
    check_env(MemoryPlacementEnv(path), skip_render_check=True)


def test_external_weight_files_are_not_needed(tmp_path):
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    path = convolutional(tmp_path / "light.onnx", batch=1, **options)
    (tmp_path / "weights.bin").unlink()
    assert read(path).operators == read(convolutional(tmp_path / "whole.onnx", batch=1)).operators


@pytest.mark.parametrize(("batch", "name"), [("batch", "batch"), (None, "x[0]"), (-1, "x[0]")])
def test_an_open_dimension_is_named_and_can_be_given(tmp_path, batch, name):
    path = convolutional(tmp_path / "net.onnx", batch)
    with pytest.raises(InputError) as refusal:
        read(path)
    assert f'"dimensions": {{"{name}": 1}}' in str(refusal.value)
    assert read(path, **{name: 4}).sizes[0].tolist() == [4 * 224, 4 * 512]
    with pytest.raises(InputError, match="no open dimension called 'bach'"):
        read(path, bach=4)
    with pytest.raises(InputError, match="positive whole sizes"):
        read(path, **{name: 0})


def test_a_tied_table_is_stored_once_and_a_lookup_reads_only_its_rows(tmp_path):
    nodes = [
        node("Gather", ["table", "x"], ["rows"]),
        node("Identity", ["table"], ["tied"]),
        node("Gemm", ["rows", "tied"], ["y"], transB=1),
    ]
    constants = {"table": zeros(500, 8, dtype=np.float16)}
    lookup, head = read(save(tmp_path / "tied.onnx", nodes, [3], constants, onnx.TensorProto.INT64)).operators
    assert (lookup.weight_bytes, lookup.reads) == (8000, (Read(0, WEIGHTS, 48),))
    assert (head.weight_bytes, head.reads) == (0, (Read(0, OUTPUT, 48), Read(0, WEIGHTS, 8000)))


def test_shapes_computed_inside_the_graph_are_folded(tmp_path):
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Div", ["shape", "divisors"], ["halved"]),
        node("Max", ["halved", "least"], ["target"]),
        node("Reshape", ["x", "target"], ["wide"]),
        node("MatMul", ["wide", "w"], ["y"], "product"),
    ]
    constants = {"divisors": np.array([2, 1]), "least": np.array([1, 12]), "w": zeros(12, 5)}
    (product,) = read(save(tmp_path / "folded.onnx", nodes, ["rows", 6], constants), rows=8).operators
    assert (product.name, product.output_bytes, product.work) == ("product", 4 * 4 * 5, 2 * 4 * 5 * 12)


@pytest.mark.parametrize("opset", [11, 13, 17])
@pytest.mark.parametrize("longest", [512, 4096])
def test_positions_sliced_to_the_length_of_the_input_are_folded(tmp_path, opset, longest):
    axes = {"inputs": ["count"], "axes": [0]} if opset < 13 else {"inputs": ["count", "start"]}
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "first"], ["count"]),
        node("Unsqueeze", outputs=["stop"], **axes),
        node("Slice", ["positions", "start", "stop"], ["used"]),
        node("Gather", ["table", "used"], ["rows"]),
        node("Add", ["x", "rows"], ["y"]),
    ]
    constants = {"first": np.array(0), "start": np.array([0]), "positions": np.arange(longest)}
    path = save(
        tmp_path / "m.onnx", nodes, ["words", 4], constants | {"table": zeros(longest, 4)}, opset=opset
    )
    assert read(path, words=7).sizes.tolist() == [[7 * 4 * 4, 7 * 4 * 4]]


def test_a_constant_that_cannot_be_worked_out_is_given_as_the_cause(tmp_path):
    nodes = [
        node("Abs", ["sizes"], ["positive"]),
        node("GatherND", ["positive", "beyond"], ["target"]),
        node("Expand", ["x", "target"], ["y"]),
    ]
    constants = {"sizes": np.array([2, 3]), "beyond": np.array([[0], [9]])}
    with pytest.raises(InputError, match="onnx cannot work out the GatherND before it"):
        read(save(tmp_path / "m.onnx", nodes, [1, 1], constants))


def test_a_huge_constant_is_sized_without_being_made(tmp_path, monkeypatch):
    from erl.envs.placement import onnx_shapes

    evaluated, evaluate = [], onnx_shapes._evaluate
    monkeypatch.setattr(
        onnx_shapes, "_evaluate", lambda *given: evaluated.append(given[0]) or evaluate(*given)
    )
    nodes = [
        node("Abs", ["sizes"], ["positive"]),
        node("ConstantOfShape", ["positive"], ["mask"]),
        node("Add", ["x", "mask"], ["y"]),
    ]
    workload = read(save(tmp_path / "m.onnx", nodes, [1], {"sizes": np.array([2000, 2000])}))
    assert workload.sizes.tolist() == [[16_000_000] * 2] and [each.op_type for each in evaluated] == ["Abs"]


@pytest.mark.parametrize(
    ("decoding", "stored"),
    [
        ([node("DequantizeLinear", ["small", "scale"], ["table"])], 4004),
        ([node("Cast", ["small"], ["wide"], to=1), node("Mul", ["wide", "scale"], ["table"])], 4004),
        ([node("Cast", ["half"], ["table"], to=1)], 8000),
        ([node("Identity", ["full"], ["table"])], 16000),
        ([node("Add", ["full", "other"], ["table"])], 16000),
    ],
)
def test_a_weight_counts_its_stored_bytes_once_however_it_is_recoded(tmp_path, decoding, stored):
    nodes = [
        *decoding,
        node("Gather", ["table", "x"], ["rows"]),
        node("Transpose", ["table"], ["turned"]),
        node("MatMul", ["rows", "turned"], ["y"]),
    ]
    types = {"small": np.int8, "half": np.float16, "full": np.float32, "other": np.float32}
    constants = {name: zeros(500, 8, dtype=dtype) for name, dtype in types.items()} | {"scale": zeros()}
    lookup, head = read(save(tmp_path / "m.onnx", nodes, [5], constants, onnx.TensorProto.INT64)).operators
    assert (lookup.weight_bytes, head.weight_bytes, head.work) == (stored, 0, 2 * 5 * 8 * 500)
    assert sum(each.size for each in lookup.reads) == stored // 100
    assert sum(each.size for each in head.reads if each.part == WEIGHTS) == stored


@pytest.mark.parametrize(
    ("operator", "shape", "constants", "work"),
    [
        (node("Einsum", ["x", "w"], ["y"], equation="ab,bc->ac"), [3, 4], {"w": (4, 5)}, 2 * 3 * 4 * 5),
        (
            node("Einsum", ["x", "w"], ["y"], equation="...b,bc->...c"),
            [2, 3, 4],
            {"w": (4, 5)},
            2 * 6 * 4 * 5,
        ),
        (
            node("Einsum", ["x", "v", "w"], ["y"], equation="ab,bc,cd->ad"),
            [3, 4],
            {"v": (4, 5), "w": (5, 6)},
            2 * 3 * 4 * 5 + 2 * 3 * 5 * 6,
        ),
        (
            node("LSTM", ["x", "w", "r"], ["y"], hidden_size=8),
            [10, 2, 3],
            {"w": (1, 32, 3), "r": (1, 32, 8)},
            10 * 2 * 2 * 32 * (3 + 8),
        ),
        (
            node("Attention", ["x", "k", "v"], ["y"]),
            [1, 2, 5, 4],
            {"k": (1, 2, 7, 4), "v": (1, 2, 7, 3)},
            2 * (2 * 5 * 7 * 4) + 2 * (2 * 5 * 7 * 3),
        ),
    ],
)
def test_fused_products_count_their_arithmetic(tmp_path, operator, shape, constants, work):
    if not onnx.defs.has(operator.op_type):
        pytest.skip("this onnx is too old")
    weights, opset = {name: zeros(*each) for name, each in constants.items()}, onnx.defs.onnx_opset_version()
    assert read(save(tmp_path / "m.onnx", [operator], shape, weights, opset=opset)).operators[0].work == work


def test_a_vendors_operator_needs_its_work_or_a_device(tmp_path):
    nodes = [node("Attention", ["x"], ["t"], domain="vendor"), node("Relu", ["t"], ["y"])]
    declared = [onnx.helper.make_tensor_value_info("t", onnx.TensorProto.FLOAT, [4, 4])]
    path = save(tmp_path / "fused.onnx", nodes, [4, 4], {}, declared=declared)
    with pytest.raises(InputError, match=r'unknown: Attention.*"operations": {"Attention": 1}'):
        read(path)
    assert MemoryPlacementEnv(path, operations={"Attention": 50}).simulator.workload.operators[0].work == 800
    assert MemoryPlacementEnv(path, latency=lambda placement: 2.0).heuristic_latency == 2


def chain(path, op_type, length):
    names = ["x", *map(str, range(length - 1)), "y"]
    return save(path, [node(op_type, [a], [b]) for a, b in itertools.pairwise(names)], [1], {})


def test_the_limit_on_operators_is_what_an_observation_can_hold(tmp_path):
    nodes, features = read(chain(tmp_path / "most.onnx", "Relu", MOST_NODES)).node_features().shape
    assert nodes * features <= MAX_OBSERVATION_SIZE < (nodes + 1) * features
    # Shapes are not looked at first: these could not be inferred.
    with pytest.raises(InputError, match="5,883 operators to place, and the limit is 5,882"):
        read(chain(tmp_path / "more.onnx", "MatMul", MOST_NODES + 1))


def test_nodes_that_would_be_folded_have_a_limit_too(tmp_path, monkeypatch):
    monkeypatch.setattr("erl.envs.placement.onnx_reader.MOST_NODES_IN_FILE", 10)
    with pytest.raises(InputError, match="has 11 nodes, and at most 10 are read"):
        read(chain(tmp_path / "views.onnx", "Identity", 11))


def test_a_shape_that_cannot_be_inferred_is_named_and_can_be_declared(tmp_path):
    nodes = [node("Magic", ["x"], ["hidden"], domain="vendor"), node("Relu", ["hidden"], ["y"])]
    with pytest.raises(InputError, match=r"'hidden' \(made by Magic\) cannot be inferred.*value_info"):
        MemoryPlacementEnv(save(tmp_path / "custom.onnx", nodes, [2], {}), operations={"Magic": 1})
    declared = [onnx.helper.make_tensor_value_info("hidden", onnx.TensorProto.FLOAT, ["n", 7])]
    path = save(tmp_path / "declared.onnx", nodes, ["n"], {}, declared=declared)
    workload = MemoryPlacementEnv(path, dimensions={"n": 2}, operations={"Magic": 1}).simulator.workload
    assert workload.sizes[:, OUTPUT].tolist() == [56, 56]


@pytest.mark.parametrize("damage", [lambda data: data[:2000], lambda _: b"", lambda _: b"<html>404</html>"])
def test_a_broken_file_is_named(tmp_path, damage):
    path = convolutional(tmp_path / "net.onnx", batch=1)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"net\.onnx is not a readable ONNX model"):
        read(path)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Relu", ["ghost"], ["y"])], "reads 'ghost', which no earlier node makes"),
        ([node("MatMul", ["x", "w"], ["y"])], "inconsistent.*MatMul"),
        ([node("Identity", ["x"], ["y"])], "nothing to place"),
        ([node("Loop", ["x"], ["y"], body=onnx.helper.make_graph([], "body", [], []))], "control flow"),
    ],
)
def test_a_graph_that_cannot_be_placed_says_why(tmp_path, nodes, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path / "bad.onnx", nodes, [1, 3], {"w": zeros(4, 4)}))

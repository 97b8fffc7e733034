"""Reading a user's ONNX file as a placement workload."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from erl.envs.placement.env import MemoryPlacementEnv
from erl.envs.placement.workload import OUTPUT, WEIGHTS, Read
from erl.errors import InputError

onnx = pytest.importorskip("onnx")
node = onnx.helper.make_node


def save(path, nodes, shape, constants, input_type=onnx.TensorProto.FLOAT, declared=(), **options):
    graph = onnx.helper.make_graph(
        nodes,
        "model",
        [onnx.helper.make_tensor_value_info("x", input_type, shape)],
        [onnx.helper.make_empty_tensor_value_info("y")],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
        value_info=declared,
    )
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("vendor", 1)]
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


def test_a_shape_that_cannot_be_inferred_is_named_and_can_be_declared(tmp_path):
    nodes = [node("Magic", ["x"], ["hidden"], domain="vendor"), node("Relu", ["hidden"], ["y"])]
    with pytest.raises(InputError, match=r"'hidden' \(made by Magic\) cannot be inferred.*value_info"):
        read(save(tmp_path / "custom.onnx", nodes, [2], {}))
    declared = [onnx.helper.make_tensor_value_info("hidden", onnx.TensorProto.FLOAT, ["n", 7])]
    workload = read(save(tmp_path / "declared.onnx", nodes, ["n"], {}, declared=declared), n=2)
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

"""What placement knows of ONNX's operators: their kinds, their work, and which only recode a weight."""

import math
from collections.abc import Iterable, Mapping

import onnx

from erl.envs.placement.onnx_shapes import Tensor

_OPERATORS_BY_KIND = {
    "convolution": "Conv ConvTranspose ConvInteger QLinearConv",
    "matmul": "MatMul Gemm MatMulInteger QLinearMatMul",
    "pool": "MaxPool AveragePool LpPool GlobalAveragePool GlobalMaxPool ReduceMean ReduceSum ReduceMax",
    "elementwise": "Add Sub Mul Div Pow Sqrt Exp Log Erf Neg Abs Min Max Sum Where Clip Cast Relu LeakyRelu "
    "PRelu Elu Gelu Sigmoid HardSigmoid HardSwish Tanh Softplus QuantizeLinear DequantizeLinear",
    "normalization": "BatchNormalization LayerNormalization InstanceNormalization GroupNormalization "
    "RMSNormalization LRN",
    "softmax": "Softmax LogSoftmax",
    "lookup": "Gather GatherElements GatherND Slice",
}
KINDS = {op_type: kind for kind, op_types in _OPERATORS_BY_KIND.items() for op_type in op_types.split()}
# These relabel a tensor without moving it, so their readers read the original.
VIEWS = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"}
# Of the kind "other", these do take about one operation per element.
_LIGHT = (
    "Transpose Concat Split Pad Expand Tile Resize Upsample DepthToSpace SpaceToDepth Trilu OneHot Compress "
    "ScatterND ScatterElements Scatter TensorScatter ReverseSequence NonZero CumSum ArgMax ArgMin ReduceMin "
    "ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare Equal Less LessOrEqual "
    "Greater GreaterOrEqual Not And Or Xor IsNaN IsInf Sign Floor Ceil Round Mod Mean Reciprocal Sin Cos "
    "Tan Asin Acos Atan Sinh Cosh Selu Celu Mish Swish Softsign ThresholdedRelu Hardmax CastLike "
    "DynamicQuantizeLinear LpNormalization MeanVarianceNormalization RotaryEmbedding"
)
_COUNTED = {*KINDS, *VIEWS, *_LIGHT.split()}
# On a constant, these give the same weight in another order or type, which a device does as it reads.
_RECODINGS = {*VIEWS, "Transpose", "Cast", "CastLike"}
# These may too, as when an export spells out a dequantisation, or joins weights that others share.
_COMBINATIONS = {"Add", "Sub", "Mul", "Div", "Concat"}


def is_counted(node: onnx.NodeProto) -> bool:
    """Whether `work_and_kernel` gives about its true work."""
    return node.op_type in _COUNTED


def stored_forms(constants: Iterable[onnx.NodeProto], tensors: Mapping[str, Tensor]) -> dict[str, list[str]]:
    """For each constant that only recodes others, the tensors that are stored in its place."""
    stored: dict[str, list[str]] = {}
    for node in constants:
        inputs = node.input[:1] if node.op_type in _RECODINGS else filter(None, node.input)
        sources = list(dict.fromkeys(source for name in inputs for source in stored.get(name, [name])))
        result = node.output[0]
        if node.op_type in _RECODINGS or node.op_type == "DequantizeLinear":
            stored[result] = sources
        elif node.op_type in _COMBINATIONS and all(name in tensors for name in (result, *sources)):
            folding_saves = tensors[result].size < sum(tensors[name].size for name in sources)
            if not folding_saves:
                stored[result] = sources
    return stored


def work_and_kernel(
    node: onnx.NodeProto, kind: str, tensors: Mapping[str, Tensor]
) -> tuple[int, tuple[int, ...]]:
    """Arithmetic operations and the kernel's shape. Other operators count one operation per element."""
    source = tensors[next(filter(None, node.input))]
    outputs = sum(math.prod(tensors[output].shape) for output in node.output if output)
    if kind == "convolution":
        filters = tensors[node.input[3 if node.op_type == "QLinearConv" else 1]].shape
        positions = math.prod(source.shape) if node.op_type == "ConvTranspose" else outputs
        return 2 * positions * math.prod(filters[1:]), filters[2:]
    if kind == "matmul":
        return 2 * outputs * source.shape[0 if any(integers(node, "transA")) else -1], ()
    if kind == "lookup":
        return 0, ()
    kernel = integers(node, "kernel_shape")
    return max(outputs * math.prod(kernel), math.prod(source.shape)), kernel


def integers(node: onnx.NodeProto, name: str) -> tuple[int, ...]:
    return next((tuple(found.ints) or (found.i,) for found in node.attribute if found.name == name), ())

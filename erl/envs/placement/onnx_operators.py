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
_RECURRENT = ("RNN", "GRU", "LSTM")
# These take far more than one operation per element. A vendor's namesake has other inputs.
_HEAVY = {*_RECURRENT, "Einsum", "Attention", "DeformConv", "DFT", "STFT", "Det"}
# On a constant, these give the same weight in another order or type, which a device does as it reads.
_RECODINGS = {*VIEWS, "Transpose", "Cast", "CastLike"}
# These may too, as when an export spells out a dequantisation, or joins weights that others share.
_COMBINATIONS = {"Add", "Sub", "Mul", "Div", "Concat"}


def is_counted(node: onnx.NodeProto) -> bool:
    """Whether `work_and_kernel` gives about its true work."""
    if node.op_type in _HEAVY:
        return node.domain in ("", "ai.onnx")
    return node.op_type in KINDS or onnx.defs.has(node.op_type)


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
    if node.op_type in _HEAVY and is_counted(node):
        shapes = [tensors[name].shape if name else () for name in node.input]
        return _heavy_work(node, shapes, tensors[next(filter(None, node.output))].shape), ()
    kernel = integers(node, "kernel_shape")
    return max(outputs * math.prod(kernel), math.prod(source.shape)), kernel


def _heavy_work(node: onnx.NodeProto, inputs: list[tuple[int, ...]], output: tuple[int, ...]) -> int:
    if node.op_type in _RECURRENT:
        steps, batch = inputs[0][:2]
        return 2 * steps * batch * (math.prod(inputs[1]) + math.prod(inputs[2]))
    if node.op_type == "Attention":
        # Each entry of a query, and of a result, meets every key or value: the new ones and the past ones.
        keys = inputs[1][-2] + sum(past[-2] for past in inputs[4:5] if past)
        return 2 * keys * (math.prod(inputs[0]) + math.prod(output))
    if node.op_type == "Einsum":
        return _einsum_work(
            next(each.s for each in node.attribute if each.name == "equation").decode(), inputs
        )
    if node.op_type == "DeformConv":
        return 2 * math.prod(output) * math.prod(inputs[1][1:])
    if node.op_type == "Det":
        return 2 * math.prod(inputs[0]) * inputs[0][-1] // 3
    # A fast Fourier transform takes about 5 N log2 N operations for N complex numbers.
    length = output[(integers(node, "axis") or (-2,))[0]]
    return round(2.5 * math.prod(output) * math.log2(max(length, 2)))


def _einsum_work(equation: str, shapes: list[tuple[int, ...]]) -> int:
    """A product and a sum for each setting of the indices, taking the operands in pairs from the left."""
    terms, _, result = equation.replace(" ", "").partition("->")
    operands: list[dict[str | int, int]] = []
    for term, shape in zip(terms.split(","), shapes, strict=True):
        before, _, after = term.partition("...")
        indices: list[str | int] = [*before, *range(len(before + after) - len(shape), 0), *after]
        operands.append(dict(zip(indices, shape, strict=True)))
    work, held = 0, operands[0]
    for place, operand in enumerate(operands[1:], 2):
        held |= {index: max(size, held.get(index, 1)) for index, size in operand.items()}
        work += 2 * math.prod(held.values())
        needed = {*result, *(index for later in operands[place:] for index in later)}
        needed |= {
            index for index in held if isinstance(index, int) or not (result or terms.count(index) > 1)
        }
        held = {index: size for index, size in held.items() if index in needed}
    return work or math.prod(shapes[0])


def integers(node: onnx.NodeProto, name: str) -> tuple[int, ...]:
    return next((tuple(found.ints) or (found.i,) for found in node.attribute if found.name == name), ())

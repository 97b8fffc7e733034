"""A neural network as placement sees it: operators in the order that they run, with sizes in bytes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from erl.envs.spaces import MAX_OBSERVATION_SIZE
from erl.errors import InputError

KINDS = ("convolution", "matmul", "pool", "elementwise", "normalization", "softmax", "lookup", "other")
# The two columns of a map.
WEIGHTS, OUTPUT = 0, 1
_FEATURES = len(KINDS) + 9
MOST_NODES = MAX_OBSERVATION_SIZE // _FEATURES


@dataclass(frozen=True)
class Read:
    """`size` bytes that an operator reads from the weights or the output (`part`) of operator `node`."""

    node: int
    part: int
    size: int


@dataclass(frozen=True)
class Operator:
    """One node of the graph. `work` counts arithmetic operations, a multiply-add being two."""

    name: str
    kind: str
    weight_bytes: int
    output_bytes: int
    work: int
    reads: tuple[Read, ...] = ()
    model_input_bytes: int = 0
    is_model_output: bool = False
    kernel: int = 0
    stride: int = 0


@dataclass(frozen=True)
class Workload:
    """Operators in schedule order: each reads only itself and earlier ones."""

    name: str
    operators: tuple[Operator, ...]

    def __len__(self) -> int:
        return len(self.operators)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Bytes of each node's weights and output, `[nodes, 2]`."""
        return np.array([(op.weight_bytes, op.output_bytes) for op in self.operators], dtype=np.int64)

    @cached_property
    def links(self) -> np.ndarray:
        """(producer, consumer) pairs, `[edges, 2]`."""
        pairs = {
            (read.node, consumer)
            for consumer, op in enumerate(self.operators)
            for read in op.reads
            if read.part == OUTPUT
        }
        return np.array(sorted(pairs), dtype=np.int64).reshape(-1, 2)

    @cached_property
    def last_use(self) -> np.ndarray:
        """The last step at which each output is in memory. The model's outputs stay to the end."""
        last = np.arange(len(self))
        np.maximum.at(last, self.links[:, 0], self.links[:, 1])
        last[[op.is_model_output for op in self.operators]] = len(self) - 1
        return last

    def node_features(self) -> np.ndarray:
        """What a policy sees of each node, `[nodes, features]`, in units that every workload shares."""
        steps = np.arange(len(self))
        weights, outputs = self.sizes.T
        input_bytes = [
            op.model_input_bytes + sum(read.size for read in op.reads if read.part == OUTPUT)
            for op in self.operators
        ]
        work, kernel, stride = np.array([(op.work, op.kernel, op.stride) for op in self.operators], float).T
        columns = [
            *(np.array([op.kind == kind for op in self.operators]) for kind in KINDS),
            _log_scale(weights / 1024, 20),
            _log_scale(np.array(input_bytes) / 1024, 20),
            _log_scale(outputs / 1024, 20),
            _log_scale(work / 1024, 30),
            _log_scale(kernel, 4),
            _log_scale(stride, 4),
            _log_scale(self.last_use - steps, 8),
            steps / max(len(self) - 1, 1),
            np.cumsum(weights) / max(weights.sum(), 1),
        ]
        return np.stack(columns, axis=1).astype(np.float32)


def check_node_count(count: int, name: str) -> None:
    if count > MOST_NODES:
        raise InputError(
            f"{name} has {count:,} operators to place, and the limit is {MOST_NODES:,}. "
            "Fuse operators before exporting, or place the model in parts."
        )


def _log_scale(values: np.ndarray, doublings: int) -> np.ndarray:
    return np.minimum(np.log2(1 + values) / doublings, 1)

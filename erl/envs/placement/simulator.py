"""The cost model: what a map keeps in each memory, how it is repaired and how long it takes.

A map is an integer array `[nodes, 2]`: the memory of each node's weights and of its output.
Weights stay in their memory throughout. An output is there from its node's step to its last reader's.
"""

import numpy as np

from erl.envs.placement.hardware import Hardware, format_bytes
from erl.envs.placement.workload import OUTPUT, WEIGHTS, Workload
from erl.errors import InputError


class Simulator:
    """One workload on one chip."""

    def __init__(self, workload: Workload, hardware: Hardware) -> None:
        self.workload, self.hardware = workload, hardware
        self.capacities = np.array([memory.capacity for memory in hardware.memories], dtype=float)
        self.seconds_per_byte = np.array([1 / memory.bandwidth for memory in hardware.memories])
        operators = workload.operators
        self.compute_seconds = np.array([op.work / hardware.compute for op in operators])
        # The model's inputs arrive in the slowest memory.
        self.input_seconds = np.array([op.model_input_bytes for op in operators]) * self.seconds_per_byte[0]
        # Every read and write: the step that makes it, the tensor (an index into a flat map) and its bytes.
        transfers = [(step, 2 * step + OUTPUT, op.output_bytes) for step, op in enumerate(operators)]
        for step, op in enumerate(operators):
            transfers += [(step, 2 * read.node + read.part, read.size) for read in op.reads]
        self.transfer_steps, self.transfer_tensors, self.transfer_bytes = np.array(transfers).T.copy()
        self._check_that_model_fits()

    def latency(self, placement: np.ndarray) -> float:
        """Roofline seconds: each step takes the longer of its arithmetic and its transfers."""
        seconds = self.transfer_bytes * self.seconds_per_byte[placement.ravel()[self.transfer_tensors]]
        transfer_seconds = self.input_seconds + np.bincount(self.transfer_steps, seconds)
        return float(np.maximum(self.compute_seconds, transfer_seconds).sum())

    def usage(self, placement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bytes in each memory: of weights `[memories]`, and of outputs at each step `[memories, nodes]`."""
        count = len(self.capacities)
        weights = np.bincount(placement[:, WEIGHTS], self.workload.sizes[:, WEIGHTS], minlength=count)
        return weights, np.stack([self._live_bytes(placement[:, OUTPUT] == m) for m in range(count)])

    def fits(self, placement: np.ndarray) -> bool:
        weights, outputs = self.usage(placement)
        return bool((weights + outputs.max(axis=1) <= self.capacities).all())

    def repair(self, placement: np.ndarray) -> np.ndarray:
        """A copy in which whatever overflows a memory has moved to the next slower one.

        Outputs have the first claim on a memory, then weights; within each, earlier nodes do.
        """
        repaired = placement.copy()
        weight_sizes, output_sizes = self.workload.sizes.T
        for memory in range(len(self.capacities) - 1, 0, -1):
            capacity = self.capacities[memory]
            live = self._live_bytes(repaired[:, OUTPUT] == memory)
            # Use only rises when a step writes its output, so that output causes the earliest overflow.
            for step in np.flatnonzero(live > capacity).tolist():
                if live[step] > capacity:
                    repaired[step, OUTPUT] -= 1
                    live[step : self.workload.last_use[step] + 1] -= output_sizes[step]
            room = float(capacity - live.max())
            nodes = np.flatnonzero(repaired[:, WEIGHTS] == memory)
            if weight_sizes[nodes].sum() > room:
                repaired[nodes[_left_over(weight_sizes[nodes].tolist(), room)], WEIGHTS] -= 1
        return repaired

    def heuristic(self) -> np.ndarray:
        """The baseline map: in schedule order, each tensor goes to the fastest memory with room."""
        placement = np.zeros((len(self.workload), 2), dtype=np.int64)
        fastest_first = range(len(self.capacities) - 1, -1, -1)
        free, live, peak = self.capacities.copy(), *np.zeros((2, len(self.capacities)))
        released = np.zeros((len(self.workload), len(self.capacities)))
        for step, (weight_size, output_size) in enumerate(self.workload.sizes.tolist()):
            memory = next(m for m in fastest_first if live[m] + output_size <= free[m])
            placement[step, OUTPUT] = memory
            live[memory] += output_size
            peak[memory] = max(peak[memory], live[memory])
            released[self.workload.last_use[step], memory] += output_size
            # Weights are resident during earlier steps too, so they must fit beside the peak so far.
            memory = next(m for m in fastest_first if peak[m] + weight_size <= free[m])
            placement[step, WEIGHTS] = memory
            free[memory] -= weight_size
            live -= released[step]
        return placement

    def _live_bytes(self, chosen: np.ndarray) -> np.ndarray:
        """Bytes of the chosen outputs that are in memory at each step."""
        written = self.workload.sizes[:, OUTPUT] * chosen
        released = np.bincount(self.workload.last_use, written, minlength=len(written))
        return (written - released).cumsum() + released

    def _check_that_model_fits(self) -> None:
        weights, outputs = self.usage(np.zeros_like(self.workload.sizes))
        needed, slowest = weights[0] + outputs[0].max(), self.hardware.memories[0]
        if needed > slowest.capacity:
            nowhere = needed > self.capacities.max()
            raise InputError(
                f"{self.workload.name} {'fits in no memory' if nowhere else 'overflows the slowest memory'}: "
                f"it needs {format_bytes(needed)} ({format_bytes(weights[0])} of it for weights), and "
                f"{slowest.name} holds {format_bytes(slowest.capacity)}. The slowest memory takes whatever "
                "overflows the others, so raise its capacity, or shrink the model or its batch."
            )


def _left_over(sizes: list[int], room: float) -> list[int]:
    """The positions of the sizes that first fit leaves out."""
    left = []
    for position, size in enumerate(sizes):
        if size <= room:
            room -= size
        else:
            left.append(position)
    return left

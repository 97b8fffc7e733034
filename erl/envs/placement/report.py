"""Write a map as a table, and draw it with each memory's use over the schedule."""

import csv
from pathlib import Path

import numpy as np

from erl.envs.placement.hardware import format_bytes
from erl.envs.placement.simulator import Simulator
from trackers.cells import keep_as_text


def write_placement(simulator: Simulator, placement: np.ndarray, path: Path) -> None:
    """A row per node in schedule order. A node without weights has an empty `weights` cell."""
    names = [keep_as_text(memory.name) for memory in simulator.hardware.memories]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["node", "kind", "weights", "output", "weight_bytes", "output_bytes"])
        for op, (weights, output) in zip(simulator.workload.operators, placement, strict=True):
            weight_memory = names[weights] if op.weight_bytes else ""
            writer.writerow(
                [
                    keep_as_text(op.name),
                    op.kind,
                    weight_memory,
                    names[output],
                    op.weight_bytes,
                    op.output_bytes,
                ]
            )


def draw_placement(simulator: Simulator, placement: np.ndarray, speedup: float, path: Path) -> None:
    """Each tensor as a bar in the colour of its memory, above one panel of use per memory."""
    import matplotlib

    # A dollar sign in a name is a dollar sign.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        _draw(simulator, placement, speedup, path)


def _draw(simulator: Simulator, placement: np.ndarray, speedup: float, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    workload, memories = simulator.workload, simulator.hardware.memories
    figure = Figure(figsize=(10, 3.4 + 1.4 * len(memories)), layout="constrained")
    axes = figure.subplots(2 + len(memories), sharex=True)
    steps, borders = np.arange(len(workload)), np.arange(len(workload) + 1) - 0.5
    for part, label in enumerate(("Weights", "Outputs")):
        axes[part].bar(steps, workload.sizes[:, part] / 1e6, color=[f"C{m}" for m in placement[:, part]])
        axes[part].set_ylabel(f"{label} (MB)")
    weights, outputs = (use / 1e6 for use in simulator.usage(placement))
    for index, (memory, axis) in enumerate(zip(memories, axes[2:], strict=True)):
        total, colour = weights[index] + outputs[index], f"C{index}"
        axis.stairs(np.full(len(steps), weights[index]), borders, fill=True, color=colour, alpha=0.35)
        axis.stairs(total, borders, baseline=weights[index], fill=True, color=colour)
        # A limit far above the use would flatten the curve.
        if memory.capacity / 1e6 <= 10 * total.max():
            axis.axhline(memory.capacity / 1e6, color="black", linestyle="--", linewidth=1)
        peak = f"peak {format_bytes(total.max() * 1e6)} of {format_bytes(memory.capacity)}"
        axis.set_title(f"{memory.name}: {peak} (pale: weights; solid: live outputs)", loc="left", fontsize=9)
        axis.set_ylabel("In use (MB)")
        axis.set_ylim(bottom=0)
    axes[-1].set(xlabel="Step of the schedule", xlim=(borders[0], borders[-1]))
    # The space keeps matplotlib from dropping a name that starts with an underscore.
    handles = [Patch(color=f"C{index}", label=f" {memory.name}") for index, memory in enumerate(memories)]
    figure.legend(handles=handles, loc="outside upper right", ncols=len(memories), frameon=False)
    figure.suptitle(f"{workload.name}: speed-up {speedup:.3f} over the heuristic", x=0.06, ha="left")
    figure.savefig(path, dpi=120)

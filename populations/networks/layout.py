"""Names and roles for the slices of a flat genome."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

Role = Literal["weight", "bias", "buffer", "temperature"]
REAL, BITS, PERMUTATION = "real", "bits", "permutation"


@dataclass(frozen=True)
class Segment:
    """One slice. A weight is `[inputs, neurons]`; a bias belongs to the weight just before it."""

    name: str
    role: Role
    shape: tuple[int, ...]
    start: int

    @cached_property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)

    def view(self, genomes: np.ndarray) -> np.ndarray:
        """This segment of `[..., genes]` as `[..., *shape]`, sharing its memory."""
        return genomes[..., self.start : self.stop].reshape(*genomes.shape[:-1], *self.shape)


@dataclass(frozen=True)
class Layout:
    """The segments of a genome, in order.

    For plain vectors, `span` is the width of each gene's range, and `bounds` any (lowest, highest) genes.
    `genome` is real, bits or permutation.
    """

    segments: tuple[Segment, ...] = ()
    span: np.ndarray | float = field(default=1.0, compare=False)
    bounds: tuple[np.ndarray, np.ndarray] | None = field(default=None, compare=False)
    genome: str = REAL

    @cached_property
    def size(self) -> int:
        return self.segments[-1].stop if self.segments else 0

    def fault(self, genomes: np.ndarray) -> str | None:
        """What these are, if they are not genomes of this kind."""
        if genomes.dtype.kind not in "fiub" or np.count_nonzero(np.isfinite(genomes)) < genomes.size:
            return "genes that are not finite numbers"
        if self.genome == BITS and not ((genomes == 0) | (genomes == 1)).all():
            return "genes that are not 0 or 1"
        if self.genome == PERMUTATION and not (np.sort(genomes) == np.arange(self.size)).all():
            return f"genomes that do not hold each number from 0 to {self.size - 1} once"
        return None

    def extended(self, parts: Iterable[tuple[str, Role, tuple[int, ...]]]) -> "Layout":
        segments, start = list(self.segments), self.size
        for name, role, shape in parts:
            segments.append(Segment(name, role, shape, start))
            start = segments[-1].stop
        return Layout(tuple(segments))

    def views(self, genomes: np.ndarray) -> list[np.ndarray]:
        return [segment.view(genomes) for segment in self.segments]


def layered(shapes: Iterable[tuple[int, int]]) -> Layout:
    """A weight and a bias for each layer's (inputs, neurons)."""
    layout = Layout()
    for index, shape in enumerate(shapes):
        layout = layout.extended(
            [(f"weight{index}", "weight", shape), (f"bias{index}", "bias", (1, shape[1]))]
        )
    return layout


def initial_weights(layout: Layout, rng: np.random.Generator) -> np.ndarray:
    genome = np.zeros(layout.size, np.float32)
    for weight in layout.views(genome)[::2]:
        weight[:] = rng.normal(0, len(weight) ** -0.5, weight.shape)
    return genome

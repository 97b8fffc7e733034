"""Derivatives of a layered genome, for the operators that look at behaviour."""

import numpy as np

from populations.networks.layout import Layout


def forward(layout: Layout, genomes: np.ndarray, states: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each layer's inputs, and the outputs `[members, N, outputs]`, for states `[N, inputs]`."""
    inputs: list[np.ndarray] = []
    values = states[None]
    for segment in layout.segments:
        if segment.role == "bias":
            values += segment.view(genomes)
        else:
            inputs.append(np.maximum(values, 0) if inputs else values)
            values = inputs[-1] @ segment.view(genomes)
    return inputs, values


def backward(layout: Layout, genomes: np.ndarray, inputs: list[np.ndarray], slope: np.ndarray) -> np.ndarray:
    """The gradient `[members, genes]` of `sum(slope * outputs)` for each member."""
    gradient, layer = np.empty_like(genomes), len(inputs)
    for segment in reversed(layout.segments):
        if segment.role == "bias":
            segment.view(gradient)[:] = slope.sum(axis=1, keepdims=True)
            continue
        layer -= 1
        segment.view(gradient)[:] = inputs[layer].mT @ slope
        if layer:
            slope = (slope @ segment.view(genomes).mT) * (inputs[layer] > 0)
    return gradient

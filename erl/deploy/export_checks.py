"""Checking that an exported policy acts as the engine does."""

from typing import Any

import numpy as np

from erl.envs.actions import ActionCodec
from erl.envs.spaces import ObservationCodec
from populations.networks.acting import Actor, allowed_choices
from populations.networks.normaliser import Scaling
from populations.networks.protocol import ArrayNetwork

# Convolutions sum many more terms, and each library in its own order.
TOLERANCE, MODULE_TOLERANCE = 1e-5, 1e-3
PROBES = 256


def input_type(leaf: dict[str, Any]) -> type:
    if "picture" in leaf and leaf["picture"]["bytes"]:
        return np.uint8
    if "offsets" in leaf:
        return np.float64
    return np.int64 if leaf["kind"] == "one_hot" else np.float32


def compare_actions(
    actor: Actor, actions: ActionCodec, inputs: np.ndarray, outputs: np.ndarray, exported: np.ndarray
) -> tuple[float, float]:
    """How far the `exported` actions are from those of the engine's `outputs`, and how far they may be.

    Both are shares of the action range, or of the logits.
    """
    if isinstance(network := actor.network, ArrayNetwork):
        # Very large weights cancel, and then the engine's own float32 sums are no closer than this.
        precise, tolerance = network.outputs_on(actor.weights.astype(float), inputs.astype(float)), TOLERANCE
    else:
        precise, tolerance = outputs, MODULE_TOLERANCE
    if actions.head.discrete:
        return _choice_difference(actions, outputs, exported, inputs), tolerance
    rounding = np.abs(np.tanh(outputs) - np.tanh(precise)).max() / 2
    return _action_difference(actions, outputs, exported), max(tolerance, 10 * rounding)


def probe_observations(
    observations: ObservationCodec, scaling: Scaling, choices: tuple[int, ...]
) -> list[np.ndarray]:
    """Observations like those seen in training, and some far enough out to be clipped."""
    rng, parts = np.random.default_rng(0), []
    masks = _masks(choices) if observations.mask.stop else np.zeros(0)
    for leaf, columns in zip(observations.leaves, observations.slices, strict=True):
        if leaf["kind"] == "one_hot":
            values = leaf["start"] + rng.integers(leaf["choices"], size=(PROBES, len(leaf["choices"])))
        elif "mask" in leaf:
            values = masks[
                :, columns.start - observations.mask.start : columns.stop - observations.mask.start
            ]
        elif "picture" in leaf:
            shades = rng.integers(256, size=(PROBES, columns.stop - columns.start), dtype=np.uint8)
            values = shades * np.float32(1.001 / 255 / scaling.scale[columns.start])
        elif leaf["kind"] == "binary":
            values = rng.integers(2, size=(PROBES, columns.stop - columns.start))
        else:
            noise = rng.standard_normal((PROBES, columns.stop - columns.start))
            noise[::16] *= 10
            values = observations.typical(scaling.shift)[columns] + noise / scaling.scale[columns]
        parts.append(values.reshape(PROBES, *leaf["shape"]).astype(input_type(leaf)))
    return parts


def _masks(choices: tuple[int, ...]) -> np.ndarray:
    """Random ones, which allow each factor at least one choice."""
    draws = [np.random.default_rng(count).random((PROBES, count)) for count in choices]
    return np.hstack([each >= np.minimum(0.5, each.max(axis=1, keepdims=True)) for each in draws])


def _choice_difference(
    actions: ActionCodec, outputs: np.ndarray, exported: np.ndarray, inputs: np.ndarray
) -> float:
    """How far the exported choice's logit is below the best one. A near tie may go either way."""
    logits = outputs.reshape(PROBES, actions.head.size, -1) + actions.head.padding
    if actions.head.mask_at is not None:
        logits = np.where(allowed_choices(actions.head, inputs), logits, -1e29)
    choices = exported.astype(np.int64) - actions.start
    if ((choices < 0) | (choices >= actions.head.choices)).any():
        return 1.0
    behind = logits.max(axis=2) - np.take_along_axis(logits, choices[..., None], axis=2)[..., 0]
    return float((behind / np.maximum(np.abs(outputs).max(axis=1, keepdims=True), 1)).max())


def _action_difference(actions: ActionCodec, outputs: np.ndarray, exported: np.ndarray) -> float:
    """The largest gap as a share of the range, beyond what rounding to the action's type explains."""
    wanted = np.tanh(outputs) * actions.half + actions.middle
    rounding = np.spacing(np.abs(exported)) if actions.dtype.kind == "f" else 0.5
    gaps = np.maximum(np.abs(exported - wanted) - rounding, 0)
    return float((gaps / np.where(actions.half > 0, 2 * actions.half, 1)).max())

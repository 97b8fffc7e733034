"""Writing a policy as one ONNX file, once onnxruntime has been seen to act as the engine does."""

from pathlib import Path

import numpy as np
import onnxruntime

from erl import storage
from erl.deploy.onnx_model import NEXT_STATE, OUTPUT, STATE, build_model, input_name, input_type
from erl.envs.actions import ActionCodec
from erl.envs.spaces import ObservationCodec
from erl.errors import RunError
from erl.masking import shareable
from erl.policies.policy import Policy, parts_of, policy_tree, with_info
from populations.networks.acting import allowed_choices
from populations.networks.normaliser import Scaling
from populations.networks.protocol import ArrayNetwork

# Convolutions sum many more terms, and each library in its own order.
TOLERANCE, MODULE_TOLERANCE = 1e-5, 1e-3
PROBES = 256


def write_onnx(policy: Policy, path: Path) -> float:
    """Returns the largest difference from the engine, as a share of the action range or of the logits."""
    actor, observations, actions = parts_of(policy)
    shared = with_info(policy, shareable(policy_tree(policy)["info"]))
    network, model = actor.network, build_model(shared).SerializeToString()
    parts = _probes(observations, actor.scaling, actions.head.choices)
    feeds = {
        input_name(observations, leaf): part for leaf, part in zip(observations.leaves, parts, strict=True)
    }
    inputs = actor.scaling(observations.encode_parts(parts, batched=True))
    memory, drift = np.zeros((len(inputs), network.memory), np.float32), 0.0
    if network.memory:
        passes = network.passes([actor.weights] * len(inputs))
        passes(inputs[::-1].copy(), memory)  # so that there is something to remember
        exported, state = run_model(model, feeds | {STATE: memory}, [OUTPUT, NEXT_STATE])
        outputs = passes(inputs, memory)[0]
        drift = float(np.abs(state - memory).max() / max(np.abs(memory).max(), 1))
    else:
        (exported,), outputs = run_model(model, feeds, [OUTPUT]), network.outputs_on(actor.weights, inputs)
    exported = exported.reshape(len(inputs), -1)

    if isinstance(network, ArrayNetwork):
        # Very large weights cancel, and then the engine's own float32 sums are no closer than this.
        precise, tolerance = network.outputs_on(actor.weights.astype(float), inputs.astype(float)), TOLERANCE
    else:
        precise, tolerance = outputs, MODULE_TOLERANCE
    if actions.head.discrete:
        difference, rounding = _choice_difference(actions, outputs, exported, inputs), 0.0
    else:
        difference = _action_difference(actions, outputs, exported)
        rounding = np.abs(np.tanh(outputs) - np.tanh(precise)).max() / 2
    if not (difference := max(difference, drift)) <= max(tolerance, 10 * rounding):
        raise RunError(
            f"onnxruntime {onnxruntime.__version__} differs from the engine by {difference:.2g} of the "
            f"action range, so {path} was not written. Try another onnxruntime, or use erl.load_policy."
        )
    storage.write_atomically(path, model)
    return difference


def run_model(model: bytes, feeds: dict[str, np.ndarray], names: list[str]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        return list(
            onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run(names, feeds)
        )
    except Exception as error:  # its errors share no narrower base
        raise RunError(
            f"onnxruntime cannot run the exported policy, so nothing was written: {error}. In a network of "
            "your own, take the batch's size from x.shape[0], not from len(x)."
        ) from error


def _probes(observations: ObservationCodec, scaling: Scaling, choices: tuple[int, ...]) -> list[np.ndarray]:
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

"""Writing a policy as one ONNX file, once onnxruntime has been seen to act as the engine does."""

from pathlib import Path

import numpy as np
import onnxruntime

from erl import storage
from erl.deploy.export_checks import compare_actions, probe_observations
from erl.deploy.onnx_model import NEXT_STATE, OUTPUT, STATE, build_model, input_name
from erl.errors import RunError
from erl.masking import shareable
from erl.policies.policy import Policy, parts_of, policy_tree, with_info


def write_onnx(policy: Policy, path: Path) -> float:
    """Returns the largest difference from the engine, as a share of the action range or of the logits."""
    actor, observations, actions = parts_of(policy)
    shared = with_info(policy, shareable(policy_tree(policy)["info"]))
    network, model = actor.network, build_model(shared).SerializeToString()
    parts = probe_observations(observations, actor.scaling, actions.head.choices)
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

    difference, tolerance = compare_actions(actor, actions, inputs, outputs, exported)
    if not (difference := max(difference, drift)) <= tolerance:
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

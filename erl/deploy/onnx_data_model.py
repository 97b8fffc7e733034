"""Writing a generator or a predictor as one ONNX file, once onnxruntime has been seen to give its results."""

import json
from pathlib import Path

import numpy as np
import onnx
import torch

from erl import storage
from erl.data.export import ExportedModel
from erl.data.gan.export import ExportedGenerator
from erl.data.gan.model import Generator
from erl.data.supervised.export import ExportedPredictor
from erl.data.supervised.model import Predictor
from erl.deploy.export_checks import MODULE_TOLERANCE, PROBES
from erl.deploy.onnx_export import run_model
from erl.deploy.onnx_model import OPSET
from erl.deploy.onnx_module import traced_model
from erl.errors import RunError

# A near tie between classes, or a value halfway between two steps, may be rounded either way.
_MOST_MISMATCHED_SHARE = 0.03


def write_model_onnx(model: Generator | Predictor, path: Path) -> str:
    """Returns a sentence on the file's input and outputs."""
    module: ExportedModel = (
        ExportedPredictor(model) if isinstance(model, Predictor) else ExportedGenerator(model)
    )
    examples = module.eval().example_inputs(PROBES, np.random.default_rng(0))
    expected, inputs = module.expected(examples), torch.tensor(examples, dtype=module.input_dtype)
    exported = traced_model(module, {module.input_name: inputs[:2]}, list(expected), OPSET, "this model")
    metadata = {name: model.tree[name] for name in ("coder", "target", "info") if name in model.tree}
    onnx.helper.set_model_props(exported, {"erl": json.dumps(metadata)})
    content = exported.SerializeToString()

    outputs = run_model(content, {module.input_name: inputs.numpy()}, list(expected))
    for (name, wanted), found in zip(expected.items(), outputs, strict=True):
        matches = np.abs(found - wanted.values) <= MODULE_TOLERANCE * wanted.scale + wanted.rounding
        if (~matches).mean(axis=0).max() > _MOST_MISMATCHED_SHARE:
            raise RunError(
                f"onnxruntime's output {name!r} differs from the model's, so {path} was not written. Use "
                "erl.load_model."
            )
    storage.write_atomically(path, content)
    shape = ", ".join(map(str, ["batch", *examples.shape[1:]]))
    return (
        f"It takes {module.input_name} [{shape}] of {inputs.numpy().dtype}, and gives {', '.join(expected)}."
    )

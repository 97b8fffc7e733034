"""A model of data as one ONNX file, in the data's own units."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from scipy.special import ndtr, ndtri, softmax
from torch import Tensor, nn

from erl import storage
from erl.data.coding import Coder, step_of
from erl.data.gan.generator import SIGNS, network_of, rows_from
from erl.data.model import Model, tree_of
from erl.data.supervised.predictor import Predictor, ensemble_of
from erl.data.tables import Table
from erl.deploy.onnx_export import MODULE_TOLERANCE, PROBES, run_model
from erl.deploy.onnx_model import OPSET
from erl.deploy.onnx_module import traced_model
from erl.errors import RunError
from erl.policies.torch_policy import mlp_module
from populations.networks.normaliser import CLIP


def _precision(coder: Coder) -> torch.dtype:
    """Double where float32 is too coarse for a column, as it is for Unix seconds and for long codes."""

    def is_too_fine(column: dict[str, Any]) -> bool:
        largest = max(map(abs, (column["low"], column["high"], *column.get("spikes", ()))))
        return bool(largest > min(1000 * column["scale"], 2**24 if column["whole"] else 1e30))

    return (
        torch.float64
        if any(is_too_fine(each) for each in coder.columns if "scale" in each)
        else torch.float32
    )


class _Ensemble(nn.Module):
    """A category is given as its place among the column's choices, and a date as seconds since 1970."""

    input_name = "samples"

    def __init__(self, model: Predictor) -> None:
        super().__init__()
        ensemble, self._coder, self._model = ensemble_of(model), Coder(tree_of(model)["coder"]), model
        self.members = nn.ModuleList(map(ensemble.network.holding, ensemble.genomes))
        self._belief, self._sharpness = ensemble.belief, torch.tensor(ensemble.sharpness)
        self.input_type = _precision(self._coder)

    def probes(self, rng: np.random.Generator) -> np.ndarray:
        """Samples that the data could have held."""
        coder = self._coder
        rows = rng.random((PROBES, coder.size)) if coder.shape else rng.standard_normal((PROBES, coder.size))
        return coder.amounts(rows).reshape(PROBES, *coder.shape or [-1])

    def expected(self, samples: np.ndarray) -> dict[str, tuple[np.ndarray, Any]]:
        """What `predict` gives for each output, and the size by which to judge a difference."""
        target = tree_of(self._model)["target"]
        found = self._model.predict(samples if self._coder.shape else self._coder.table_of(samples))
        expected = {name: found[name].to_numpy() for name in ("prediction", "uncertainty", "disagreement")}
        if "choices" in target:
            expected["prediction"] = np.array(
                [target["choices"].index(str(each)) for each in found["prediction"]]
            )
            expected["p"] = found[[f"p_{each}" for each in target["choices"]]].to_numpy()
        sizes = dict.fromkeys(expected, target.get("scale", 1))
        if dates := target.get("dates"):  # `predict` rounds them
            expected["prediction"] = Table(found, "the predictions").seconds("prediction", dates["format"])
            sizes["prediction"] += dates["step"] / MODULE_TOLERANCE
        return {name: (each, sizes[name]) for name, each in expected.items()}

    def _rows(self, samples: Tensor) -> Tensor:
        if self._coder.shape:
            low, high = self._coder.description["low"], self._coder.description["high"]
            return (samples.flatten(1) - low) / (high - low or 1)
        parts = [
            values == torch.arange(len(column["choices"]))
            if "choices" in column
            else ((values - _exact(column["shift"], values)) / _exact(column["scale"], values))
            .float()
            .clamp(-CLIP, CLIP)
            for column, values in zip(self._coder.columns, samples.split(1, dim=1), strict=True)
        ]
        return torch.cat([each.float() for each in parts], dim=1)

    def forward(self, samples: Tensor) -> dict[str, Tensor]:
        rows = self._rows(samples)
        outputs = torch.stack([member(rows) for member in self.members])
        return self._belief.predictions(self._belief.sharpened(outputs, self._sharpness))


class _Drawing(nn.Module):
    """From standard normal noise: one number picks the code, and the last ones any categories."""

    input_name, input_type = "noise", torch.float32

    def __init__(self, tree: dict[str, Any]) -> None:
        super().__init__()
        self._tree, self._coder, self._latent = tree, Coder(tree["coder"]), tree["latent"]
        self.network, self._signs = mlp_module(network_of(tree), tree["weights"]), torch.tensor(SIGNS)
        self._edges = torch.tensor(ndtri(softmax(tree["prior"]).cumsum()[:-1]), dtype=torch.float32)
        self._widths = [1, self._latent, *(part.stop - part.start for part in self._coder.categories)]

    def probes(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((PROBES, sum(self._widths)))

    def expected(self, noise: np.ndarray) -> dict[str, tuple[np.ndarray, Any]]:
        """What `sample` makes of the same draws, and the size by which to judge a difference."""
        coder, (picker, latents, *rest) = self._coder, np.split(noise, np.cumsum(self._widths)[:-1], axis=1)
        codes = softmax(self._tree["prior"]).cumsum()[:-1].searchsorted(ndtr(picker[:, 0]))
        gumbels = (-np.log(-np.log(ndtr(each))) for each in rest)
        amounts = coder.amounts(
            rows_from(self._tree, np.hstack([SIGNS[codes], latents], dtype=np.float32), gumbels)
        )
        if coder.shape:
            return {"samples": (amounts.reshape(-1, *coder.shape), np.ptp(amounts))}
        return {"samples": (amounts, np.array([each.get("scale", 1) for each in coder.columns]))}

    def forward(self, noise: Tensor) -> dict[str, Tensor]:
        coder, (picker, latents, *rest) = self._coder, noise.split(self._widths, dim=1)
        rows = self.network(torch.cat([self._signs[(picker > self._edges).long().sum(1)], latents], dim=1))
        if coder.shape:
            low, high = coder.description["low"], coder.description["high"]
            pixels = _within(rows.sigmoid() * (high - low) + low, coder.description)
            return {"samples": pixels.unflatten(1, coder.shape)}
        chosen = {}
        for part, own in zip(coder.categories, rest, strict=True):
            uniform = ((1 + (own / 2**0.5).erf()) / 2).clamp(1e-7, 1 - 1e-7)
            chosen[part.stop] = (rows[:, part] - (-uniform.log()).log()).argmax(1)
        columns, precision = [], _precision(coder)
        for column, part in zip(coder.columns, coder.slices, strict=True):
            if "choices" in column:
                columns.append(chosen[part.stop].to(precision))
                continue
            values = rows[:, part.start].to(precision)
            values = _within(
                values * _exact(column["scale"], values) + _exact(column["shift"], values), column
            )
            if "spikes" in column:
                spikes = _exact([0, *column["spikes"]], values)[chosen[part.stop]]
                values = torch.where(chosen[part.stop] > 0, spikes, values)
            columns.append(values)
        return {"samples": torch.stack(columns, dim=1)}


def _exact(number: Any, like: Tensor) -> Tensor:
    """The exporter would write a Python number as float32."""
    return torch.tensor(np.atleast_1d(number), dtype=like.dtype)


def _within(values: Tensor, column: dict[str, Any]) -> Tensor:
    values = values.maximum(_exact(column["low"], values)).minimum(_exact(column["high"], values))
    if not (step := step_of(column)):
        return values
    if step >= 1:
        return (values / _exact(step, values)).round() * _exact(step, values)
    return (values * _exact(round(1 / step), values)).round() / _exact(round(1 / step), values)


def write_model_onnx(model: Model, path: Path) -> str:
    """Returns a remark on its input and outputs."""
    tree = tree_of(model)
    module = (_Ensemble(model) if isinstance(model, Predictor) else _Drawing(tree)).eval()
    probes = module.probes(np.random.default_rng(0))
    wanted, given = module.expected(probes), torch.tensor(probes, dtype=module.input_type)
    exported = traced_model(module, {module.input_name: given[:2]}, list(wanted), OPSET, "this model")
    facts = {name: tree[name] for name in ("coder", "target", "info") if name in tree}
    onnx.helper.set_model_props(exported, {"erl": json.dumps(facts)})
    content = exported.SerializeToString()
    found = run_model(content, {module.input_name: given.numpy()}, list(wanted))
    for (name, (own, size)), theirs in zip(wanted.items(), found, strict=True):
        # A near tie between classes, or a value near a half, may go either way.
        is_off = ~(np.abs(theirs - own) <= MODULE_TOLERANCE * size)
        if is_off.mean(axis=0).max() > 0.03:
            raise RunError(
                f"onnxruntime gives another {name}, so {path} was not written. Use erl.load_model."
            )
    storage.write_atomically(path, content)
    shape = ", ".join(map(str, ["batch", *probes.shape[1:]]))
    return f"It takes {module.input_name} [{shape}] of {given.numpy().dtype}, and gives {', '.join(wanted)}."

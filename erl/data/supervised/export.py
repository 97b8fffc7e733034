"""A predictor as one torch module, from samples in the data's own units to predictions."""

import numpy as np
import torch
from torch import Tensor, nn

from erl.data.export import Expected, ExportedModel, double, table_dtype
from erl.data.supervised.model import Predictor
from erl.tables import Table
from populations.networks.normaliser import CLIP


class ExportedPredictor(ExportedModel):
    """A category is given as its index in the column's choices, and a date as seconds since 1970."""

    input_name = "samples"

    def __init__(self, model: Predictor) -> None:
        super().__init__()
        ensemble = model.ensemble
        self._model, self._coder, self._likelihood = model, model.coder, ensemble.likelihood
        self._sharpness = torch.tensor(ensemble.sharpness)
        self.members = nn.ModuleList(map(ensemble.network.module_with, ensemble.genomes))
        self.input_dtype = table_dtype(model.coder)

    def forward(self, samples: Tensor) -> dict[str, Tensor]:
        rows = self._encode(samples)
        outputs = torch.stack([member(rows) for member in self.members])
        return self._likelihood.predictions(self._likelihood.sharpened(outputs, self._sharpness))

    def _encode(self, samples: Tensor) -> Tensor:
        if self._coder.shape:
            low, high = self._coder.description["low"], self._coder.description["high"]
            return (samples.flatten(1) - low) / (high - low or 1)
        parts = []
        for column, values in zip(self._coder.columns, samples.split(1, dim=1), strict=True):
            if "choices" in column:
                parts.append((values == torch.arange(len(column["choices"]))).float())
            else:
                standardised = (values.double() - double(column["shift"])) / double(column["scale"])
                parts.append(standardised.float().clamp(-CLIP, CLIP))
        return torch.cat(parts, dim=1)

    def example_inputs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Samples that the data could have held."""
        coder = self._coder
        rows = rng.random((count, coder.size)) if coder.shape else rng.standard_normal((count, coder.size))
        return coder.in_data_units(rows).reshape(count, *coder.shape or [-1])

    def expected(self, inputs: np.ndarray) -> dict[str, Expected]:
        """What `predict` gives for the same samples, written as a user's table would have them."""
        target = self._model.tree["target"]
        found = self._model.predict(inputs if self._coder.shape else self._coder.as_table(inputs))
        scale, names = target.get("scale", 1), ("prediction", "uncertainty", "disagreement")
        expected = {name: Expected(found[name].to_numpy(), scale) for name in names}
        if choices := target.get("choices"):
            indices = np.array([choices.index(str(each)) for each in found["prediction"]])
            expected["prediction"] = Expected(indices, 1)
            expected["p"] = Expected(found[[f"p_{each}" for each in choices]].to_numpy(), 1)
        elif dates := target.get("dates"):
            seconds = Table(found, "the predictions").seconds("prediction", dates["format"])
            expected["prediction"] = Expected(seconds, scale, rounding=dates["step"])
        return expected

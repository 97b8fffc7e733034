"""A generator as one torch module, from standard normal noise to samples in the data's own units."""

import numpy as np
import torch
from scipy.special import ndtr, ndtri, softmax
from torch import Tensor

from erl.data.coding import resolution_of
from erl.data.columns import Description
from erl.data.export import Expected, ExportedModel, double, table_dtype
from erl.data.gan.generator import CODE_SIGNS, generate_rows, network_of
from erl.data.gan.model import Generator
from erl.policies.torch_policy import mlp_module


class ExportedGenerator(ExportedModel):
    """The noise has a number that picks the code, then the latents, then one for each one-hot entry."""

    input_name, input_dtype = "noise", torch.float32

    def __init__(self, model: Generator) -> None:
        super().__init__()
        self._tree, self._coder = model.tree, model.coder
        self.network = mlp_module(network_of(model.tree), model.tree["weights"])
        self._code_signs = torch.tensor(CODE_SIGNS)
        self._cumulative_prior = softmax(model.tree["prior"]).cumsum()[:-1]
        self._code_thresholds = torch.tensor(ndtri(self._cumulative_prior), dtype=torch.float32)
        one_hot_widths = [part.stop - part.start for part in model.coder.one_hot_slices]
        self._noise_widths = [1, model.tree["latent"], *one_hot_widths]

    def forward(self, noise: Tensor) -> dict[str, Tensor]:
        coder, (code_noise, latents, *choice_noises) = self._coder, noise.split(self._noise_widths, dim=1)
        codes = (code_noise > self._code_thresholds).long().sum(1)
        rows = self.network(torch.cat([self._code_signs[codes], latents], dim=1))
        if coder.shape:
            low, high = coder.description["low"], coder.description["high"]
            pixels = _clipped_and_rounded((rows.sigmoid() * (high - low) + low).double(), coder.description)
            return {"samples": pixels.float().unflatten(1, coder.shape)}
        chosen = {}  # by the end of the column's slice
        for part, normal in zip(coder.one_hot_slices, choice_noises, strict=True):
            uniform = ((1 + (normal / 2**0.5).erf()) / 2).clamp(1e-7, 1 - 1e-7)
            chosen[part.stop] = (rows[:, part] - (-uniform.log()).log()).argmax(1)  # the Gumbel-max trick
        columns = []
        for column, part in zip(coder.columns, coder.slices, strict=True):
            if "choices" in column:
                columns.append(chosen[part.stop].double())
                continue
            values = rows[:, part.start].double() * double(column["scale"]) + double(column["shift"])
            values = _clipped_and_rounded(values, column)
            if "point_masses" in column:
                masses = double([0, *column["point_masses"]])[chosen[part.stop]]
                values = torch.where(chosen[part.stop] > 0, masses, values)
            columns.append(values)
        return {"samples": torch.stack(columns, dim=1).to(table_dtype(coder))}

    def example_inputs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((count, sum(self._noise_widths)))

    def expected(self, inputs: np.ndarray) -> dict[str, Expected]:
        """What `sample` makes of the same random draws."""
        coder = self._coder
        code_noise, latents, *choice_noises = np.split(inputs, np.cumsum(self._noise_widths)[:-1], axis=1)
        codes = self._cumulative_prior.searchsorted(ndtr(code_noise[:, 0]))
        gumbels = (-np.log(-np.log(ndtr(each))) for each in choice_noises)
        rows = generate_rows(self._tree, np.hstack([CODE_SIGNS[codes], latents], dtype=np.float32), gumbels)
        values = coder.in_data_units(rows)
        if coder.shape:
            return {"samples": Expected(values.reshape(-1, *coder.shape), np.ptp(values))}
        return {"samples": Expected(values, np.array([each.get("scale", 1) for each in coder.columns]))}


def _clipped_and_rounded(values: Tensor, column: Description) -> Tensor:
    values, step = (
        values.maximum(double(column["low"])).minimum(double(column["high"])),
        resolution_of(column),
    )
    if step >= 1:
        return (values / double(step)).round() * double(step)
    if step:
        return (values * double(round(1 / step))).round() / double(round(1 / step))
    return values

"""What the exports of a generator and of a predictor share."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from erl.data.coding import Coder
from erl.data.columns import Description


class Expected(NamedTuple):
    """What the model itself gives. An export may differ by a small share of `scale`, plus `rounding`."""

    values: np.ndarray
    scale: Any
    rounding: float = 0.0


class ExportedModel(nn.Module):
    """A model as a torch module that can be traced. Its `forward` takes one tensor, and returns a dict."""

    input_name: str
    input_dtype: torch.dtype

    @abstractmethod
    def example_inputs(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def expected(self, inputs: np.ndarray) -> dict[str, Expected]:
        """For each output, in order."""


def table_dtype(coder: Coder) -> torch.dtype:
    """float64 if float32 is too coarse for a column, as it is for Unix seconds and for long codes."""
    needs_double = any(_is_too_fine_for_float32(each) for each in coder.columns if "scale" in each)
    return torch.float64 if needs_double else torch.float32


def _is_too_fine_for_float32(column: Description) -> bool:
    largest = max(map(abs, (column["low"], column["high"], *column.get("point_masses", ()))))
    # float32 holds whole numbers exactly up to 2**24, and other numbers to about seven digits.
    return bool(largest > (2**24 if column["whole"] else min(1000 * column["scale"], 1e30)))


def double(numbers: Any) -> Tensor:
    """A constant that stays float64. The exporter would write a Python number as float32."""
    return torch.tensor(np.atleast_1d(numbers), dtype=torch.float64)

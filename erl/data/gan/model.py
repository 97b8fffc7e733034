"""What a GAN's run leaves: a generator that samples in the form of its training data."""

import operator
from typing import Any

import numpy as np
import pandas as pd

from erl.data.dataset import Dataset
from erl.data.gan.generator import draw_rows
from erl.data.gan.mmd import MOST_SAMPLES, Mmd
from erl.data.model import Model
from erl.data.options import GanOptions
from erl.errors import InputError
from erl.seeds import Seeds

_MOST_NUMBERS = 100_000_000


class Generator(Model):
    options_type, score_name = GanOptions, "negated MMD²"

    def sample(self, count: int, seed: int = 0) -> pd.DataFrame | np.ndarray:
        """A table with the data's columns and units, or an array of pictures like the data's."""
        most = _MOST_NUMBERS // max(self.coder.size, 10)
        if not 1 <= operator.index(count) <= most:
            raise InputError(
                f"The count must be from 1 to {most:,}, not {count:,}. For more, use more seeds."
            )
        return self.coder.decode(draw_rows(self.tree, count, Seeds(seed).rng("samples")))

    def sample_pictures(self, count: int, seed: int = 0) -> np.ndarray:
        """As `sample`, but always an array, even if the training pictures were the rows of a table."""
        samples = self.sample(count, seed)
        pixels = samples[self.coder.names] if self.coder.columns else samples
        return np.asarray(pixels).reshape(count, *self.coder.shape)

    def test_score(self, data: Dataset) -> dict[str, Any]:
        """The squared MMD from the test part, negated so that higher is better."""
        real = data.test.rows[:MOST_SAMPLES]
        drawn = draw_rows(self.tree, MOST_SAMPLES, Seeds(self.info["seed"]).rng("test"))
        squared, error = Mmd(real)(drawn)
        return {"mean": -squared, "std": error, "samples": len(real), "info": {}}

"""A GAN's generator. It draws in NumPy, so that using one needs no torch."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from erl.data.coding import Coder
from erl.data.model import Model
from erl.errors import InputError
from erl.seeds import Seeds
from populations.networks.mlp import Mlp
from populations.networks.protocol import ActionHead

MOST_NUMBERS = 100_000_000
_CHUNK, _BITS = 4096, 8
CODES = 2**_BITS
SIGNS = (np.arange(CODES)[:, None] >> np.arange(_BITS) & 1).astype(np.float32) * 2 - 1


def generator_network(latent: int, hidden: tuple[int, ...], coder: Coder) -> Mlp:
    return Mlp(_BITS + latent, tuple(hidden), ActionHead(coder.size))


def founder(network: Mlp, coder: Coder, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Its noise counts for little, so that each code starts as a point that can fall into a cluster.

    It starts around the data's `mean` row, since only its last bias can move all samples at once.
    """
    parts = network.layout.views(genome := network.initial(rng))
    parts[0][_BITS:] *= 0.2
    if coder.shape:
        parts[-1][:] = logit(mean.clip(0.02, 0.98))
    for columns in coder.categories:
        parts[-1][0, columns] = np.log(mean[columns] + 0.01)
    return genome


def network_of(model: dict[str, Any]) -> Mlp:
    return generator_network(model["latent"], model["hidden"], Coder(model["coder"]))


def drawn_latents(
    network: Mlp, prior: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Codes, drawn by the logits in `prior`, and the network's inputs: each code's signs, and normal noise.

    The codes let clusters part with no samples in between.
    """
    edges = np.exp(prior).cumsum()
    codes = edges[:-1].searchsorted(rng.random(count) * edges[-1])
    return codes, np.hstack([SIGNS[codes], rng.standard_normal((count, network.inputs - _BITS), np.float32)])


def drawn_rows(model: dict[str, Any], count: int, rng: np.random.Generator) -> np.ndarray:
    """Encoded samples, from a generator as it is stored."""
    latents = drawn_latents(network_of(model), model["prior"], count, rng)[1]
    categories = Coder(model["coder"]).categories
    return rows_from(
        model, latents, (rng.gumbel(size=(count, each.stop - each.start)) for each in categories)
    )


def rows_from(model: dict[str, Any], latents: np.ndarray, gumbels: Iterable[np.ndarray]) -> np.ndarray:
    """`gumbels` has the noise that picks each category."""
    coder, network = Coder(model["coder"]), network_of(model)
    parts, chunks = (
        network.layout.views(model["weights"]),
        np.split(latents, range(_CHUNK, len(latents), _CHUNK)),
    )
    rows = np.concatenate([network.forward(parts, chunk)[0] for chunk in chunks])
    for part, noise in zip(coder.categories, gumbels, strict=True):
        rows[:, part] = (rows[:, part] + noise).argmax(axis=1)[:, None] == np.arange(part.stop - part.start)
    rows[:, coder.gated] *= rows[:, [place + 1 for place in coder.gated]]
    return expit(rows) if coder.shape else rows


class Generator(Model):
    def sample(self, count: int, seed: int = 0) -> pd.DataFrame | np.ndarray:
        """A table with the data's columns and units, or an array of pictures like the data's."""
        coder = Coder(self._tree["coder"])
        if not 1 <= operator.index(count) <= (most := MOST_NUMBERS // max(coder.size, 10)):
            raise InputError(
                f"The count must be from 1 to {most:,}, not {count:,}. For more, use more seeds."
            )
        return coder.decode(drawn_rows(self._tree, count, Seeds(seed).rng("samples")))

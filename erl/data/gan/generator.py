"""The generator's network, and drawing encoded rows from it. This is NumPy, so that sampling needs no torch.

The network's input is a discrete code, given as signs, followed by normal noise. A continuous map from noise
alone would leave a trail of samples between clusters. With codes, the clusters can separate.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import expit, logit

from erl.data.coding import Coder
from populations.networks.mlp import Mlp
from populations.networks.protocol import ActionHead

_CODE_BITS = 8
CODES = 2**_CODE_BITS
CODE_SIGNS = (np.arange(CODES)[:, None] >> np.arange(_CODE_BITS) & 1).astype(np.float32) * 2 - 1
_CHUNK = 4096


def generator_network(latent: int, hidden: tuple[int, ...], coder: Coder) -> Mlp:
    return Mlp(_CODE_BITS + latent, tuple(hidden), ActionHead(coder.size))


def network_of(tree: dict[str, Any]) -> Mlp:
    """The network of a generator as it is stored."""
    return generator_network(tree["latent"], tree["hidden"], Coder(tree["coder"]))


def initial_weights(network: Mlp, coder: Coder, mean_row: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    genome = network.initial(rng)
    first_weight, *_, last_bias = network.layout.views(genome)
    # With little weight on the noise, each code starts as a point, which can move into one cluster.
    first_weight[_CODE_BITS:] *= 0.2
    # The samples start around the data's mean, since only the last bias can move them all at once.
    if coder.shape:
        last_bias[:] = logit(mean_row.clip(0.02, 0.98))
    for part in coder.one_hot_slices:
        last_bias[0, part] = np.log(mean_row[part] + 0.01)
    return genome


def draw_latents(
    network: Mlp, prior: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Codes, drawn with the logits in `prior`, and the network's inputs for them."""
    cumulative = np.exp(prior).cumsum()
    codes = cumulative[:-1].searchsorted(rng.random(count) * cumulative[-1])
    noise = rng.standard_normal((count, network.inputs - _CODE_BITS), np.float32)
    return codes, np.hstack([CODE_SIGNS[codes], noise])


def draw_rows(tree: dict[str, Any], count: int, rng: np.random.Generator) -> np.ndarray:
    """Encoded samples from a generator as it is stored."""
    _, latents = draw_latents(network_of(tree), tree["prior"], count, rng)
    one_hot_slices = Coder(tree["coder"]).one_hot_slices
    return generate_rows(
        tree, latents, (rng.gumbel(size=(count, each.stop - each.start)) for each in one_hot_slices)
    )


def generate_rows(tree: dict[str, Any], latents: np.ndarray, gumbels: Iterable[np.ndarray]) -> np.ndarray:
    """`gumbels` has, for each one-hot part of a row, the noise that picks its choice."""
    coder, network = Coder(tree["coder"]), network_of(tree)
    parameters = network.layout.views(tree["weights"])
    chunks = np.split(latents, range(_CHUNK, len(latents), _CHUNK))
    rows = np.concatenate([network.forward(parameters, chunk)[0] for chunk in chunks])
    for part, noise in zip(coder.one_hot_slices, gumbels, strict=True):
        rows[:, part] = (rows[:, part] + noise).argmax(axis=1)[:, None] == np.arange(part.stop - part.start)
    coder.apply_gates(rows)
    return expit(rows) if coder.shape else rows

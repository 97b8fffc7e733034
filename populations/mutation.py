"""Mutation operators: `(genomes, layout, rng, **options) -> genomes`, each `[members, genes]`."""

from collections.abc import Callable

import numpy as np

from populations.adam import Adam
from populations.context import Context, Critic
from populations.networks import backprop
from populations.networks.acting import allowed_choices
from populations.networks.layout import Layout, Segment
from populations.networks.protocol import ActionHead
from populations.selection import uniform_indices

__all__ = ["gaussian", "gradient", "isotropic", "polynomial", "proximal", "ssne"]

SENSITIVITY_FLOOR = 0.01
_GRADIENT_BATCH, _FINITE_DIFFERENCE = 32, 0.05


def ssne(
    genomes: np.ndarray,
    layout: Layout,
    rng: np.random.Generator,
    *,
    fraction: float = 0.1,
    strength: float = 0.1,
    limit: float = 100.0,
    bias_noise: float = 0.0,
) -> np.ndarray:
    """Khadka and Tumer 2018: change up to `fraction` of each weight matrix.

    A picked weight w gets noise of standard deviation `strength * |w|` (90%), of a hundred times that (5%),
    or a fresh standard normal draw (5%), and is clipped to `limit`. The paper leaves biases alone;
    with `bias_noise`, they are picked as often and get noise of that standard deviation.
    """
    children = genomes.copy()
    ssne_in_place(children, layout, rng, fraction, strength, limit, bias_noise)
    return children


def ssne_in_place(
    children: np.ndarray,
    layout: Layout,
    rng: np.random.Generator,
    fraction: float,
    strength: float,
    limit: float,
    bias_noise: float,
) -> None:
    """`children` must be contiguous. Any genes after the layout's stay as they are."""
    if not 0 < fraction <= 1:
        raise ValueError(f"fraction must be above 0 and at most 1, not {fraction}")
    _require_positive(strength=strength, limit=limit)
    if not 0 <= bias_noise < np.inf:
        raise ValueError(f"bias_noise must be 0 or more, not {bias_noise}")
    picked = [np.zeros(0, int)]
    for segment in layout.segments:
        if segment.role == "weight":
            picked.append(_picked_genes(children, segment, rng.uniform(0, fraction, len(children)), rng))
        elif segment.role == "bias" and bias_noise:
            biases = segment.view(children)
            biases += (rng.random(biases.shape) < fraction) * rng.normal(0, bias_noise, biases.shape)
    genes, places = children.reshape(-1), np.concatenate(picked)
    old = genes[places]
    kind, noise = rng.random(len(old), np.float32), rng.standard_normal(len(old), np.float32)
    new = old + strength * noise * np.abs(old)
    rare = np.flatnonzero(kind >= 0.9)
    old, noise = old[rare], noise[rare]
    new[rare] = np.where(kind[rare] < 0.95, old + 100 * strength * noise * np.abs(old), noise)
    genes[places] = new.clip(-limit, limit)


def _picked_genes(
    genomes: np.ndarray, segment: Segment, chances: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Flat indices, with repeats, that hold each of a row's genes in `segment` with that row's chance.

    A Poisson number of uniform draws picks each gene independently, at far less than one draw per gene.
    """
    size = segment.stop - segment.start
    counts = rng.poisson(-size * np.log1p(-chances))
    starts = np.arange(segment.start, genomes.size, genomes.shape[1])
    return starts.repeat(counts) + rng.integers(size, size=counts.sum())


def gaussian(
    genomes: np.ndarray, layout: Layout, rng: np.random.Generator, *, sigma: float | None = None
) -> np.ndarray:
    """Add noise of standard deviation `sigma` to every gene: by default, 0.02 of the gene's range."""
    if sigma is None:
        return isotropic(genomes, layout, rng)
    _require_positive(sigma=sigma)
    return genomes + sigma * rng.standard_normal(genomes.shape, np.float32)


def isotropic(
    genomes: np.ndarray, layout: Layout, rng: np.random.Generator, *, share: float = 0.02, vary: float = 1.0
) -> np.ndarray:
    """`gaussian`, with `sigma` set to `share` of each gene's range. A weight's range counts as 1.

    Each child's noise is up to `vary` times larger or smaller, for when the right size is not known.
    """
    _require_positive(share=share)
    if not 1 <= vary < 1e6:
        raise ValueError(f"vary must be from 1 to a million, not {vary}")
    noise = rng.standard_normal(genomes.shape, np.float32)
    if vary > 1:
        noise *= vary ** (2 * rng.random((len(genomes), 1), np.float32) - 1)
    return genomes + share * layout.span * noise


def polynomial(
    genomes: np.ndarray, layout: Layout, rng: np.random.Generator, *, eta: float = 20.0, genes: float = 1.0
) -> np.ndarray:
    """Deb's polynomial mutation: move about `genes` genes, each by about 1 / (eta + 2) of its range."""
    _require_positive(eta=eta)
    if not 1 <= genes < np.inf:
        raise ValueError(f"genes must be 1 or more, not {genes}")
    (count, size), steps = genomes.shape, np.zeros(genomes.shape, genomes.dtype)
    picked = np.arange(0, count * size, size) + uniform_indices(size, count, rng)
    if genes > 1:
        picked = np.union1d(picked, np.flatnonzero(rng.random(genomes.shape) < (genes - 1) / size))
    draws = 2 * rng.random(len(picked)) - 1
    steps.reshape(-1)[picked] = np.copysign(1 - np.abs(draws) ** (1 / (eta + 1)), draws)
    return genomes + steps * layout.span


def proximal(
    genomes: np.ndarray,
    layout: Layout,
    rng: np.random.Generator,
    *,
    context: Context,
    sigma: float = 0.01,
    idle: float = 1.0,
) -> np.ndarray:
    """Bodnar et al. 2020: Gaussian noise divided by how much each gene moves the actions.

    A gene that moves none of these states' actions may move others', so its sensitivity is `idle`.
    """
    _require_positive(sigma=sigma, idle=idle)
    noise = sigma * rng.standard_normal(genomes.shape, np.float32)
    found = sensitivity(genomes, layout, context)
    return genomes + noise / np.maximum(np.where(found == 0, idle, found), SENSITIVITY_FLOOR)


def sensitivity(genomes: np.ndarray, layout: Layout, context: Context) -> np.ndarray:
    """Per gene, the norm over actions (or logits) of the gradient summed over the states."""
    assert context.network is not None
    outputs, gradient_of = backprop.traced(context.network, layout, genomes, context.states)
    squashing = np.ones_like(outputs) if context.network.head.discrete else 1 - np.tanh(outputs) ** 2
    total = np.zeros_like(genomes)
    for one_action in np.eye(outputs.shape[-1], dtype=np.float32):
        total += gradient_of(squashing * one_action) ** 2
    return np.sqrt(total)


def gradient(
    genomes: np.ndarray,
    layout: Layout,
    rng: np.random.Generator,
    *,
    context: Context,
    steps: int = 10,
    learning_rate: float = 0.001,
) -> np.ndarray:
    """Nilsson and Cully 2021: take `steps` steps of Adam up the critic's value of the policy's actions."""
    _require_positive(steps=steps, learning_rate=learning_rate)
    if context.critic is None or context.network is None:
        raise ValueError("gradient needs a critic; add a learner such as td3 or sac")
    head, children, adam = context.network.head, genomes.copy(), Adam.like(genomes)
    for _ in range(steps):
        states = context.states[rng.integers(len(context.states), size=_GRADIENT_BATCH)]
        outputs, gradient_of = backprop.traced(context.network, layout, children, states)
        rows = np.tile(states, (len(children), 1)), outputs.reshape(-1, head.outputs)
        output_gradient = (_logit_gradient if head.discrete else _action_gradient)(
            context.critic, head, *rows
        )
        ascent = gradient_of(np.nan_to_num(output_gradient).reshape(outputs.shape))
        children += adam.step(ascent, learning_rate)
    return children


def _action_gradient(critic: Critic, head: ActionHead, states: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """By finite differences, so that any learner's critic will do."""
    actions = np.tanh(outputs)
    value = critic(states, actions)
    gains = [
        critic(states, actions + change) - value
        for change in _FINITE_DIFFERENCE * np.eye(head.size, dtype=np.float32)
    ]
    return np.asarray(np.stack(gains, axis=1) / _FINITE_DIFFERENCE * (1 - actions**2))


def _logit_gradient(critic: Critic, head: ActionHead, states: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Of the expected value under a softmax of each factor's logits, with the others at their best."""
    logits = outputs.reshape(len(outputs), head.size, -1) + head.padding
    if head.mask_at is not None:
        logits = np.where(allowed_choices(head, states), logits, -np.inf)
    chances = np.exp(logits - logits.max(axis=2, keepdims=True))
    chances /= chances.sum(axis=2, keepdims=True)
    values = np.zeros_like(chances)
    for factor, choices in enumerate(head.choices):
        actions = logits.argmax(axis=2).astype(np.float32)
        for choice in range(choices):
            actions[:, factor] = choice
            values[:, factor, choice] = critic(states, actions)
    return np.asarray(chances * (values - (chances * values).sum(axis=2, keepdims=True)))


def _require_positive(**options: float) -> None:
    for name, value in options.items():
        if not 0 < value < np.inf:
            raise ValueError(f"{name} must be a positive number, not {value}")


OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    each.__name__: each for each in (ssne, gaussian, isotropic, polynomial, proximal, gradient)
}

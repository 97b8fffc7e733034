"""Crossover operators: `(first, second, layout, rng, **options) -> children`, each `[pairs, genes]`."""

from collections.abc import Callable

import numpy as np

from populations.adam import Adam
from populations.context import Context
from populations.networks import backprop
from populations.networks.acting import greedy_actions
from populations.networks.layout import Layout

__all__ = ["average", "distillation", "line", "sbx", "ssne", "uniform"]


def ssne(
    first: np.ndarray, second: np.ndarray, layout: Layout, rng: np.random.Generator, *, share: float = 0.3
) -> np.ndarray:
    """Khadka and Tumer 2018: in each layer, take up to `share` of the neurons from the second parent.

    A neuron is its incoming weights with its bias. A layer of several neurons gives at least one.
    """
    if not 0 < share < 1:
        raise ValueError(f"share must be between 0 and 1, not {share}")
    children = first.copy()
    for segment in layout.segments:
        if segment.role != "bias":
            neurons = segment.shape[-1]
            counts = rng.integers(min(1, neurons - 1), max(1, int(share * neurons)) + 1, (len(first), 1))
            pairs, taken = np.nonzero(rng.random((len(first), neurons)).argsort(axis=1) < counts)
        segment.view(children)[pairs, ..., taken] = segment.view(second)[pairs, ..., taken]
    return children


def uniform(first: np.ndarray, second: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """Each gene comes from either parent."""
    return np.where(rng.random(first.shape) < 0.5, first, second)


def average(first: np.ndarray, second: np.ndarray, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """Each gene is the mean of its parents'."""
    return (first + second) / 2


def sbx(
    first: np.ndarray, second: np.ndarray, layout: Layout, rng: np.random.Generator, *, eta: float = 15.0
) -> np.ndarray:
    """Simulated binary crossover (Deb and Agrawal 1995). A higher `eta` keeps genes nearer a parent's."""
    if not 0 < eta < np.inf:
        raise ValueError(f"eta must be a positive number, not {eta}")
    draws, sides = rng.random((2, *first.shape), np.float32)
    beta = np.where(draws < 0.5, 2 * draws, 0.5 / (1 - draws)) ** (1 / (eta + 1))
    return (first + second + np.copysign(beta, sides - 0.5) * (first - second)) / 2


def line(
    first: np.ndarray, second: np.ndarray, layout: Layout, rng: np.random.Generator, *, reach: float = 0.2
) -> np.ndarray:
    """Vassiliades and Mouret 2018: move toward the second parent by a Gaussian share of the distance."""
    if not 0 < reach < np.inf:
        raise ValueError(f"reach must be a positive number, not {reach}")
    return first + reach * rng.standard_normal((len(first), 1), np.float32) * (second - first)


def distillation(
    first: np.ndarray,
    second: np.ndarray,
    layout: Layout,
    rng: np.random.Generator,
    *,
    context: Context,
    steps: int = 48,
    learning_rate: float = 1e-3,
) -> np.ndarray:
    """Bodnar et al. 2020: train the child to copy, state by state, the parent that the critic prefers."""
    if steps < 1 or not learning_rate > 0:
        raise ValueError(f"steps and learning_rate must be positive, not {steps} and {learning_rate}")
    if context.critic is None:
        raise ValueError("distillation needs a critic; add a learner such as td3 or sac")
    assert context.network is not None
    head, states = context.network.head, context.states
    outputs = [backprop.traced(context.network, layout, parents, states)[0] for parents in (first, second)]
    values = np.array(
        [[context.critic(states, greedy_actions(head, one, states)) for one in side] for side in outputs]
    )
    wanted = np.where((values[1] > values[0])[..., None], outputs[1], outputs[0])
    if not head.discrete:
        wanted = np.tanh(wanted)

    children, adam = first.copy(), Adam.like(first)
    for _ in range(steps):
        batch = rng.integers(len(states), size=128)
        actual, gradient_of = backprop.traced(context.network, layout, children, states[batch])
        if head.discrete:
            output_gradient = actual - wanted[:, batch]
        else:
            actions = np.tanh(actual)
            output_gradient = (actions - wanted[:, batch]) * (1 - actions**2)
        children -= adam.step(gradient_of(output_gradient / len(batch)), learning_rate)
    return children


OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    each.__name__: each for each in (ssne, uniform, average, sbx, line, distillation)
}

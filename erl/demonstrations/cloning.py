"""Behaviour cloning: fitting a policy's weights to demonstrated actions. The plain network needs no torch."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from erl.demonstrations.episodes import Demonstration
from populations.adam import Adam
from populations.networks import backprop
from populations.networks.acting import Actor, allowed_choices
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Scaling
from populations.networks.protocol import ActionHead, Network

_LEARNING_RATE, _MODULE_LEARNING_RATE = 0.01, 0.002
_BATCH, _MOST_BATCH_ENTRIES = 128, 500_000
_EPOCHS, _FEWEST_UPDATES, _MOST_UPDATES = 300, 200, 3000
# Targets stop short of an action's bounds and of certainty, so that a learner can still change the clone.
_MARGIN = 0.02


def can_clone_into(network: Network) -> bool:
    return isinstance(network, Mlp) or hasattr(network, "traced")


def cloned(
    network: Network, episodes: Sequence[Demonstration], scaling: Scaling, rng: np.random.Generator
) -> Actor:
    """A new policy that acts on the episodes' observations as nearly as it can as they did."""
    states = np.concatenate([each.states for each in episodes])
    actions = np.concatenate([each.actions for each in episodes])
    size = max(1, min(_BATCH, _MOST_BATCH_ENTRIES // states.shape[1]))
    updates = min(max(_EPOCHS * len(states) // _BATCH, _FEWEST_UPDATES), _MOST_UPDATES)
    lengths = [len(each.actions) for each in episodes]
    batches = _sequences(lengths, size, rng) if network.memory else _single_steps(len(states), size, rng)
    rate = _LEARNING_RATE if isinstance(network, Mlp) else _MODULE_LEARNING_RATE

    genomes = network.initial(rng)[None]
    adam = Adam.like(genomes)
    for update, rows in zip(range(updates), batches, strict=False):
        outputs, gradient_of = backprop.traced(network, network.layout, genomes, scaling(states[rows]))
        slope = _loss_slope(network.head, outputs[0], states[rows], actions[rows]) / len(rows)
        decay = (1 + math.cos(math.pi * update / updates)) / 2
        genomes -= adam.step(gradient_of(slope[None].astype(np.float32)), rate * decay)
    return Actor(network, genomes[0], scaling)


def _single_steps(count: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield rng.integers(count, size=size)


def _sequences(lengths: list[int], size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """A network with memory takes a batch as consecutive steps, from an empty memory."""
    ends = np.cumsum(lengths).tolist()
    windows = [
        np.arange(start, min(start + size, end))
        for length, end in zip(lengths, ends, strict=True)
        for start in range(end - length, end, size)
    ]
    while True:
        yield windows[rng.integers(len(windows))]


def _loss_slope(head: ActionHead, outputs: np.ndarray, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The gradient of the cross-entropy with respect to the outputs, `[N, outputs]`.

    For a tanh, that is the plain error. Unlike the squared error's, it does not vanish at a wrong bound.
    """
    if not head.discrete:
        return np.asarray(np.tanh(outputs) - actions.clip(_MARGIN - 1, 1 - _MARGIN))
    allowed = (head.padding == 0)[None] if head.mask_at is None else allowed_choices(head, states)
    logits = np.where(allowed, outputs.reshape(len(outputs), head.size, head.widest), -np.inf)
    chances = np.exp(logits - logits.max(axis=2, keepdims=True))
    chances /= chances.sum(axis=2, keepdims=True)
    chosen = actions[..., None] == np.arange(head.widest)
    targets = (1 - _MARGIN) * chosen + _MARGIN * allowed / allowed.sum(axis=2, keepdims=True)
    return np.asarray(chances - targets).reshape(len(outputs), -1)


def weights_under(clone: Actor, scaling: Scaling) -> np.ndarray:
    """Weights that act under another scaling as the clone does. Only a plain network's can be adjusted."""
    genomes = clone.weights[None].copy()
    if isinstance(clone.network, Mlp):
        clone.network.rescale(genomes, clone.scaling, scaling)
    return np.asarray(genomes[0])

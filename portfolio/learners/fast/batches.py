"""Packed batches, drawn for many updates at a time so that the calls cost little."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from populations.networks.normaliser import Scaling
from portfolio.backend import Array
from portfolio.learners.fast.algorithm import Batch
from portfolio.replay.hindsight import relabel
from portfolio.replay.sampling import Sampler, n_step_returns
from portfolio.replay.store import Replay


@dataclass(frozen=True)
class Draw:
    """`rows` is `[updates, learners, batch]`; `batches` has one entry per update."""

    rows: np.ndarray
    batches: list[Batch]


class Samples(NamedTuple):
    """One learner's samples, each field `[updates, batch]`. A sample's target follows its `last_rows`."""

    rows: np.ndarray
    returns: np.ndarray
    discounts: np.ndarray
    last_rows: np.ndarray
    weights: np.ndarray


def draw(
    replay: Replay,
    samplers: Sequence[Sampler],
    rngs: Sequence[np.random.Generator],
    scaling: Scaling,
    updates: int,
    batch: int,
) -> Draw:
    """Batches for `updates` updates of a stack, each learner's from its own generator."""
    drawn, relabellings = [], []
    for index, (sampler, rng) in enumerate(zip(samplers, rngs, strict=True)):
        settings = sampler.settings
        rows, weights = sampler.choose(updates, batch, rng)
        samples = Samples(rows, *n_step_returns(replay, rows, settings.n_step, settings.gamma), weights)
        if sampler.goals:
            chosen = np.nonzero(rng.random(rows.shape) < settings.hindsight_share)
            if len(chosen[0]):
                new = relabel(replay, sampler.goals, rows[chosen], settings.n_step, settings.gamma, rng)
                samples.returns[chosen], samples.discounts[chosen] = new.returns, new.discounts
                samples.last_rows[chosen] = new.last_rows
                relabellings.append((index, chosen, sampler.goals.desired, new.goals))
        drawn.append(samples)
    stacked = Samples(*(np.stack(fields, axis=1) for fields in zip(*drawn, strict=True)))
    inputs = _inputs(replay, stacked)
    for index, places, desired, goals in relabellings:
        update, sample = map(replay.xp.array, places)
        for side in inputs:
            side[:, index, 0, 1:].mT[update, sample, desired] = goals
    return Draw(stacked.rows, _batches(replay, inputs, stacked, scaling))


def in_order(replay: Replay, gamma: float, scaling: Scaling) -> Batch:
    """Every step of a buffer that has not wrapped, as one learner's batch of whole episodes."""
    rows = np.arange(len(replay)).reshape(1, 1, -1)
    weights = np.full(rows.shape, 1 / rows.size, np.float32)
    samples = Samples(rows, *n_step_returns(replay, rows, 1, gamma), weights)
    continues = (replay.steps_left.take(rows) > 1).astype(np.float32)
    batch = _batches(replay, _inputs(replay, samples), samples, scaling)[0]
    return batch._replace(continues=replay.xp.array(continues[None]))


def _inputs(replay: Replay, samples: Samples) -> Array:
    """Raw inputs and next inputs, `[2, updates, learners, 1, features, batch]`."""
    xp, observed, acted = replay.xp, replay.observation_size, replay.action_size
    rows, last_rows = samples.rows, samples.last_rows
    now = xp.take(replay.steps, xp.array(rows)).mT
    later = now if np.array_equal(rows, last_rows) else xp.take(replay.steps, xp.array(last_rows)).mT
    inputs = xp.zeros(2, *rows.shape[:2], 1, 1 + observed + acted, rows.shape[2])
    inputs[..., 0, :] = 1
    inputs[0, :, :, 0, 1:] = now[:, :, : observed + acted]
    inputs[1, :, :, 0, 1 : 1 + observed] = later[:, :, observed + acted :]
    return inputs


def _batches(replay: Replay, inputs: Array, samples: Samples, scaling: Scaling) -> list[Batch]:
    _normalise(replay, inputs[..., 1 : 1 + replay.observation_size, :], scaling)
    columns = (samples.returns, samples.discounts, samples.weights)
    placed = [replay.xp.array(column[:, :, None, None]) for column in columns]
    return [Batch(*parts) for parts in zip(*inputs, *placed, strict=True)]


def _normalise(replay: Replay, observations: Array, scaling: Scaling) -> None:
    xp, batch = replay.xp, observations.shape[-1]
    # Spread over the batch, each operand is one contiguous block, which NumPy runs fastest.
    shift, scale, limit = xp.array(
        np.stack([scaling.shift, scaling.scale, scaling.limit])[..., None].repeat(batch, 2)
    )
    observations -= shift
    observations *= scale
    xp.minimum(observations, limit, out=observations)
    xp.maximum(observations, -limit, out=observations)

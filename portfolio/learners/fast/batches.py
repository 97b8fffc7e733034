"""Packed batches, drawn for many updates at a time so that the calls cost little."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from populations.networks.normaliser import Scaling
from portfolio.backend import Array
from portfolio.learners.fast.algorithm import Batch
from portfolio.replay.sampling import Sampler, Samples, n_step_returns
from portfolio.replay.store import Replay


@dataclass(frozen=True)
class Draw:
    """`rows` is `[updates, learners, batch]`, and each array of `packed` has a first axis of updates too."""

    rows: np.ndarray
    packed: Batch

    @property
    def batches(self) -> list[Batch]:
        return [Batch(*arrays) for arrays in zip(*self.packed[:-1], strict=True)]


def draw(
    replay: Replay,
    samplers: Sequence[Sampler],
    rngs: Sequence[np.random.Generator],
    scaling: Scaling,
    updates: int,
    batch: int,
) -> Draw:
    """Batches for `updates` updates of a stack, each learner's from its own generator."""
    sampled = [sampler.sample(updates, batch, rng) for sampler, rng in zip(samplers, rngs, strict=True)]
    fields = zip(*(samples for samples, _ in sampled), strict=True)
    stacked = Samples(*(np.stack(field, axis=1) for field in fields))
    inputs = _inputs(replay, stacked)
    for index, (_, new) in enumerate(sampled):
        if new:
            update, sample = map(replay.xp.array, new.places)
            for side in inputs:
                side[:, index, 0, 1:].mT[update, sample, new.desired] = new.goals
    return Draw(stacked.rows, _packed(replay, inputs, stacked, scaling))


def in_order(replay: Replay, gamma: float, scaling: Scaling) -> Batch:
    """Every step of a buffer that has not wrapped, as one learner's batch of whole episodes."""
    rows = np.arange(len(replay)).reshape(1, 1, -1)
    weights = np.full(rows.shape, 1 / rows.size, np.float32)
    samples = Samples(rows, *n_step_returns(replay, rows, 1, gamma), weights)
    continues = (replay.steps_left.take(rows) > 1).astype(np.float32)
    batch = Draw(rows, _packed(replay, _inputs(replay, samples), samples, scaling)).batches[0]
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


def _packed(replay: Replay, inputs: Array, samples: Samples, scaling: Scaling) -> Batch:
    _normalise(replay, inputs[..., 1 : 1 + replay.observation_size, :], scaling)
    columns = (samples.returns, samples.discounts, samples.weights)
    placed = [replay.xp.array(column[:, :, None, None]) for column in columns]
    return Batch(inputs[0], inputs[1], *placed)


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

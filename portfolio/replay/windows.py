"""Sequences of steps from one episode, for recurrent networks (Kapturowski et al. 2019)."""

from typing import NamedTuple

import numpy as np

from portfolio.replay.sampling import Sampler, Samples, n_step_returns
from portfolio.replay.store import Replay


class Sequences(NamedTuple):
    """`rows` is `[sequences, steps]`, and a short sequence repeats its last row.

    Each of the `samples` is in the row `sequence` of `rows`. Its observation is at `position`, and its
    target's at `next_position`, where position 0 is before the sequence's first step.
    """

    rows: np.ndarray
    samples: Samples
    sequence: np.ndarray
    position: np.ndarray
    next_position: np.ndarray


def sample_sequences(replay: Replay, sampler: Sampler, batch: int, rng: np.random.Generator) -> Sequences:
    """A window around each chosen row, with its burn-in and the later steps that its targets need."""
    settings = sampler.settings
    window, burn_in = settings.window, settings.burn_in
    (anchors,), (weights,) = sampler.choose(1, max(1, batch // window), rng)
    behind, left = (
        _steps_behind(replay, anchors, window + burn_in),
        np.asarray(replay.steps_left.take(anchors)),
    )
    # From here on, steps are counted from the anchor.
    offset = rng.integers(window, size=len(anchors))
    start, first, stop = (
        -np.minimum(offset + burn_in, behind),
        -np.minimum(offset, behind),
        np.minimum(window - offset, left),
    )
    length = (np.minimum(stop - 1 + settings.n_step, left) - start).max()
    steps = start[:, None] + np.arange(length)
    rows = (anchors[:, None] + np.minimum(steps, left[:, None] - 1)) % replay.capacity

    sequence, position = np.nonzero((steps >= first[:, None]) & (steps < stop[:, None]))
    trained = rows[sequence, position]
    sums = n_step_returns(replay, trained, settings.n_step, settings.gamma, sampler.view)
    samples = Samples(trained, *sums, weights[sequence] / weights[sequence].sum())
    return Sequences(
        rows, samples, sequence, position, position + 1 + (samples.last_rows - trained) % replay.capacity
    )


def _steps_behind(replay: Replay, rows: np.ndarray, most: int) -> np.ndarray:
    """How many earlier steps of each row's episode the buffer still has."""
    back = np.arange(1, most + 1)
    older = (rows - (replay.written - len(replay))) % replay.capacity
    counts_on = (
        replay.steps_left.take(rows[:, None] - back, mode="wrap") == replay.steps_left[rows, None] + back
    )
    return np.asarray((counts_on & (back <= older[:, None])).sum(axis=1))

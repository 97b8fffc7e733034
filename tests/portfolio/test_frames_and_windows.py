"""Replay for pictures against the plain buffer, and windows against a list of episodes."""

import numpy as np
import pytest

from portfolio.options import ReplaySettings
from portfolio.replay.frames import Column, FrameReplay
from portfolio.replay.sampling import Sampler
from portfolio.replay.store import Replay
from portfolio.replay.windows import sample_sequences

COLUMNS = [
    Column(slice(0, 8), 4, np.uint8),
    Column(slice(8, 12), 4, np.float32),
    Column(slice(12, 14), 1, np.uint8),
]


def stacked_episode(rng, length):
    earlier = np.maximum(np.arange(length + 1)[:, None] + np.arange(-3, 1), 0)
    parts = rng.integers(256, size=(length + 1, 2))[earlier], rng.random(length + 1, np.float32)[earlier]
    observations = np.hstack(
        [*(each.reshape(length + 1, -1) for each in parts), rng.integers(2, size=(length + 1, 2))]
    )
    return observations, rng.random((length, 1)), rng.random(length), bool(length % 2), 0


def assert_same_steps(frames, plain):
    rows = np.arange(len(plain))
    for after in (False, True):
        np.testing.assert_array_equal(
            np.hstack(frames.observations(rows, after)), *plain.observations(rows, after)
        )
    np.testing.assert_array_equal(frames.actions(rows), plain.actions(rows))


@pytest.mark.parametrize("capacity", [1, 2, 7, 40])
def test_it_holds_what_the_plain_buffer_does_as_it_wraps_and_after_a_checkpoint(capacity):
    rng = np.random.default_rng(capacity)
    frames, plain, pieces = FrameReplay(capacity, COLUMNS, 1), Replay(capacity, 14, 1), []
    for length in rng.integers(1, 12, 25):
        episode = stacked_episode(rng, length)
        for replay in (frames, plain):
            replay.add(*episode)
        assert_same_steps(frames, plain)
        oldest = frames.written - len(frames)
        pieces = [each for each in pieces if each[1] > oldest]
        for start in range(pieces[-1][1] if pieces else oldest, frames.written, 3):
            pieces.append((start, stop := min(start + 3, frames.written), frames.read(start, stop)))
        restored = FrameReplay(capacity, COLUMNS, 1)
        for restored.written, _, piece in pieces:
            restored.extend(piece)
        assert_same_steps(restored, plain)
    assert len(frames._final_frames) <= capacity


def test_a_step_of_stacked_atari_frames_takes_under_8_kilobytes():
    replay = FrameReplay(1000, [Column(slice(0, 4 * 84 * 84), 4, np.uint8)], 1)
    replay.add(np.zeros((201, 4 * 84 * 84), np.uint8), np.zeros((200, 1)), np.zeros(200), True, 0)
    held = [each for each in (*vars(replay).values(), *replay._frames) if isinstance(each, np.ndarray)]
    assert 84 * 84 < sum(each.nbytes for each in held) / 1000 < 8000


@pytest.mark.parametrize(("window", "burn_in", "n_step"), [(1, 0, 1), (4, 3, 1), (5, 2, 3), (30, 30, 2)])
def test_a_run_stays_in_its_episode_and_has_its_burn_in(window, burn_in, n_step):
    """An observation is its episode's number and its place in it."""
    rng, replay, lengths = np.random.default_rng(0), Replay(60, 2, 1), [9, 25, 1, 14, 2, 30, 3]
    for number, length in enumerate(lengths):
        observations = np.stack([np.full(length + 1, number), np.arange(length + 1)], axis=1)
        replay.add(observations, np.zeros((length, 1)), np.ones(length), True, 0)
    sampler, met = (
        Sampler(replay, ReplaySettings(window=window, burn_in=burn_in, n_step=n_step, gamma=1)),
        set(),
    )
    for _ in range(60):
        rows, samples, run, place, next_place = sample_sequences(replay, sampler, 8 * window, rng)
        steps = np.hstack([*replay.observations(rows[:, :1]), *replay.observations(rows, after=True)])
        (now,), (later,) = (
            replay.observations(samples.rows),
            replay.observations(samples.last_rows, after=True),
        )
        np.testing.assert_array_equal([steps[run, place], steps[run, next_place]], [now, later])
        assert (steps[..., 0] == steps[:, :1, 0]).all() and np.bincount(run).max() <= window
        # The buffer has lost the first 15 steps of episode 1.
        available = now[:, 1] - 15 * (now[:, 0] == 1)
        assert (place >= np.minimum(available, burn_in)).all() and (place <= available).all()
        assert (samples.returns == next_place - place).all() and samples.weights.sum() == pytest.approx(1)
        met |= set(samples.rows.tolist())
    assert len(met) == 60

import numpy as np
import pytest

from populations.networks.normaliser import Normaliser, Scaling
from portfolio.options import ReplaySettings
from portfolio.replay.rewards import RewardStatistics
from portfolio.replay.sampling import n_step_returns
from portfolio.replay.store import Replay


def add_counting(replay, first, length, terminated):
    """An episode whose observations count up from `first`, with each reward equal to the observation."""
    numbers = np.arange(first, first + length + 1.0)[:, None]
    replay.add(numbers, -numbers[:-1], numbers[:-1, 0], terminated, 0)


def test_sums_stop_at_episode_ends_and_only_terminals_stop_bootstrapping():
    replay = Replay(10, 1, 1)
    add_counting(replay, 1, 4, terminated=False)
    add_counting(replay, 10, 3, terminated=True)
    returns, discounts, last = n_step_returns(replay, np.arange(7), 3, 0.5)
    assert returns.tolist() == [1 + 1 + 0.75, 2 + 1.5 + 1, 3 + 2, 4, 10 + 5.5 + 3, 11 + 6, 12]
    assert discounts.tolist() == [0.125, 0.125, 0.25, 0.5, 0, 0, 0]
    assert replay.steps[last, 2].tolist() == [4, 5, 5, 5, 13, 13, 13]


def test_sums_follow_an_episode_round_the_end_of_the_ring():
    replay = Replay(5, 1, 1)
    add_counting(replay, 1, 4, terminated=False)
    add_counting(replay, 10, 3, terminated=False)
    assert replay.steps[:, 0].tolist() == [11, 12, 3, 4, 10]
    returns, _, last = n_step_returns(replay, np.arange(5), 3, 1.0)
    assert returns.tolist() == [23, 12, 7, 4, 33]
    assert last.tolist() == [1, 1, 3, 3, 1]


def test_an_episode_longer_than_the_buffer_leaves_its_end():
    replay = Replay(3, 1, 1)
    add_counting(replay, 0, 8, terminated=True)
    assert (len(replay), replay.written) == (3, 8)
    assert replay.read(5, 8)["rewards"].tolist() == [5, 6, 7]


def test_the_size_estimate_is_the_arrays_size():
    replay = Replay(100, 17, 6)
    arrays = [value for value in vars(replay).values() if isinstance(value, np.ndarray)]
    assert sum(array.nbytes for array in arrays) == 100 * Replay.bytes_per_step(17, 6)


def test_the_normaliser_matches_the_moments_of_all_that_it_saw():
    data = np.random.default_rng(0).normal([1000, 5, 0], [3, 2, 0], (500, 3)).astype(np.float32)
    normaliser = Normaliser(np.array([True, False, True]))
    for part in np.split(data, [1, 40, 300]):
        normaliser.update(part)
    scaled = normaliser.scaling(data)
    assert (scaled[:, 0].mean(), scaled[:, 0].std()) == pytest.approx((0, 1), abs=1e-4)
    np.testing.assert_array_equal(scaled[:, 1], data[:, 1])
    assert normaliser.scaling(np.float32([[1e9, 1e9, 1]])).tolist() == [[10, 1e9, 1]]


def test_a_frozen_normaliser_does_not_move():
    frozen = Scaling(*np.float32([[1, 1], [1, 1], [10, 10]]))
    normaliser = Normaliser(np.ones(2, bool), frozen)
    normaliser.update(np.full((5, 2), 7.0))
    assert normaliser.scaling is frozen


@pytest.mark.parametrize("capacity", [7, 30, 100])
def test_long_sums_equal_a_plain_loop(capacity):
    replay, ends = Replay(capacity, 1, 1), {}
    for first, length in ((1, 12), (100, 3), (200, 25)):
        add_counting(replay, first, length, terminated=False)
        ends |= dict.fromkeys(range(first, first + length), first + length)
    rows = np.arange(len(replay))
    starts = replay.rewards[rows].astype(int)
    expected = [sum(0.9**i * r for i, r in enumerate(range(at, min(at + 10, ends[at])))) for at in starts]
    np.testing.assert_allclose(n_step_returns(replay, rows[None], 10, 0.9)[0], [expected], rtol=1e-5)


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_a_producers_newest_rows_are_found_across_pieces_and_wraps(piece, monkeypatch):
    monkeypatch.setattr("portfolio.replay.store._SEARCH_ROWS", piece)
    replay, rng, producers = Replay(50, 1, 1), np.random.default_rng(0), []
    assert replay.newest_rows(5, 0).tolist() == []
    for length, producer in rng.integers((1, 0), (9, 3), (40, 2)).tolist():
        replay.add(np.zeros((length + 1, 1)), np.zeros((length, 1)), np.zeros(length), False, producer)
        producers += [producer] * length
        held = range(len(producers))[-50:]
        own = [step % 50 for step in reversed(held) if producers[step] == 0]
        for count in (1, 10, 100):
            assert replay.newest_rows(count, 0).tolist() == own[:count]
        assert replay.newest_rows(10, 3).tolist() == []


def test_an_entry_that_is_nearly_always_zero_is_not_blown_up():
    observations = np.random.default_rng(0).normal(size=(1000, 3)).astype(np.float32)
    observations[:, 1:] = 0
    observations[::100, 1] = 50
    sparse, resumed = Normaliser(np.ones(3, bool)), Normaliser(np.ones(3, bool))
    sparse.update(observations[:300])
    resumed.restore(sparse.state())
    resumed.update(observations[300:])
    before = (observations - observations.mean(axis=0)) / observations.std(axis=0).clip(min=1e-9)
    after = resumed.scaling(observations)
    assert before[:, 1].max() > 9 and after[:, 1].max() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(after[:, [0, 2]], before[:, [0, 2]], atol=1e-5)


@pytest.mark.parametrize(("paid_at", "column"), [([5, 6, 7], "rewards"), ([9, 19], "spread_rewards")])
def test_sparse_rewards_are_redistributed_only_if_they_may_be_delayed(paid_at, column):
    statistics = RewardStatistics()
    statistics.add([np.zeros(100), np.isin(np.arange(20), paid_at).astype(float)], False)
    assert statistics.view(ReplaySettings(spread="auto")).column == column

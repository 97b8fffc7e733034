import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from populations import selection
from populations.selection import OPERATORS

SELECTIVE = [name for name in OPERATORS if name != "random"]
ANY_FITNESS = st.lists(
    st.floats() | st.sampled_from([0.0, -1.0, 1.0, math.nan, math.inf, -math.inf]), min_size=1, max_size=12
)


def shares(name, fitness, draws=60_000, **options):
    picks = OPERATORS[name](fitness, draws, np.random.default_rng(0), **options)
    return np.bincount(picks, minlength=len(fitness)) / draws


@pytest.mark.filterwarnings("error")
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(fitness=ANY_FITNESS, count=st.integers(0, 30), seed=st.integers(0, 1000))
def test_any_fitness_gives_exactly_count_valid_indices_reproducibly(fitness, count, seed):
    values = np.array(fitness)
    values.flags.writeable = False
    for operator in OPERATORS.values():
        picks = operator(values, count, np.random.default_rng(seed))
        assert picks.shape == (count,) and picks.dtype.kind == "i"
        assert np.all((picks >= 0) & (picks < len(values)))
        assert np.array_equal(picks, operator(fitness, count, np.random.default_rng(seed)))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(fitness=ANY_FITNESS)
def test_a_better_member_never_has_a_smaller_share_and_ties_share_alike(fitness):
    scores = np.where(np.isfinite(fitness), fitness, -np.inf)
    at_least_as_good = scores[:, None] >= scores[None, :]
    for name in SELECTIVE:
        share = shares(name, fitness, draws=10_000)
        assert np.all((share[:, None] - share[None, :])[at_least_as_good] > -0.04), name


@pytest.mark.parametrize("name", SELECTIVE)
@pytest.mark.parametrize("broken", [math.nan, math.inf, -math.inf])
def test_non_finite_fitness_ranks_below_negative_fitness(name, broken):
    share = shares(name, [broken, -300.0, -200.0, -100.0])
    assert share[0] <= share[1] and share[0] < 0.02
    assert share[3] > share[1] + 0.2


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("value", [0.0, -5.0, 7.0, math.nan])
def test_equal_members_are_drawn_evenly(name, value):
    assert shares(name, [value] * 5) == pytest.approx([0.2] * 5, abs=0.01)


@pytest.mark.parametrize(
    ("name", "options", "fitness", "weights"),
    [
        ("tournament", {"size": 2}, [1, 2, 3, 4], [1, 3, 5, 7]),
        ("tournament", {"size": 1}, [1, 2, 3, 4], [1, 1, 1, 1]),
        ("truncation", {}, [4, 1, 3, 2], [1, 0, 1, 0]),
        ("truncation", {}, [9, 5, 5, 5], [3, 1, 1, 1]),
        ("truncation", {"fraction": 1e-12}, [1, 3, 2], [0, 1, 0]),
        ("truncation", {"fraction": 0.28}, list(range(25)), [0] * 18 + [1] * 7),
        ("truncation", {"fraction": 1}, [math.nan, 1, 2], [0, 1, 1]),
        ("rank", {}, [-10, 0, 1000], [0, 1, 2]),
        ("rank", {"pressure": 1.5}, [-10, 0, 1000], [1, 2, 3]),
        ("proportional", {}, [1, 2, 3, 4], [1, 2, 3, 4]),
        ("proportional", {}, [-3, -2, 0], [0, 1, 3]),
        ("proportional", {"window": True}, [101, 102, 104], [0, 1, 3]),
        ("universal", {"window": True}, [101, 102, 104], [0, 1, 3]),
        ("softmax", {"temperature": 2, "standardise": False}, [0, 2, 4], np.exp([0, 1, 2])),
        ("softmax", {}, [-1000, 1000], np.exp([-1, 1])),
        ("random", {}, [1, 2, 1000], [1, 1, 1]),
    ],
)
def test_shares_match_the_definition(name, options, fitness, weights):
    assert shares(name, fitness, **options) == pytest.approx(np.divide(weights, np.sum(weights)), abs=0.007)


def test_universal_sampling_rounds_each_expected_count_and_shuffles():
    rng = np.random.default_rng(0)
    fitness = rng.random(20)
    for _ in range(50):
        picks = selection.universal(fitness, 33, rng)
        assert np.all(np.abs(np.bincount(picks, minlength=20) - 33 * fitness / fitness.sum()) < 1)
        assert np.any(np.diff(picks) < 0)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("tournament", "size", 0),
        ("tournament", "size", 2.5),
        ("tournament", "size", True),
        ("truncation", "fraction", 0),
        ("truncation", "fraction", 50),
        ("truncation", "fraction", "half"),
        ("rank", "pressure", 2.1),
        ("softmax", "temperature", 0),
        ("softmax", "temperature", math.nan),
        ("softmax", "standardise", "no"),
        ("universal", "window", 3),
    ],
)
def test_a_bad_option_is_named_with_its_value(name, option, value):
    with pytest.raises(ValueError, match=f"{option}.*{value!r}"):
        OPERATORS[name]([1.0, 2.0], 2, np.random.default_rng(0), **{option: value})


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(
    ("fitness", "count", "cause"), [([], 1, "shape"), ([[1.0]], 1, "shape"), ([1.0], -1, "count")]
)
def test_bad_arguments_are_refused(name, fitness, count, cause):
    with pytest.raises(ValueError, match=cause):
        OPERATORS[name](fitness, count, np.random.default_rng(0))

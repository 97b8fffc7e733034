"""The categorical projection, its growing range and generalised advantages, on cases worked out by hand."""

import numpy as np
import pytest

from portfolio.backend import backend_for
from portfolio.learners.fast.a2c import advantages
from portfolio.learners.fast.algorithm import Batch
from portfolio.learners.fast.categorical import Categorical, project
from tests.portfolio.oracles import DEVICES


@pytest.fixture(params=DEVICES)
def xp(request):
    return backend_for(request.param)


def column(xp, values):
    return xp.array(np.array(values, np.float32).reshape(1, 1, -1, 1))


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        ([0.5, 1.25, 1.75], [0.1, 0.1 + 0.225 + 0.125, 0.075 + 0.375]),
        ([0, 1, 2], [0.2, 0.3, 0.5]),
        ([1, 1, 1], [0, 1, 0]),
        ([2, 2, 0], [0.5, 0, 0.5]),
        ([-4, 1.5, 9], [0.2, 0.15, 0.65]),
    ],
    ids=["between", "on each atom", "on one atom", "on the ends", "beyond the ends"],
)
def test_projection_of_three_masses(xp, positions, expected):
    projected = project(xp, column(xp, [0.2, 0.3, 0.5]), column(xp, positions))
    np.testing.assert_allclose(xp.numpy(projected).ravel(), expected, atol=1e-7)


def test_projection_keeps_each_samples_mass_and_mean(xp):
    rng = np.random.default_rng(0)
    masses = rng.dirichlet(np.ones(11), (3, 1, 40)).mT.astype(np.float32)
    positions = (rng.integers(0, 41, masses.shape) / 4).astype(np.float32)
    projected = xp.numpy(project(xp, xp.array(masses), xp.array(positions)))
    np.testing.assert_allclose(projected.sum(2), 1, atol=1e-6)
    np.testing.assert_allclose(np.arange(11) @ projected, (masses * positions).sum(2), atol=1e-5)


@pytest.mark.parametrize(
    ("reward", "discount", "ends", "expected"),
    [
        (0.25, 0.5, [-1, 1], [0, 0.375 + 0.125, 0.125 + 0.375]),  # to 0.25 and 0.75
        (30, 0, [-1, 30], [0, 0, 1]),
        (-7, 0, [-7, 1], [1, 0, 0]),
    ],
)
def test_the_range_grows_only_toward_targets_beyond_it(xp, reward, discount, ends, expected):
    state = xp.array(np.array([[-1, 1]], np.float32))
    batch = Batch(None, None, column(xp, reward), column(xp, discount), column(xp, 1))
    target = Categorical(xp, 3, state).target(column(xp, [0, 0.5, 0.5]), batch)
    np.testing.assert_allclose(xp.numpy(state)[0], ends)
    np.testing.assert_allclose(xp.numpy(target).ravel(), expected, atol=1e-6)


def test_advantages_stop_at_the_end_of_an_episode(xp):
    errors, carries = np.float32([1, 2, 4, 8, 16]), np.float32([0.5, 0.5, 0, 0.25, 0])
    result = advantages(xp.array(errors), xp.array(carries))
    assert xp.numpy(result).tolist() == [1 + 2 / 2 + 4 / 4, 2 + 4 / 2, 4, 8 + 16 / 4, 16]


def test_undiscounted_advantages_reach_across_a_long_episode(xp):
    ones = xp.zeros(1000) + 1
    assert xp.numpy(advantages(ones, ones)).tolist() == list(range(1000, 0, -1))

"""The categorical projection, its growing support and generalised advantages, on cases worked out by hand."""

import numpy as np
import pytest
import torch

from portfolio.learners.agent import Batch
from portfolio.learners.categorical import Support, project
from portfolio.learners.on_policy import discounted_sums, generalised_advantages


def row(values):
    return torch.tensor([values], dtype=torch.float32)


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
def test_projection_of_three_masses(positions, expected):
    projected = project(row([0.2, 0.3, 0.5]), row(positions))
    np.testing.assert_allclose(projected[0], expected, atol=1e-7)


def test_projection_keeps_each_samples_mass_and_mean():
    rng = np.random.default_rng(0)
    masses = rng.dirichlet(np.ones(11), 120).astype(np.float32)
    positions = (rng.integers(0, 41, masses.shape) / 4).astype(np.float32)
    projected = project(torch.tensor(masses), torch.tensor(positions)).numpy()
    np.testing.assert_allclose(projected.sum(1), 1, atol=1e-6)
    np.testing.assert_allclose(projected @ np.arange(11), (masses * positions).sum(1), atol=1e-5)


@pytest.mark.parametrize(
    ("reward", "discount", "ends", "expected"),
    [
        (0.25, 0.5, [-1, 1], [0, 0.375 + 0.125, 0.125 + 0.375]),  # to 0.25 and 0.75
        (30, 0, [-1, 30], [0, 0, 1]),
        (-7, 0, [-7, 1], [1, 0, 0]),
    ],
)
def test_the_support_grows_only_toward_targets_beyond_it(reward, discount, ends, expected):
    support = Support(3, -1, 1)
    target = support.target(row([0, 0.5, 0.5]), Batch(None, None, row(reward), row(discount), None, row(1)))
    np.testing.assert_allclose(support.ends, ends)
    np.testing.assert_allclose(target[0], expected, atol=1e-6)


@pytest.mark.parametrize(("terminated", "last_error"), [(True, 4 - 30), (False, 4 + 40 / 2 - 30)])
def test_advantages_bootstrap_from_a_time_limit_and_not_from_a_terminal_state(terminated, last_error):
    advantages = generalised_advantages(np.array([1, 2, 4]), np.array([10, 20, 30, 40]), terminated, 0.5, 0.5)
    first, second = 1 + 20 / 2 - 10, 2 + 30 / 2 - 20
    assert advantages.tolist() == [first + second / 4 + last_error / 16, second + last_error / 4, last_error]


def test_undiscounted_advantages_reach_across_a_long_episode():
    assert discounted_sums(np.ones(1000), 1).tolist() == list(range(1000, 0, -1))

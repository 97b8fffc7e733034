"""Rows of a stack in NumPy: they share arrays, and nothing else."""

import numpy as np
import pytest
import torch

from populations.networks.acting import Actor, ActorBatch
from populations.networks.protocol import ActionHead
from tests.portfolio.oracles import OBSERVED, make_stack, module, unscaled

HEAD = ActionHead(3)
SCALING = unscaled(OBSERVED)


def trained(algorithm, options, spoil=None, counts=(70, 70, 70)):
    stack, _, _ = make_stack(algorithm, options, HEAD)
    if spoil:
        stack.arrays[spoil][1] = np.nan
    stack.train(counts, SCALING, [np.random.default_rng(row) for row in range(3)])
    return stack


@pytest.mark.parametrize("algorithm", ["td3", "sac"])
@pytest.mark.parametrize("change", ["options", "actor", "critic"])
def test_changing_or_poisoning_one_row_leaves_the_others_identical(algorithm, change):
    clipped = {"max_grad_norm": 0.1}
    clean = trained(algorithm, [clipped] * 3)
    if change == "options":
        other = trained(algorithm, [clipped, {"gamma": 0.5, "n_step": 7, "learning_rate": 0.1}, clipped])
    else:
        other = trained(algorithm, [clipped] * 3, spoil=change)
    for name, values in clean.arrays.items():
        np.testing.assert_array_equal(values[[0, 2]], other.arrays[name][[0, 2]])
    assert not np.array_equal(clean.arrays["critic"][1], other.arrays["critic"][1])
    assert [other.healthy(row) for row in range(3)] == [True, change == "options", True]


def test_rows_take_their_own_numbers_of_updates():
    stack = trained("td3", [{}] * 3, counts=(10, 0, 140))
    assert stack.arrays["critic_steps"].tolist() == [10, 0, 140]
    assert stack.arrays["actor_steps"].tolist() == [5, 0, 70]
    np.testing.assert_array_equal(stack.genome(1), make_stack("td3", [{}] * 3, HEAD)[0].genome(1))


@pytest.mark.parametrize(("algorithm", "extra"), [("td3", 0), ("sac", HEAD.size)])
def test_a_migrant_acts_as_its_learner_and_shares_no_memory(algorithm, extra):
    stack = trained(algorithm, [{}] * 3)
    blueprints = make_stack(algorithm, [{}], HEAD)[1]
    observations = np.random.default_rng(0).normal(size=(7, OBSERVED)).astype(np.float32)
    genome = stack.genome(1)
    batch = ActorBatch([Actor(blueprints.network, genome, SCALING)] * 7, [0] * 7)
    learner = module(blueprints.policy(extra), stack.row(1)["actor"][0])
    expected = learner(torch.tensor(observations))[:, : HEAD.size].tanh().detach()
    np.testing.assert_allclose(batch.act(observations)[0], expected, atol=1e-6)
    assert not any(np.shares_memory(genome, array) for array in stack.arrays.values())

    stack.load(0, genome)
    np.testing.assert_array_equal(stack.genome(0), genome)

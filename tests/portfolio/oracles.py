"""Plain torch modules with a stack's weights, against which the hand-written updates are checked."""

import numpy as np
import torch
from torch import nn

from populations.networks.mlp import Mlp
from portfolio.backend import backend_for
from portfolio.learners.fast.algorithm import Batch
from portfolio.learners.fast.blueprints import MlpBlueprints
from portfolio.learners.fast.stack import Stack
from portfolio.replay.store import Replay

OBSERVED, BATCH = 5, 16
DEVICES = ["cpu", "cpu:0", *(["cuda"] if torch.cuda.is_available() else [])]


def make_stack(algorithm, options, head, device="cpu"):
    """A stack with a learner for each dict of options, over a replay buffer of random episodes."""
    xp, rng = backend_for(device), np.random.default_rng(0)
    replay = Replay(xp, 500, OBSERVED, head.size)
    for episode in range(10):
        actions = random_actions(head, rng, 20)
        replay.add(rng.normal(size=(21, OBSERVED)), actions, rng.normal(size=20), episode % 2 == 0, -1)
    blueprints = MlpBlueprints(Mlp(OBSERVED, (12, 10), head), (14, 9))
    settings = [algorithm.settings_type(**each) for each in options]
    rngs = [np.random.default_rng(row) for row in range(len(options))]
    return Stack(algorithm, settings, range(len(settings)), blueprints, replay, BATCH, rngs), blueprints, xp


def random_actions(head, rng, count):
    return (
        rng.integers(head.choices, size=(count, head.size))
        if head.discrete
        else rng.uniform(-1, 1, (count, head.size))
    )


def module(blueprint, weights):
    """An nn.Sequential that holds a copy of one network's flat weights."""
    layers = []
    for matrix in blueprint.matrices(weights):
        linear = nn.Linear(matrix.shape[1] - 1, len(matrix))
        linear.bias.data, linear.weight.data = (
            torch.tensor(matrix[:, 0].copy()),
            torch.tensor(matrix[:, 1:].copy()),
        )
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def flat(network):
    """The reverse of `module`."""
    matrices = [torch.cat([layer.bias[:, None], layer.weight], dim=1) for layer in network[::2]]
    return torch.cat([matrix.flatten() for matrix in matrices]).detach().numpy()


def random_batch(xp, head, rng, learners):
    """A `Batch`, and for each learner the same data as tensors with the batch first.

    Those are (observations, actions, returns, discounts, next observations, weights).
    """
    now, later = rng.normal(size=(2, learners, BATCH, OBSERVED))
    actions = np.stack([random_actions(head, rng, BATCH) for _ in range(learners)])
    returns, weights = (
        rng.normal(size=(learners, BATCH, 1)),
        rng.uniform(0.5, 1.5, (learners, BATCH, 1)) / BATCH,
    )
    discounts, ones = rng.choice([0, 0.9, 0.99], (learners, BATCH, 1)), np.ones((learners, BATCH, 1))
    fields = (
        np.dstack([ones, now, actions]),
        np.dstack([ones, later, 0 * actions]),
        returns,
        discounts,
        weights,
    )
    batch = Batch(*(xp.array(np.array(field.mT[:, None], np.float32, order="C")) for field in fields))
    columns = (now, actions, returns, discounts, later, weights)
    return batch, [
        [torch.tensor(column[row], dtype=torch.float32) for column in columns] for row in range(learners)
    ]


def descend(optimiser, loss, max_norm=0):
    optimiser.zero_grad()
    loss.backward()
    if max_norm:
        nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], max_norm)
    optimiser.step()


def pull(target, source, tau):
    for kept, moving in zip(target.parameters(), source.parameters(), strict=True):
        kept.data.lerp_(moving.data, tau)

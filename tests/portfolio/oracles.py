"""Small learners over random episodes, and torch modules with their weights."""

import numpy as np
import torch
from torch import nn

from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from portfolio.backend import backend_for
from portfolio.learner import LearnerSpec
from portfolio.learner_setup import Setup
from portfolio.learners.fast.algorithm import Batch
from portfolio.learners.fast.blueprints import MlpBlueprints
from portfolio.learners.fast.stack import Stack
from portfolio.replay.rewards import RewardStatistics
from portfolio.replay.store import Replay, Trajectory
from portfolio.table import make_learners, table_for

OBSERVED, BATCH = 5, 16
# So that it learns from a test's few steps.
EAGER = {"ppo": {"steps": 20, "epochs": 2}}
DEVICES = ["cpu", "cpu:0", *(["cuda"] if torch.cuda.is_available() else [])]


def observed(head):
    """A mask starts at `head.mask_at`, among the OBSERVED other entries."""
    return OBSERVED + (0 if head.mask_at is None else sum(head.choices))


def unscaled(size):
    return Normaliser(np.zeros(size, bool)).scaling


def make_setup(head, device="cpu", hidden=(12, 10), critic_hidden=(14, 9), batch=BATCH, capacity=500):
    """With ten random episodes of 20 steps, which the producers -1, 0 and 1 play in turn."""
    rng = np.random.default_rng(0)
    replay = Replay(backend_for(device), capacity, observed(head), head.size)
    tally = RewardStatistics(goal_reward=1.0)
    for episode in range(10):
        actions = random_actions(head, rng, 21)
        observations = random_observations(head, rng, actions)
        rewards = rng.normal(size=20)
        replay.add(observations, actions[:-1], rewards, episode % 2 == 0, episode % 3 - 1)
        # As if the warm-up had met no terminal state, so that there is a shift.
        tally.add([rewards + 0.3], episode > 0)
        tally.settle()
    network = Mlp(observed(head), hidden, head)
    return Setup(network, MlpBlueprints(network, critic_hidden), replay, batch, tally=tally)


def entry_of(name, head):
    return table_for(head)[name]


def learners_of(name, options, setup, kernel):
    """A learner for each dict of options."""
    entry = entry_of(name, setup.network.head)
    specs = [LearnerSpec(name, name, entry.settings_type(**EAGER.get(name, {}) | each)) for each in options]
    return make_learners(specs, setup, kernel, [np.random.default_rng(row) for row in range(len(specs))])


def episodes_in(replay):
    columns = replay.read(replay.written - len(replay), replay.written)
    ends, size = np.flatnonzero(columns["steps_left"] == 1) + 1, replay.observation_size
    parts = (np.split(columns[name], ends[:-1]) for name in ("steps", "rewards", "terminal"))
    return [
        Trajectory(
            np.vstack([steps[:, :size], steps[-1, -size:]]), steps[:, size:-size], rewards, terminal[0], 0
        )
        for steps, rewards, terminal in zip(*parts, strict=True)
    ]


def train(learners, setup, updates, scaling=None, seed=0):
    """Each learner's measurements. An on-policy one takes the buffer for its own episodes."""
    scaling = scaling or unscaled(setup.replay.observation_size)
    if learners[0].on_policy:
        return [
            learner.observe(episodes_in(setup.replay), scaling, np.random.default_rng(seed))
            for learner in learners
        ]
    for row, learner in enumerate(learners):
        learner.assign(updates, scaling, np.random.default_rng(seed + row))
    return [learner.train() for learner in learners]


def assert_same_state(first, second):
    np.testing.assert_equal(first.state(), second.state())


def make_stack(name, options, head, device="cpu"):
    """The hand-written form, with a row for each dict of options."""
    entry, setup = entry_of(name, head), make_setup(head, device)
    settings = [entry.settings_type(**each) for each in options]
    rngs = [np.random.default_rng(row) for row in range(len(options))]
    return (
        Stack(entry.by_hand, settings, range(len(settings)), setup, rngs),
        setup.blueprints,
        setup.replay.xp,
    )


def random_observations(head, rng, actions):
    """One for each action. Its mask allows that action, or in one case of five has a factor's part empty."""
    observations = rng.normal(size=(len(actions), OBSERVED))
    if head.mask_at is None:
        return observations
    masks = []
    for factor, count in enumerate(head.choices):
        mask = (rng.random((len(actions), count)) < 0.4) | (np.arange(count) == actions[:, [factor]])
        masks.append(mask & (rng.random((len(actions), 1)) > 0.2))
    return np.hstack([observations[:, : head.mask_at], *masks, observations[:, head.mask_at :]])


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


def flat(network, read=lambda parameter: parameter):
    """The reverse of `module`. `read` may give something else that each parameter has."""
    matrices = [torch.cat([read(layer.bias)[:, None], read(layer.weight)], dim=1) for layer in network[::2]]
    return torch.cat([matrix.flatten() for matrix in matrices]).numpy(force=True)


def random_batch(xp, head, rng, learners):
    """A `Batch`, and for each learner the same data as tensors with the batch first.

    Those are (observations, actions, returns, discounts, next observations, weights).
    """
    actions, next_actions = np.array([random_actions(head, rng, BATCH) for _ in range(2 * learners)]).reshape(
        2, learners, BATCH, -1
    )
    now = np.stack([random_observations(head, rng, each) for each in actions])
    later = np.stack([random_observations(head, rng, each) for each in next_actions])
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

"""Small learners, and a replay buffer of random episodes for them to train on."""

import numpy as np
import torch

from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.serialisation import StateSerialiser
from portfolio.learner import LearnerSpec
from portfolio.learner_setup import CriticSpec, Setup
from portfolio.replay.rewards import RewardStatistics
from portfolio.replay.store import Replay, Trajectory
from portfolio.table import make_learners, table_for

OBSERVED, BATCH = 5, 16
# So that it learns from a test's few steps.
EAGER = {"ppo": {"steps": 20, "epochs": 2}}
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def observed(head):
    """A mask starts at `head.mask_at`, among the OBSERVED other entries."""
    return OBSERVED + (0 if head.mask_at is None else sum(head.choices))


def unscaled(size):
    return Normaliser(np.zeros(size, bool)).scaling


def make_setup(head, device="cpu", hidden=(12, 10), critic_hidden=(14, 9), batch=BATCH, capacity=500):
    """With ten random episodes of 20 steps, which the producers -1, 0 and 1 play in turn."""
    rng = np.random.default_rng(0)
    replay = Replay(capacity, observed(head), head.size)
    statistics = RewardStatistics(goal_reward=1.0)
    for episode in range(10):
        actions = random_actions(head, rng, 21)
        observations = random_observations(head, rng, actions)
        rewards = rng.normal(size=20)
        replay.add(observations, actions[:-1], rewards, episode % 2 == 0, episode % 3 - 1)
        # As if the warm-up had met no terminal state, so that there is a shift.
        statistics.add([rewards + 0.3], episode > 0)
        statistics.freeze_shift()
    network = Mlp(observed(head), hidden, head)
    return Setup(
        network, CriticSpec(critic_hidden), replay, batch, reward_statistics=statistics, device=device
    )


def entry_of(name, head):
    return table_for(head)[name]


def learners_of(name, options, setup, kernel):
    """A learner for each dict of options."""
    entry = entry_of(name, setup.network.head)
    specs = [LearnerSpec(name, name, entry.settings_type(**EAGER.get(name, {}) | each)) for each in options]
    return make_learners(specs, setup, kernel, [np.random.default_rng(index) for index in range(len(specs))])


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
    """Each learner's measurements. An on-policy learner is given the buffer's episodes as its own."""
    scaling = scaling or unscaled(setup.replay.observation_size)
    if learners[0].on_policy:
        return [
            learner.observe(episodes_in(setup.replay), scaling, np.random.default_rng(seed))
            for learner in learners
        ]
    for index, learner in enumerate(learners):
        learner.assign(updates, scaling, np.random.default_rng(seed + index))
    return [learner.train() for learner in learners]


def adam_states(learner):
    """The entries of each optimiser's state in its checkpoint, by optimiser, parameter and name."""
    stored = {name: each for name, each in learner.state()["attributes"].items() if "optimiser" in name}
    return {
        (optimiser, index, name): tensor["$tensor"][0]
        for optimiser, each in StateSerialiser().decode(stored).items()
        for index, state in each["$state_dict"]["state"].items()
        for name, tensor in state.items()
    }


def assert_same_state(first, second):
    np.testing.assert_equal(first.state(), second.state())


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

"""Each stacked update against the same algorithm written with plain modules and autograd."""

import copy

import numpy as np
import pytest
import torch

from populations.networks.acting import Actor, ActorBatch
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import ActionHead
from portfolio.learners.fast.sac import Sac
from portfolio.learners.fast.td3 import Ddpg, Td3
from tests.portfolio.oracles import (
    BATCH,
    DEVICES,
    OBSERVED,
    descend,
    flat,
    make_stack,
    module,
    pull,
    random_batch,
)

HEAD = ActionHead(3)
STEPS = 6
SCALING = Normaliser(np.zeros(OBSERVED, bool)).scaling
ROWS = [{}, {"learning_rate": 3e-3, "tau": 0.3, "max_grad_norm": 0.05}, {"learning_rate": 1e-4, "tau": 0.001}]


class Oracle:
    def __init__(self, settings, blueprints, row, extra_outputs=0):
        self.settings = settings
        self.actor = module(blueprints.policy(extra_outputs), row["actor"][0])
        self.critics = torch.nn.ModuleList(
            module(blueprints.critic(1, HEAD.size), each) for each in row["critic"]
        )
        self.target_actor, self.target_critics = copy.deepcopy(self.actor), copy.deepcopy(self.critics)
        self.actor_optimiser = torch.optim.Adam(self.actor.parameters(), settings.learning_rate)
        self.critic_optimiser = torch.optim.Adam(self.critics.parameters(), settings.learning_rate)

    @staticmethod
    def values(critics, observations, actions):
        return torch.stack([critic(torch.cat([observations, actions], 1)) for critic in critics])

    def fit_critics(self, now, actions, target, weights):
        errors = self.values(self.critics, now, actions) - target.detach()
        descend(self.critic_optimiser, (0.5 * weights * errors**2).sum(), self.settings.max_grad_norm)

    def weights(self):
        return {
            "actor": [flat(self.actor)],
            "critic": [flat(each) for each in self.critics],
            "critic_target": [flat(each) for each in self.target_critics],
        }


class Td3Oracle(Oracle):
    def update(self, data, draws, step):
        settings, (now, actions, returns, discounts, later, weights) = self.settings, data
        noise = (next(draws) * settings.target_noise).clamp(
            -settings.target_noise_clip, settings.target_noise_clip
        )
        next_actions = (self.target_actor(later).tanh() + noise).clamp(-1, 1)
        next_value = self.values(self.target_critics, later, next_actions).amin(0)
        self.fit_critics(now, actions, returns + discounts * next_value, weights)
        if (step + 1) % settings.policy_delay == 0:
            value = self.values(self.critics[:1], now, self.actor(now).tanh())
            descend(self.actor_optimiser, -value.mean(), settings.max_grad_norm)
            pull(self.target_actor, self.actor, settings.tau)
            pull(self.target_critics, self.critics, settings.tau)

    def weights(self):
        return super().weights() | {"actor_target": [flat(self.target_actor)]}


class SacOracle(Oracle):
    def __init__(self, settings, blueprints, row):
        super().__init__(settings, blueprints, row, HEAD.size)
        self.log_alpha = torch.tensor([settings.alpha]).log().requires_grad_()
        self.alpha_optimiser = torch.optim.Adam([self.log_alpha], settings.alpha_learning_rate)

    def sample(self, observations, draw):
        mean, log_std = self.actor(observations).chunk(2, dim=1)
        normal = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp())
        unsquashed = mean + normal.scale * draw
        actions = unsquashed.tanh()
        return actions, (normal.log_prob(unsquashed) - (1 - actions**2 + 1e-6).log()).sum(1, keepdim=True)

    def update(self, data, draws, step):
        settings, (now, actions, returns, discounts, later, weights) = self.settings, data
        alpha = self.log_alpha.exp().detach()
        next_actions, log_pi = self.sample(later, next(draws))
        next_value = self.values(self.target_critics, later, next_actions).amin(0) - alpha * log_pi
        self.fit_critics(now, actions, returns + discounts * next_value, weights)
        if (step + 1) % settings.policy_delay == 0:
            actions, log_pi = self.sample(now, next(draws))
            cost = alpha * log_pi - self.values(self.critics, now, actions).amin(0)
            descend(self.actor_optimiser, cost.mean(), settings.max_grad_norm)
            gap = log_pi.detach() + settings.target_entropy * HEAD.size
            descend(self.alpha_optimiser, -(self.log_alpha * gap).mean(), settings.max_grad_norm)
            pull(self.target_critics, self.critics, settings.tau)

    def weights(self):
        return super().weights() | {"log_alpha": [self.log_alpha.detach().numpy()]}


def normal_draws(seed):
    rng = np.random.default_rng(seed)
    while True:
        yield torch.tensor(rng.standard_normal((HEAD.size, BATCH), np.float32).T)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("algorithm", "oracle_type", "shared", "last"),
    [
        (Td3, Td3Oracle, {}, {"target_noise": 1.0, "target_noise_clip": 0.9}),
        (Td3, Td3Oracle, {"critics": 3, "policy_delay": 3}, {}),
        (Ddpg, Td3Oracle, {}, {}),
        (Sac, SacOracle, {"policy_delay": 2}, {"alpha": 2.0, "target_entropy": 1.0}),
        (Sac, SacOracle, {"policy_delay": 1}, {"alpha_learning_rate": 0.1}),
    ],
)
def test_stacked_update_equals_its_oracle(algorithm, oracle_type, shared, last, device):
    stack, blueprints, xp = make_stack(algorithm, [row | shared for row in [*ROWS, last]], HEAD, device)
    rows = range(len(stack.settings))
    first = [copy.deepcopy(stack.row(row)) for row in rows]
    oracles = [oracle_type(stack.settings[row], blueprints, first[row]) for row in rows]
    learners, draws, rng = (
        stack.view(slice(None)),
        [normal_draws(row) for row in rows],
        np.random.default_rng(9),
    )
    for step, noise in enumerate(learners.noise(STEPS, [np.random.default_rng(row) for row in rows])):
        batch, data = random_batch(xp, HEAD, rng, len(rows))
        learners.update(batch, noise, step)
        for row in rows:
            oracles[row].update(data[row], draws[row], step)
    for row in rows:
        # Adam turns the rounding of a tiny gradient into a share of its step, so that sets the scale.
        tolerance = 0.005 * stack.settings[row].learning_rate
        for name, expected in oracles[row].weights().items():
            np.testing.assert_allclose(
                stack.row(row)[name], expected, atol=tolerance, err_msg=f"{name}, {row}"
            )
        assert np.abs(stack.row(row)["actor"] - first[row]["actor"]).max() > 1e-4


def trained(algorithm, options, spoil=None, counts=(70, 70, 70)):
    stack, _, _ = make_stack(algorithm, options, HEAD)
    if spoil:
        stack.arrays[spoil][1] = np.nan
    stack.train(counts, SCALING, [np.random.default_rng(row) for row in range(3)])
    return stack


@pytest.mark.parametrize("algorithm", [Td3, Sac])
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
    stack = trained(Td3, [{}] * 3, counts=(10, 0, 140))
    assert stack.arrays["critic_steps"].tolist() == [10, 0, 140]
    assert stack.arrays["actor_steps"].tolist() == [5, 0, 70]
    np.testing.assert_array_equal(stack.genome(1), make_stack(Td3, [{}] * 3, HEAD)[0].genome(1))


@pytest.mark.parametrize(("algorithm", "extra"), [(Td3, 0), (Sac, HEAD.size)])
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

"""The algorithms that are only written by hand (Rainbow's options, D4PG and A2C) against autograd."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical, Normal
from torch.optim import Adam

from populations.networks.protocol import ActionHead
from portfolio.learners.agent import gradient_step, polyak_update
from portfolio.learners.choices import allowed_choices
from portfolio.learners.fast.dqn import TILT_SPAN
from tests.portfolio.oracles import BATCH, DEVICES, flat, make_stack, module, random_batch

STEPS = 6
SINGLE, FACTORED, BOX = ActionHead(1, (4,)), ActionHead(3, (2, 4, 3)), ActionHead(3)
MASKED = ActionHead(3, (2, 4, 3), mask_at=2)
ROWS = [{}, {"learning_rate": 0.01, "max_grad_norm": 0.05}]
CONTINUES = torch.tensor([1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 0.0])


def factors(head, outputs):
    """Each factor's own `[B, choices]`, without the padding."""
    return [outputs[:, index * head.widest :][:, :count] for index, count in enumerate(head.choices)]


def allowed(head, observations):
    return factors(head, allowed_choices(head, observations).flatten(1))


def picked(parts, actions):
    """The mean over the factors of the chosen entries, `[B, 1]`."""
    return sum(part.gather(1, actions[:, [index]].long()) for index, part in enumerate(parts)) / len(parts)


class Atoms:
    """Algorithm 1 of Bellemare et al., sample by sample, on a range that grows by the mean overshoot."""

    def __init__(self, settings):
        self.low, self.high, self.count = settings.value_low, settings.value_high, settings.atoms

    def values(self):
        return torch.linspace(self.low, self.high, self.count)

    def target(self, masses, returns, discounts, weights):
        moved = returns + discounts * self.values()
        self.low -= float((weights * masses * (self.low - moved).relu()).sum())
        self.high += float((weights * masses * (moved - self.high).relu()).sum())
        target = np.zeros(masses.shape, np.float32)
        places = (moved.clamp(self.low, self.high) - self.low) / (self.high - self.low) * (self.count - 1)
        for (sample, atom), place in np.ndenumerate(places.clamp(0, self.count - 1).numpy()):
            below, mass = int(place), float(masses[sample, atom])
            target[sample, below] += mass * (below + 1 - place)
            if place > below:
                target[sample, below + 1] += mass * (place - below)
        return torch.tensor(target)


def divergence(target, logits):
    return nn.functional.kl_div(logits.log_softmax(1), target, reduction="none").sum(1, keepdim=True)


class DqnOracle:
    """The network is a list of the means and, if it is noisy, the deviations."""

    def __init__(self, settings, blueprints, row):
        self.settings, self.head, self.atoms = settings, blueprints.head, Atoms(settings)
        shape = blueprints.policy(settings.atoms if settings.atoms > 1 else int(settings.dueling))
        self.online = nn.ModuleList(module(shape, each) for each in row["actor"])
        self.target = copy.deepcopy(self.online)
        self.adam = Adam(self.online.parameters(), settings.learning_rate)

    def sampled(self, network, rng):
        if not self.settings.noisy:
            return network[0]
        layers = []
        for mean, deviation in zip(network[0][::2], network[1][::2], strict=True):
            draws = (torch.tensor(rng.standard_normal(count, np.float32)) for count in mean.weight.shape)
            after, before = (each.sign() * each.abs().sqrt() for each in draws)
            layers.append(
                (mean.weight + deviation.weight * after.outer(before), mean.bias + deviation.bias * after)
            )

        def forward(features):
            for layer in layers[:-1]:
                features = nn.functional.linear(features, *layer).relu()
            return nn.functional.linear(features, *layers[-1])

        return forward

    def heads(self, outputs, actions, observations):
        scores, shared = factors(self.head, outputs), outputs[:, self.head.outputs :]
        if self.settings.dueling:
            pairs = zip(scores, allowed(self.head, observations), strict=True)
            scores = [each - each.where(mask, torch.nan).nanmean(1, keepdim=True) for each, mask in pairs]
        score = picked(scores, actions)
        if self.settings.atoms > 1:
            return shared + score * torch.linspace(-TILT_SPAN / 2, TILT_SPAN / 2, self.settings.atoms)
        return shared + score if self.settings.dueling else score

    def greedy(self, outputs, observations):
        """By trying every joint action, which shows that the best scores have the best value."""
        joint = torch.tensor(list(np.ndindex(*self.head.choices)))
        heads = torch.stack(
            [self.heads(outputs.double(), each.expand(BATCH, -1), observations) for each in joint]
        )
        values = heads.softmax(2) @ self.atoms.values().double() if self.settings.atoms > 1 else heads[..., 0]
        for index, mask in enumerate(allowed(self.head, observations)):
            values[~mask.T[joint[:, index]]] = -torch.inf
        return joint[values.argmax(0)]

    def update(self, data, rng, step):
        (now, actions, returns, discounts, later, weights), settings = data, self.settings
        online, target = self.sampled(self.online, rng), self.sampled(self.target, rng)
        with torch.no_grad():
            best = self.greedy((online if settings.double else target)(later), later)
            following = self.heads(target(later), best, later)
        heads = self.heads(online(now), actions, now)
        if settings.atoms > 1:
            losses = divergence(self.atoms.target(following.softmax(1), returns, discounts, weights), heads)
        else:
            losses = (heads - returns - discounts * following) ** 2
        gradient_step(
            self.adam, (weights * losses).sum() / (1 if settings.atoms > 1 else 2), settings.max_grad_norm
        )
        polyak_update(self.target, self.online, settings.tau)
        return losses

    def weights(self):
        return {
            "actor": [flat(each) for each in self.online],
            "actor_target": [flat(each) for each in self.target],
            "value_range": [self.atoms.low, self.atoms.high],
        }


class D4pgOracle:
    def __init__(self, settings, blueprints, row):
        self.settings, self.atoms = settings, Atoms(settings)
        self.actor = module(blueprints.policy(), row["actor"][0])
        self.critic = module(blueprints.critic(settings.atoms, BOX.size), row["critic"][0])
        self.actor_target, self.critic_target = copy.deepcopy((self.actor, self.critic))
        self.actor_adam = Adam(self.actor.parameters(), settings.learning_rate)
        self.critic_adam = Adam(self.critic.parameters(), settings.learning_rate)

    def update(self, data, rng, step):
        (now, actions, returns, discounts, later, weights), settings = data, self.settings
        with torch.no_grad():
            masses = self.critic_target(torch.hstack([later, self.actor_target(later).tanh()])).softmax(1)
        target = self.atoms.target(masses, returns, discounts, weights)
        losses = divergence(target, self.critic(torch.hstack([now, actions])))
        gradient_step(self.critic_adam, (weights * losses).sum(), settings.max_grad_norm)
        value = self.critic(torch.hstack([now, self.actor(now).tanh()])).softmax(1) @ self.atoms.values()
        gradient_step(
            self.actor_adam, -value.mean() / (self.atoms.high - self.atoms.low), settings.max_grad_norm
        )
        polyak_update(self.actor_target, self.actor, settings.tau)
        polyak_update(self.critic_target, self.critic, settings.tau)
        return losses

    def weights(self):
        names = ("actor", "critic", "actor_target", "critic_target")
        ends = [self.atoms.low, self.atoms.high]
        return {name: [flat(getattr(self, name))] for name in names} | {"value_range": ends}


class A2cOracle:
    def __init__(self, settings, blueprints, row):
        self.settings, self.head = settings, blueprints.head
        self.actor = module(blueprints.policy(), row["actor"][0])
        self.critic = module(blueprints.critic(1), row["critic"][0])
        self.log_spread = torch.tensor(row.get("log_spread", 0.0), requires_grad=True)
        self.adams = [
            Adam(each, settings.learning_rate)
            for each in (self.critic.parameters(), self.actor.parameters(), [self.log_spread])
        ]

    def objective(self, now, actions, advantages, weights):
        if self.head.discrete:
            pairs = zip(factors(self.head, self.actor(now)), allowed(self.head, now), strict=True)
            policies = [Categorical(logits=each.where(mask, -torch.inf)) for each, mask in pairs]
            likelihood = sum(policy.log_prob(actions[:, index]) for index, policy in enumerate(policies))
            entropy = sum(policy.entropy() for policy in policies)
        else:
            policy = Normal(self.actor(now), self.log_spread.exp())
            likelihood, entropy = policy.log_prob(actions.atanh()).sum(1), policy.entropy().sum(1)
        return (weights * (advantages * likelihood + self.settings.entropy_bonus * entropy)).sum()

    def update(self, data, rng, step):
        now, actions, later, settings = data[0], data[1], data[4], self.settings
        returns, discounts, weights = (data[index][:, 0] for index in (2, 3, 5))
        with torch.no_grad():
            values = self.critic(now)[:, 0]
            gains = returns + discounts * self.critic(later)[:, 0] - values
        for index in reversed(range(BATCH - 1)):
            gains[index] += CONTINUES[index] * discounts[index] * settings.gae_lambda * gains[index + 1]
        for _ in range(settings.critic_steps):
            loss = (weights * (self.critic(now)[:, 0] - values - gains) ** 2).sum() / 2
            gradient_step(self.adams[0], loss, settings.max_grad_norm)
        centred = gains - weights @ gains
        advantages = centred / (weights @ centred**2).sqrt()
        loss = -self.objective(now, actions, advantages, weights)
        if not self.head.discrete:
            (self.log_spread.grad,) = torch.autograd.grad(loss, self.log_spread, retain_graph=True)
        gradient_step(self.adams[1], loss, settings.max_grad_norm)
        if settings.max_grad_norm and not self.head.discrete:
            nn.utils.clip_grad_norm_([self.log_spread], settings.max_grad_norm)
        self.adams[2].step()
        return gains**2

    def weights(self):
        spread = {} if self.head.discrete else {"log_spread": self.log_spread.detach()}
        return {"actor": [flat(self.actor)], "critic": [flat(self.critic)], **spread}


CASES = {
    "noisy": ("dqn", DqnOracle, SINGLE, {"noisy": True}, {"noise_scale": 2.0}),
    "c51": ("dqn", DqnOracle, SINGLE, {"atoms": 7, "dueling": False}, {"value_low": -30, "value_high": 20}),
    "rainbow": ("rainbow", DqnOracle, FACTORED, {"atoms": 11}, {"tau": 0.5}),
    "rainbow masked": ("rainbow", DqnOracle, MASKED, {"atoms": 11}, {"tau": 0.5}),
    "d4pg": ("d4pg", D4pgOracle, BOX, {"atoms": 9}, {"value_high": 9, "tau": 0.5}),
    "a2c factored": (
        "a2c",
        A2cOracle,
        FACTORED,
        {"critic_steps": 2},
        {"entropy_bonus": 1, "gae_lambda": 0.5},
    ),
    "a2c masked": ("a2c", A2cOracle, MASKED, {"critic_steps": 2}, {"entropy_bonus": 1}),
    "a2c box": ("a2c", A2cOracle, BOX, {"critic_steps": 1}, {"entropy_bonus": 1, "gae_lambda": 1}),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_stacked_update_equals_its_oracle(case, device):
    algorithm, oracle_type, head, shared, last = CASES[case]
    stack, blueprints, xp = make_stack(algorithm, [row | shared for row in [*ROWS, last]], head, device)
    rows = range(len(stack.settings))
    first = [copy.deepcopy(stack.row(row)) for row in rows]
    oracles = [oracle_type(stack.settings[row], blueprints, first[row]) for row in rows]
    learners, rng = stack.view(slice(None)), np.random.default_rng(9)
    own_rngs, oracle_rngs = ([np.random.default_rng(row) for row in rows] for _ in range(2))
    for step, noise in enumerate(learners.noise(STEPS, own_rngs)):
        batch, data = random_batch(xp, head, rng, len(rows))
        report = learners.update(batch._replace(continues=xp.array(CONTINUES.numpy())), noise, step)
        for row in rows:
            losses = oracles[row].update(data[row], oracle_rngs[row], step).detach().flatten()
            np.testing.assert_allclose(
                xp.numpy(report["critic_loss"][row]).ravel(), losses, rtol=0.01, atol=1e-3
            )
    for row in rows:
        # Adam turns the rounding of a tiny gradient into a share of its step, so that sets the scale.
        tolerance = 0.02 * stack.settings[row].learning_rate
        for name, expected in oracles[row].weights().items():
            np.testing.assert_allclose(
                stack.row(row)[name], expected, atol=tolerance, err_msg=f"{name} {row}"
            )
        assert np.abs(stack.row(row)["actor"] - first[row]["actor"]).max() > 1e-4

"""Rainbow's options, D4PG and A2C against independent references, written step by step."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical, Normal
from torch.optim import Adam

from populations.networks.acting import allowed_choices
from populations.networks.protocol import ActionHead
from portfolio.learners.agent import Batch, Episode
from portfolio.learners.c51 import TILT_SPAN
from tests.portfolio.learners import (
    BATCH,
    DEVICES,
    learners_of,
    make_setup,
    random_actions,
    random_observations,
)

STEPS = 6
SINGLE, FACTORED, BOX = ActionHead(1, (4,)), ActionHead(3, (2, 4, 3)), ActionHead(3)
MASKED = ActionHead(3, (2, 4, 3), mask_at=2)
# The length of each episode in an on-policy batch, and whether it ends in a terminal state.
EPISODES = [(4, True), (1, False), (8, False), (3, True)]


def gradient_step(optimiser, loss, max_norm):
    optimiser.zero_grad()
    loss.backward()
    if max_norm:
        nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], max_norm)
    optimiser.step()


def polyak_update(target, source, tau):
    for old, new in zip(target.parameters(), source.parameters(), strict=True):
        old.data = (1 - tau) * old.data + tau * new.data


def module(weights, prefix, suffix=""):
    """An nn.Sequential with copies of the layers that a learner's checkpoint has under this prefix."""
    layers = []
    while (name := f"{prefix}.inner.{len(layers)}") + ".weight" in weights:
        weight, bias = (torch.tensor(weights[f"{name}.{part}{suffix}"]) for part in ("weight", "bias"))
        layers += [nn.Linear(*weight.shape[::-1]), nn.ReLU()]
        layers[-2].load_state_dict({"weight": weight, "bias": bias})
    return nn.Sequential(*layers[:-1])


def named(network, prefix, suffix=""):
    """The reverse of `module`."""
    return {f"{prefix}.inner.{name}{suffix}": values for name, values in network.state_dict().items()}


def factors(head, outputs):
    """Each factor's own `[B, choices]`, without the padding."""
    return [outputs[:, index * head.widest :][:, :count] for index, count in enumerate(head.choices)]


def allowed(head, observations):
    if head.mask_at is None:
        return [torch.ones(len(observations), count, dtype=bool) for count in head.choices]
    return factors(head, torch.tensor(allowed_choices(head, observations.numpy())).flatten(1))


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
    """The network is a list of the means and, if it is noisy, the standard deviations."""

    def __init__(self, settings, head, weights):
        self.settings, self.head, self.atoms = settings, head, Atoms(settings)
        self.suffixes = ("", "_std") if settings.noisy else ("",)
        self.online = nn.ModuleList(module(weights, "actor", suffix) for suffix in self.suffixes)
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

    def update(self, data, rng):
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
        weights = {"support.ends": [self.atoms.low, self.atoms.high]} if self.settings.atoms > 1 else {}
        for online, target, suffix in zip(self.online, self.target, self.suffixes, strict=True):
            weights |= named(online, "actor", suffix) | named(target, "target_actor", suffix)
        return weights


class D4pgOracle:
    def __init__(self, settings, head, weights):
        self.settings, self.atoms = settings, Atoms(settings)
        self.actor = module(weights, "actor")
        self.critic = module(weights, "critics.heads.0")
        self.actor_target, self.critic_target = copy.deepcopy((self.actor, self.critic))
        self.actor_adam = Adam(self.actor.parameters(), settings.learning_rate)
        self.critic_adam = Adam(self.critic.parameters(), settings.learning_rate)

    def update(self, data, rng):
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
        online = named(self.actor, "actor") | named(self.critic, "critics.heads.0")
        targets = named(self.actor_target, "target_actor") | named(
            self.critic_target, "target_critics.heads.0"
        )
        return online | targets | {"support.ends": [self.atoms.low, self.atoms.high]}


class A2cOracle:
    def __init__(self, settings, head, weights):
        self.settings, self.head = settings, head
        self.actor = module(weights, "actor")
        self.critic = module(weights, "critics.heads.0")
        self.log_std = torch.tensor(weights.get("log_std", 0.0), requires_grad=True)
        self.actor_adam = Adam([*self.actor.parameters(), self.log_std], settings.learning_rate)
        self.critic_adam = Adam(self.critic.parameters(), settings.learning_rate)

    def objective(self, now, actions, advantages):
        if self.head.discrete:
            pairs = zip(factors(self.head, self.actor(now)), allowed(self.head, now), strict=True)
            policies = [Categorical(logits=each.where(mask, -torch.inf)) for each, mask in pairs]
            likelihood = sum(policy.log_prob(actions[:, index]) for index, policy in enumerate(policies))
            entropy = sum(policy.entropy() for policy in policies)
        else:
            policy = Normal(self.actor(now), self.log_std.exp())
            likelihood, entropy = policy.log_prob(actions.atanh()).sum(1), policy.entropy().sum(1)
        return (advantages * likelihood + self.settings.entropy_bonus * entropy).mean()

    def update(self, episodes, rng):
        settings, advantages = self.settings, []
        for observations, _, rewards, terminated, _, _ in episodes:
            values, advantage, own = self.critic(observations)[:, 0].tolist(), 0.0, []
            values[-1] *= not terminated
            for step in reversed(range(len(rewards))):
                error = rewards[step].item() + settings.gamma * values[step + 1] - values[step]
                advantage = error + settings.gamma * settings.gae_lambda * advantage
                own.insert(0, advantage)
            advantages += own
        now = torch.cat([each.observations[:-1] for each in episodes])
        actions, advantages = torch.cat([each.actions for each in episodes]), torch.tensor(advantages)
        targets = self.critic(now)[:, 0].detach() + advantages
        for _ in range(settings.critic_steps):
            loss = nn.functional.mse_loss(self.critic(now)[:, 0], targets) / 2
            gradient_step(self.critic_adam, loss, settings.max_grad_norm)
        centred = advantages - advantages.mean()
        objective = self.objective(now, actions, centred / centred.square().mean().sqrt())
        gradient_step(self.actor_adam, -objective, settings.max_grad_norm)
        return advantages**2

    def weights(self):
        log_std = {} if self.head.discrete else {"log_std": self.log_std.detach()}
        return named(self.actor, "actor") | named(self.critic, "critics.heads.0") | log_std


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


def floats(values):
    return torch.tensor(values, dtype=torch.float32)


def random_steps(head, rng, count):
    actions = random_actions(head, rng, count)
    return floats(random_observations(head, rng, actions)), floats(actions)


def update_both(agent, oracle, head, device, rng):
    """On the same random data and noise. Returns the losses of each."""
    if isinstance(oracle, A2cOracle):
        episodes, on_device = [], []
        for length, terminated in EPISODES:
            observations, actions = random_steps(head, rng, length + 1)
            tensors = observations, actions[:-1], floats(rng.normal(size=length))
            episodes.append(Episode(*tensors, terminated, {}, None))
            on_device.append(Episode(*(each.to(device) for each in tensors), terminated, {}, None))
        return agent.observe(on_device)["critic_loss"], oracle.update(episodes, rng)

    (now, actions), (later, _) = random_steps(head, rng, BATCH), random_steps(head, rng, BATCH)
    returns, weights = floats(rng.normal(size=(BATCH, 1))), floats(rng.uniform(0.5, 1.5, (BATCH, 1)) / BATCH)
    discounts, own_rng = floats(rng.choice([0, 0.9, 0.99], (BATCH, 1))), copy.deepcopy(rng)
    batch = Batch(
        *(each.to(device) for each in (now, actions, returns[:, 0], discounts[:, 0], later, weights[:, 0])),
        noise=lambda like: torch.tensor(own_rng.standard_normal(like.shape, np.float32), device=device),
    )
    return agent.update(batch)["critic_loss"], oracle.update(
        (now, actions, returns, discounts, later, weights), rng
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", ["defaults", "clipped", "other options"])
@pytest.mark.parametrize("case", CASES)
def test_the_updates_equal_those_of_the_reference(case, variant, device):
    algorithm, oracle_type, head, options, other_options = CASES[case]
    variants = {"clipped": {"learning_rate": 0.01, "max_grad_norm": 0.05}, "other options": other_options}
    (learner,) = learners_of(
        algorithm, [options | variants.get(variant, {})], make_setup(head, device), "torch"
    )
    initial, rng = learner.genome(), np.random.default_rng(9)
    oracle = oracle_type(learner.settings, head, learner.state()["weights"])
    for _ in range(STEPS):
        losses, expected = update_both(learner.agent, oracle, head, device, rng)
        np.testing.assert_allclose(
            losses.numpy(force=True), expected.detach().flatten(), rtol=0.01, atol=1e-3
        )
    weights = learner.state()["weights"]
    assert weights.keys() == oracle.weights().keys()
    for name, expected in oracle.weights().items():
        # Adam turns the rounding of a tiny gradient into a share of its step, so that sets the scale.
        np.testing.assert_allclose(
            weights[name], expected, atol=0.02 * learner.settings.learning_rate, err_msg=name
        )
    assert np.abs(learner.genome() - initial).max() > 1e-4

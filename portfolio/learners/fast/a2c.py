"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016), with GAE (Schulman et al. 2016).

Departures: a batch is a round's whole episodes; advantages are standardised; the critic is a
network of its own and takes several steps per batch; Adam replaces RMSProp. Continuous actions
are a squashed Gaussian, whose deviation ignores the state and whose entropy is taken before squashing.
"""

import math
from typing import Any

import numpy as np

from populations.networks.acting import LOG_SPREAD_HIGH, LOG_SPREAD_LOW, Exploration
from portfolio.backend import Array
from portfolio.learners.fast.algorithm import Algorithm, Batch, Part
from portfolio.learners.fast.blueprints import Blueprints
from portfolio.learners.fast.choices import Choices
from portfolio.options import A2cSettings

FIRST_LOG_SPREAD = -0.5
# tanh rounds to 1 in float32, from where its argument cannot be recovered.
LARGEST_ACTION = 1 - 1e-6
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def advantages(errors: Array, carries: Array) -> Array:
    """Solves `A[t] = errors[t] + carries[t] * A[t + 1]` along the last axis, with nothing after the end.

    Each pass doubles the steps that are summed, so a batch takes log2(length) passes.
    """
    sums, carries, reach = errors + 0, carries + 0, 1
    while reach < sums.shape[-1]:
        sums[..., :-reach] += carries[..., :-reach] * sums[..., reach:]
        carries[..., :-reach] = carries[..., :-reach] * carries[..., reach:]
        reach *= 2
    return sums


class A2c(Algorithm[A2cSettings]):
    on_policy = True

    @classmethod
    def parts(cls, settings: A2cSettings, blueprints: Blueprints) -> dict[str, Part]:
        parts = {"actor": Part(blueprints.policy()), "critic": Part(blueprints.critic(1))}
        if not blueprints.head.discrete:
            parts["log_spread"] = Part(np.full(blueprints.head.size, FIRST_LOG_SPREAD))
        return parts

    @classmethod
    def passes(cls, settings: A2cSettings) -> dict[str, float]:
        return {"actor": 3, "critic": 2 + 3 * settings.critic_steps}

    @classmethod
    def exploration(
        cls, settings: A2cSettings, blueprints: Blueprints, row: dict[str, np.ndarray]
    ) -> Exploration:
        if blueprints.head.discrete:
            return Exploration(log_spread=np.zeros(blueprints.head.size, np.float32))
        return Exploration(log_spread=row["log_spread"][0].copy())

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.optimisers = {name: self.optimiser(name) for name in self._parts}
        self.actor = self.bind("actor", self.state["actor"], self.optimisers["actor"].gradient)
        self.critic = self.bind("critic", self.state["critic"], self.optimisers["critic"].gradient)
        self.bonus = self.column("entropy_bonus")

    def update(self, batch: Batch, noise: Any, step: int) -> dict[str, Array]:
        xp, size = self.xp, self.head.size
        observations = batch.inputs[..., :-size, :]
        next_values = self.critic.forward(batch.next_inputs[..., :-size, :])
        values = self.critic.forward(observations)
        carries = batch.discounts * batch.continues * self.column("gae_lambda")
        gains = advantages(batch.returns + batch.discounts * next_values - values, carries)
        for _ in range(self.settings[0].critic_steps):
            self.critic.backward((self.critic.forward(observations) - values - gains) * batch.weights)
            self.optimisers["critic"].step()

        # The actor descends -(standardised advantage * log pi + bonus * entropy).
        centred = gains - xp.sum(gains * batch.weights, -1)
        standardised = centred / (xp.sqrt(xp.sum(centred * centred * batch.weights, -1)) + 1e-8)
        step_actor = self._step_choices if self.head.discrete else self._step_gaussian
        entropy = step_actor(batch, standardised)
        self.optimisers["actor"].step()
        return {"critic_loss": gains * gains, "policy_q": values, "entropy": entropy}

    def _step_choices(self, batch: Batch, advantage: Array) -> Array:
        """Set the actor's gradient. Returns the entropy per factor."""
        xp, choices, size = self.xp, Choices(self.xp, self.head), self.head.size
        observations = batch.inputs[..., :-size, :]
        policy, log_policy = choices.softmax(self.actor.forward(observations), observations)
        entropies = -xp.sum(policy * log_policy, -2)
        likelihood_slope = choices.merge(choices.one_hot(batch.inputs[..., -size:, :]) - policy)
        entropy_slope = -choices.merge(policy * (log_policy + entropies))
        self.actor.backward(-(advantage * likelihood_slope + self.bonus * entropy_slope) * batch.weights)
        return xp.sum(entropies[..., 0, :], -2) / size

    def _step_gaussian(self, batch: Batch, advantage: Array) -> Array:
        """Set the actor's gradient and step the deviations. Returns the entropy."""
        xp, log_spread, optimiser = self.xp, self.state["log_spread"], self.optimisers["log_spread"]
        draws = self._draws(batch.inputs)
        entropy = xp.sum(log_spread[..., None] + 0.5 + _LOG_ROOT_TWO_PI, -2)
        self.actor.backward(-advantage * batch.weights * draws / xp.exp(log_spread[..., None]))
        slopes = -(advantage * (draws * draws - 1) + self.bonus) * batch.weights
        optimiser.gradient[:] = xp.sum(slopes, -1)[..., 0]
        optimiser.step()
        xp.clip(log_spread, LOG_SPREAD_LOW, LOG_SPREAD_HIGH, out=log_spread)
        return entropy

    def _draws(self, inputs: Array) -> Array:
        """The standard normal draws that gave the actions in `inputs`."""
        xp, size = self.xp, self.head.size
        actions = xp.clip(inputs[..., -size:, :], -LARGEST_ACTION, LARGEST_ACTION)
        offsets = 0.5 * xp.log((1 + actions) / (1 - actions)) - self.actor.forward(inputs[..., :-size, :])
        return offsets / xp.exp(self.state["log_spread"][..., None])

    def value(self, inputs: Array) -> Array:
        """The critic knows states only, so the action's log-probability stands in for its advantage."""
        xp, size = self.xp, self.head.size
        if self.head.discrete:
            choices = Choices(xp, self.head)
            observations = inputs[..., :-size, :]
            log_policy = choices.softmax(self.actor.forward(observations), observations)[1]
            preference = size * choices.total(log_policy * choices.one_hot(inputs[..., -size:, :]))
        else:
            preference = -0.5 * xp.sum(self._draws(inputs) ** 2, -2)
        return self.critic.forward(inputs[..., :-size, :]) + preference

"""Soft actor-critic for discrete actions, with exact expectations (Christodoulou 2019).

Departures: each factor of an action has its own head, and an action's value is the mean of its
factors' values; the actor, the temperature and the targets move at every `policy_delay`-th step.
"""

from typing import Any

import numpy as np

from populations.networks.acting import Exploration
from portfolio.backend import Array
from portfolio.learners.fast.algorithm import Algorithm, Batch, Part
from portfolio.learners.fast.blueprints import Blueprints
from portfolio.learners.fast.choices import Choices
from portfolio.options import DiscreteSacSettings


class DiscreteSac(Algorithm[DiscreteSacSettings]):
    @classmethod
    def parts(cls, settings: DiscreteSacSettings, blueprints: Blueprints) -> dict[str, Part]:
        return {
            "actor": Part(blueprints.policy()),
            "critic": Part(blueprints.critic(blueprints.head.outputs), copies=2, has_target=True),
            "log_alpha": Part(np.log([settings.alpha])),
        }

    @classmethod
    def passes(cls, settings: DiscreteSacSettings) -> dict[str, float]:
        return {"actor": 1 + 3 / settings.policy_delay, "critic": 8}

    @classmethod
    def exploration(
        cls, settings: DiscreteSacSettings, blueprints: Blueprints, row: dict[str, np.ndarray]
    ) -> Exploration:
        return Exploration(
            log_spread=np.zeros(blueprints.head.size, np.float32), correlation=settings.correlation
        )

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        state = self.state
        self.choices = Choices(self.xp, self.head)
        self.actor_optimiser, self.critic_optimiser = self.optimiser("actor"), self.optimiser("critic")
        self.alpha_optimiser = self.optimiser("log_alpha", "alpha_learning_rate")
        self.actor = self.bind("actor", state["actor"], self.actor_optimiser.gradient)
        self.critic = self.bind("critic", state["critic"], self.critic_optimiser.gradient)
        self.target_critic = self.bind("critic", state["critic_target"], share=self.critic)
        self.tau = self.column("tau", axes=3)
        self.entropy_share = self.column("entropy_share")

    def _most_entropy(self, observations: Array) -> Array:
        """That of a uniform policy over the allowed choices, as a mean over the factors and the batch."""
        if self.head.mask_at is None:
            return float(np.log(self.head.choices).mean())
        xp = self.xp
        per_factor = xp.log(xp.sum(self.choices.allowed(observations), -2))[..., 0, :]
        return xp.sum(xp.sum(per_factor, -2), -1) / (self.head.size * self.batch)

    def update(self, batch: Batch, noise: Any, step: int) -> dict[str, Array]:
        xp, choices, size = self.xp, self.choices, self.head.size
        observations, next_observations = batch.inputs[..., :-size, :], batch.next_inputs[..., :-size, :]
        alpha = xp.exp(self.state["log_alpha"])[..., None, None]

        policy, log_policy = choices.softmax(self.actor.forward(next_observations), next_observations)
        next_values = choices.split(xp.min(self.target_critic.forward(next_observations), 1))
        target = batch.returns + batch.discounts * choices.total(policy * (next_values - alpha * log_policy))

        taken = choices.one_hot(batch.inputs[..., -size:, :])
        values = choices.split(self.critic.forward(observations))
        error = choices.total(values * taken) - target
        self.critic.backward(choices.merge(taken * (error * batch.weights / size)[:, :, None]))
        self.critic_optimiser.step()
        if (step + 1) % self.settings[0].policy_delay:
            return {"critic_loss": error * error}

        # The actor is judged by the values from before the critic's step, which saves a pass.
        values = xp.min(values, 1)
        policy, log_policy = choices.softmax(self.actor.forward(observations), observations)
        cost = alpha * log_policy - values
        self.actor.backward(choices.merge(policy * (cost - xp.sum(policy * cost, -2))) / (size * self.batch))
        self.actor_optimiser.step()

        entropy = -choices.total(policy * log_policy)
        wanted = self.entropy_share * self._most_entropy(observations)
        self.alpha_optimiser.gradient[:] = (xp.sum(entropy, -1) / self.batch - wanted)[..., 0]
        self.alpha_optimiser.step()
        self.critic_optimiser.polyak_update(self.state["critic_target"], self.tau)
        return {"critic_loss": error * error, "policy_q": choices.total(policy * values), "entropy": entropy}

    def value(self, inputs: Array) -> Array:
        choices, size = self.choices, self.head.size
        values = choices.split(self.critic.forward(inputs[..., :-size, :]))
        return self.xp.min(choices.total(values * choices.one_hot(inputs[..., -size:, :])), 1)

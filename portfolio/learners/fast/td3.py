"""TD3 (Fujimoto et al. 2018), and DDPG as TD3 without its three tricks.

Departures: n-step targets, and exploration noise that may be correlated in time.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from populations.networks.acting import Exploration
from portfolio.backend import Array
from portfolio.learners.fast.algorithm import Algorithm, Batch, Part
from portfolio.learners.fast.blueprints import Blueprints
from portfolio.options import Td3Settings


class Td3(Algorithm[Td3Settings]):
    @classmethod
    def parts(cls, settings: Td3Settings, blueprints: Blueprints) -> dict[str, Part]:
        return {
            "actor": Part(blueprints.policy(), has_target=True),
            "critic": Part(
                blueprints.critic(1, blueprints.head.size, settings.layer_norm is True),
                settings.critics,
                has_target=True,
            ),
        }

    @classmethod
    def passes(cls, settings: Td3Settings) -> dict[str, float]:
        return {
            "actor": 1 + 3 / settings.policy_delay,
            "critic": 4 * settings.critics + 2 / settings.policy_delay,
        }

    @classmethod
    def exploration(
        cls, settings: Td3Settings, blueprints: Blueprints, row: dict[str, np.ndarray]
    ) -> Exploration:
        # Until its first update it tries all actions; a critic that has seen few drives the actor to a bound.
        noise = settings.noise if row["critic_steps"] else max(settings.noise, 1.0)
        return Exploration(action_noise=noise, correlation=settings.correlation)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        state = self.state
        self.actor_optimiser = self.optimiser("actor", "actor_learning_rate")
        self.critic_optimiser = self.optimiser("critic")
        self.actor = self.bind("actor", state["actor"], self.actor_optimiser.gradient)
        self.critic = self.bind("critic", state["critic"], self.critic_optimiser.gradient)
        self.target_actor = self.bind("actor", state["actor_target"], share=self.actor)
        self.target_critic = self.bind("critic", state["critic_target"], share=self.critic)
        self.first_critic = self.bind("critic", state["critic"][:, :1], share=self.critic)
        self.tau = self.column("tau", axes=3)
        self.ascent = self.xp.zeros(len(self.settings), 1, 1, self.batch) - 1 / self.batch

    def noise(self, updates: int, rngs: Sequence[np.random.Generator]) -> Array:
        bound = self.column("target_noise_clip")
        noise = self.normal(updates, rngs, self.head.size) * self.column("target_noise")
        return self.xp.maximum(self.xp.minimum(noise, bound), -bound)

    def update(self, batch: Batch, noise: Array, step: int) -> dict[str, Array]:
        xp, size = self.xp, self.head.size
        noise += xp.tanh(self.target_actor.forward(batch.next_inputs[..., :-size, :]))
        xp.clip(noise, -1, 1, out=batch.next_inputs[..., -size:, :])
        target = batch.returns + batch.discounts * xp.min(self.target_critic.forward(batch.next_inputs), 1)

        error = self.critic.forward(batch.inputs) - target
        self.critic.backward(error * batch.weights)
        self.critic_optimiser.step()
        if (step + 1) % self.settings[0].policy_delay:
            return {"critic_loss": error * error}

        actions = xp.tanh(self.actor.forward(batch.inputs[..., :-size, :]))
        batch.inputs[..., -size:, :] = actions
        policy_q = self.first_critic.forward(batch.inputs)
        self.actor.backward(self.first_critic.input_slope(self.ascent, size) * (1 - actions * actions))
        self.actor_optimiser.step()

        self.actor_optimiser.polyak_update(self.state["actor_target"], self.tau)
        self.critic_optimiser.polyak_update(self.state["critic_target"], self.tau)
        return {"critic_loss": error * error, "policy_q": policy_q}

    def value(self, inputs: Array) -> Array:
        return self.xp.min(self.critic.forward(inputs), 1)

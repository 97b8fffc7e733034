"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018), for continuous actions.

Departures: the actor, the temperature and the targets move at every `policy_delay`-th step; n-step
targets add the entropy bonus of their last state only; exploration noise may be correlated in time.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from populations.networks.acting import LOG_SPREAD_HIGH, LOG_SPREAD_LOW, Exploration
from portfolio.backend import Array
from portfolio.learners.fast.algorithm import Algorithm, Batch, Part
from portfolio.learners.fast.blueprints import Blueprints
from portfolio.options import SacSettings

SQUASH_EPSILON = 1e-6


class Sac(Algorithm[SacSettings]):
    @classmethod
    def parts(cls, settings: SacSettings, blueprints: Blueprints) -> dict[str, Part]:
        size = blueprints.head.size
        return {
            "actor": Part(blueprints.policy(extra_outputs=size)),
            "critic": Part(
                blueprints.critic(1, size, settings.layer_norm is True), copies=2, has_target=True
            ),
            "log_alpha": Part(np.log([settings.alpha])),
        }

    @classmethod
    def passes(cls, settings: SacSettings) -> dict[str, float]:
        return {"actor": 1 + 3 / settings.policy_delay, "critic": 8 + 4 / settings.policy_delay}

    @classmethod
    def exploration(
        cls, settings: SacSettings, blueprints: Blueprints, row: dict[str, np.ndarray]
    ) -> Exploration:
        actor = blueprints.policy(extra_outputs=blueprints.head.size)
        return Exploration(*actor.extra_outputs(row["actor"][0]), correlation=settings.correlation)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        state = self.state
        self.actor_optimiser, self.critic_optimiser = self.optimiser("actor"), self.optimiser("critic")
        self.alpha_optimiser = self.optimiser("log_alpha", "alpha_learning_rate")
        self.actor = self.bind("actor", state["actor"], self.actor_optimiser.gradient)
        self.critic = self.bind("critic", state["critic"], self.critic_optimiser.gradient)
        self.target_critic = self.bind("critic", state["critic_target"], share=self.critic)
        self.tau = self.column("tau", axes=3)
        self.target_entropy = self.column("target_entropy") * self.head.size
        self.alpha = self.xp.exp(state["log_alpha"])[..., None]
        self.output_slope = self.xp.zeros(len(self.settings), 1, 2 * self.head.size, self.batch)

    def noise(self, updates: int, rngs: Sequence[np.random.Generator]) -> list[tuple[Array, Array]]:
        """Draws for the next states and for the actor's step, with their share of the entropy."""
        size, delay = self.head.size, self.settings[0].policy_delay
        draws = self.normal(updates + updates // delay, rngs, size)
        entropies = 0.5 * self.xp.sum(draws * draws, -2) + 0.5 * size * math.log(2 * math.pi)
        pairs = iter(zip(draws, entropies, strict=True))
        return [(next(pairs), None if (step + 1) % delay else next(pairs)) for step in range(updates)]

    def _sample(
        self, inputs: Array, draw: Array, draw_entropy: Array
    ) -> tuple[Array, Array, Array, Array, Array]:
        """Write sampled actions into `inputs`. Returns -log pi, then what its gradient needs."""
        xp, size = self.xp, self.head.size
        outputs = self.actor.forward(inputs[..., :-size, :])
        log_spread = xp.clip(outputs[..., size:, :], LOG_SPREAD_LOW, LOG_SPREAD_HIGH)
        offset = xp.exp(log_spread) * draw
        actions = xp.tanh(outputs[..., :size, :] + offset, out=inputs[..., -size:, :])
        squashing = 1 - actions * actions
        entropy = draw_entropy + xp.sum(log_spread + xp.log(squashing + SQUASH_EPSILON), -2)
        return entropy, actions, squashing, offset, log_spread == outputs[..., size:, :]

    def update(self, batch: Batch, noise: Any, step: int) -> dict[str, Array]:
        xp, size = self.xp, self.head.size
        next_entropy = self._sample(batch.next_inputs, *noise[0])[0]
        next_value = xp.min(self.target_critic.forward(batch.next_inputs), 1) + self.alpha * next_entropy
        error = self.critic.forward(batch.inputs) - (batch.returns + batch.discounts * next_value)
        self.critic.backward(error * batch.weights)
        self.critic_optimiser.step()
        if noise[1] is None:
            return {"critic_loss": error * error}

        # The actor descends -(min Q + alpha * entropy), through the sample.
        entropy, actions, squashing, offset, unclipped = self._sample(batch.inputs, *noise[1])
        values = self.critic.forward(batch.inputs)
        policy_q = xp.min(values, 1)
        lower = xp.floats(values == policy_q)
        q_slope = xp.sum(self.critic.input_slope(lower / xp.sum(lower, 1), size), 1)
        slope = (2 * self.alpha * actions / (squashing + SQUASH_EPSILON) - q_slope) * squashing
        self.output_slope[..., :size, :] = slope
        self.output_slope[..., size:, :] = (slope * offset - self.alpha) * unclipped
        self.actor.backward(self.output_slope / self.batch)
        self.actor_optimiser.step()

        self.alpha_optimiser.gradient[:] = (xp.sum(entropy, -1) / self.batch - self.target_entropy)[..., 0]
        self.alpha_optimiser.step()
        self.alpha = xp.exp(self.state["log_alpha"])[..., None]
        self.critic_optimiser.polyak_update(self.state["critic_target"], self.tau)
        return {"critic_loss": error * error, "policy_q": policy_q, "entropy": entropy}

    def value(self, inputs: Array) -> Array:
        return self.xp.min(self.critic.forward(inputs), 1)

"""D4PG (Barth-Maron et al. 2018): a deterministic actor with a categorical critic.

Departures: the targets trail softly; the value range grows; the actor climbs the mean's place in
that range, so its gradient does not depend on the rewards' units; the rollouts are synchronous.
"""

from typing import Any

import numpy as np

from populations.networks.acting import Exploration
from portfolio.backend import Array
from portfolio.learners.fast.algorithm import Algorithm, Batch, Part
from portfolio.learners.fast.blueprints import Blueprints
from portfolio.learners.fast.categorical import Categorical
from portfolio.options import D4pgSettings


class D4pg(Algorithm[D4pgSettings]):
    @classmethod
    def parts(cls, settings: D4pgSettings, blueprints: Blueprints) -> dict[str, Part]:
        return {
            "actor": Part(blueprints.policy(), has_target=True),
            "critic": Part(blueprints.critic(settings.atoms, blueprints.head.size), has_target=True),
        }

    @classmethod
    def passes(cls, settings: D4pgSettings) -> dict[str, float]:
        return {"actor": 4, "critic": 6 + 4}  # the arithmetic on atoms costs about four passes

    @classmethod
    def initial_state(
        cls, settings: D4pgSettings, blueprints: Blueprints, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        return super().initial_state(settings, blueprints, rng) | {"value_range": settings.first_range()}

    @classmethod
    def exploration(
        cls, settings: D4pgSettings, blueprints: Blueprints, row: dict[str, np.ndarray]
    ) -> Exploration:
        return Exploration(action_noise=settings.noise, correlation=settings.correlation)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        state = self.state
        self.categorical = Categorical(self.xp, self.settings[0].atoms, state["value_range"])
        self.optimisers = {name: self.optimiser(name) for name in ("actor", "critic")}
        self.actor, self.critic = (
            self.bind(name, state[name], each.gradient) for name, each in self.optimisers.items()
        )
        self.target_actor = self.bind("actor", state["actor_target"], share=self.actor)
        self.target_critic = self.bind("critic", state["critic_target"], share=self.critic)
        self.tau = self.column("tau", axes=3)

    def update(self, batch: Batch, noise: Any, step: int) -> dict[str, Array]:
        xp, categorical, size = self.xp, self.categorical, self.head.size
        batch.next_inputs[..., -size:, :] = xp.tanh(
            self.target_actor.forward(batch.next_inputs[..., :-size, :])
        )
        target = categorical.target(
            categorical.softmax(self.target_critic.forward(batch.next_inputs))[0], batch
        )
        masses, log_masses = categorical.softmax(self.critic.forward(batch.inputs))
        self.critic.backward((masses - target) * batch.weights)
        self.optimisers["critic"].step()

        batch.inputs[..., -size:, :] = actions = xp.tanh(self.actor.forward(batch.inputs[..., :-size, :]))
        masses = categorical.softmax(self.critic.forward(batch.inputs))[0]
        descent = masses * (categorical.mean_place(masses) - categorical.places)
        self.actor.backward(self.critic.input_slope(descent, size) * (1 - actions * actions) / self.batch)
        self.optimisers["actor"].step()

        for name, optimiser in self.optimisers.items():
            optimiser.polyak_update(self.state[f"{name}_target"], self.tau)
        return {
            "critic_loss": categorical.divergence(target, log_masses),
            "policy_q": categorical.mean(masses),
        }

    def value(self, inputs: Array) -> Array:
        return self.categorical.mean(self.categorical.softmax(self.critic.forward(inputs))[0])

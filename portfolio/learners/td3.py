"""TD3 (Fujimoto et al. 2018). DDPG is TD3 with one critic, no delay and no target noise.

Departures: it offers n-step targets, and exploration noise that is correlated in time.
"""

from copy import deepcopy

import torch
from torch import Tensor

from populations.networks.acting import Exploration
from portfolio.learners.agent import Agent, Batch, Report
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Observations
from portfolio.learners.optimisation import Adam, polyak_update
from portfolio.options import Td3Settings


class Td3(Agent):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        settings: Td3Settings = kit.settings
        self.settings, self.cycle = settings, settings.policy_delay
        self.actor = kit.actor()
        self.critics = kit.critics(
            settings.critics, takes_actions=True, layer_norm=settings.layer_norm is True
        )
        self.target_actor, self.target_critics = deepcopy(self.actor), deepcopy(self.critics)
        self.actor_optimiser = Adam(
            self.actor.parameters(), settings.actor_learning_rate, settings.max_grad_norm
        )
        self.critic_optimiser = Adam(
            self.critics.parameters(), settings.learning_rate, settings.max_grad_norm
        )
        self.actor_passes, self.critic_passes = settings.passes_per_update()

    def update(self, batch: Batch) -> Report:
        settings = self.settings
        with torch.no_grad():
            bound = settings.target_noise_clip
            smoothing = (settings.target_noise * batch.noise(batch.actions)).clamp(-bound, bound)
            next_actions = (self.target_actor(batch.next_observations).tanh() + smoothing).clamp(-1, 1)
            next_value = self.target_critics(batch.next_observations, next_actions).amin(0).squeeze(-1)
            target = batch.returns + batch.discounts * next_value

        losses = (self.critics(batch.observations, batch.actions).squeeze(-1) - target) ** 2
        self.critic_optimiser.minimise((batch.weights * losses).sum() / 2)
        if (batch.step + 1) % settings.policy_delay:
            return {"critic_loss": losses.mean(0)}

        actions = self.actor(batch.observations).tanh()
        policy_q = self.critics(batch.observations, actions, count=1)
        self.actor_optimiser.minimise(-policy_q.mean())

        polyak_update(self.target_actor, self.actor, settings.tau)
        polyak_update(self.target_critics, self.critics, settings.tau)
        return {"critic_loss": losses.mean(0), "policy_q": policy_q}

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        return self.critics(observations, actions).amin(0).squeeze(-1)

    def exploration(self) -> Exploration:
        noise = self.settings.exploration_noise(has_trained=bool(self.critic_optimiser.state))
        return Exploration(action_noise=noise, correlation=self.settings.correlation)

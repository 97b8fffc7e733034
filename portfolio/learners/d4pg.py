"""D4PG (Barth-Maron et al. 2018): a deterministic actor with a categorical critic.

Departures: the targets follow by Polyak averaging, the support grows, and the rollouts are synchronous. The
actor maximises the value as a fraction of the support, so its gradient does not depend on the rewards' unit.
"""

from copy import deepcopy

import torch
from torch import Tensor

from populations.networks.acting import Exploration
from portfolio.learners.agent import Agent, Batch, Report
from portfolio.learners.categorical import Support, kl_divergence
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Observations
from portfolio.learners.optimisation import Adam, polyak_update
from portfolio.options import D4pgSettings


class D4pg(Agent):
    # The arithmetic on the atoms costs about as much as four passes through the critic.
    actor_passes, critic_passes = 4, 6 + 4

    def __init__(self, kit: Kit) -> None:
        super().__init__()
        settings: D4pgSettings = kit.settings
        self.settings = settings
        self.actor = kit.actor()
        self.critics = kit.critics(outputs=settings.atoms, takes_actions=True)
        self.target_actor, self.target_critics = deepcopy(self.actor), deepcopy(self.critics)
        self.support = Support(settings.atoms, settings.value_low, settings.value_high).to(kit.device)
        self.actor_optimiser = Adam(self.actor.parameters(), settings.learning_rate, settings.max_grad_norm)
        self.critic_optimiser = Adam(
            self.critics.parameters(), settings.learning_rate, settings.max_grad_norm
        )

    def update(self, batch: Batch) -> Report:
        settings = self.settings
        with torch.no_grad():
            next_actions = self.target_actor(batch.next_observations).tanh()
            next_logits = self.target_critics(batch.next_observations, next_actions)[0]
            target = self.support.target(next_logits.softmax(1), batch)

        losses = kl_divergence(target, self.critics(batch.observations, batch.actions)[0])
        self.critic_optimiser.minimise((batch.weights * losses).sum())

        actions = self.actor(batch.observations).tanh()
        probabilities = self.critics(batch.observations, actions)[0].softmax(1)
        relative_value = probabilities @ self.support.fractions
        self.actor_optimiser.minimise(-relative_value.mean())

        polyak_update(self.target_actor, self.actor, settings.tau)
        polyak_update(self.target_critics, self.critics, settings.tau)
        return {"critic_loss": losses.detach().relu(), "policy_q": self.support.mean(probabilities.detach())}

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        return self.support.mean(self.critics(observations, actions)[0].softmax(1))

    def exploration(self) -> Exploration:
        return Exploration(action_noise=self.settings.noise, correlation=self.settings.correlation)

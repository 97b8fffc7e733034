"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018), for continuous actions.

Departures: the actor, the temperature and the targets are updated at every `policy_delay`-th step. An n-step
target adds the entropy bonus of its last state only. Exploration noise may be correlated in time.
"""

import math
from copy import deepcopy

import torch
from torch import Tensor

from populations.networks.acting import LOG_STD_MAX, LOG_STD_MIN, Exploration
from portfolio.learners.agent import Agent, Batch, Noise, Report
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Critics, Observations
from portfolio.learners.optimisation import Adam, polyak_update


class Sac(Agent):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        settings = kit.settings
        self.settings, self.cycle = settings, settings.policy_delay
        self.kit, self.action_size = kit, kit.head.size
        self.actor = kit.actor(extra_outputs=self.action_size)
        self.critics = self.make_critics(kit)
        self.target_critics = deepcopy(self.critics)
        self.log_alpha = kit.scalar(math.log(settings.alpha))
        self.actor_optimiser = Adam(self.actor.parameters(), settings.learning_rate, settings.max_grad_norm)
        self.critic_optimiser = Adam(
            self.critics.parameters(), settings.learning_rate, settings.max_grad_norm
        )
        self.alpha_optimiser = Adam([self.log_alpha], settings.alpha_learning_rate, settings.max_grad_norm)
        self.actor_passes, self.critic_passes = settings.passes_per_update()

    def make_critics(self, kit: Kit) -> Critics:
        return kit.critics(2, takes_actions=True, layer_norm=kit.settings.layer_norm is True)

    def sample(self, observations: Observations, noise: Noise) -> tuple[Tensor, Tensor]:
        """Actions from a squashed Gaussian, and their log-probabilities."""
        mean, log_std = self.actor(observations).chunk(2, dim=1)
        log_std = log_std.clamp(LOG_STD_MIN, LOG_STD_MAX)
        draws = noise(mean)
        actions = (mean + log_std.exp() * draws).tanh()
        log_gaussian = -(draws**2) / 2 - log_std - math.log(2 * math.pi) / 2
        return actions, (log_gaussian - (1 - actions**2 + 1e-6).log()).sum(1)

    def fit_critics(self, batch: Batch, alpha: Tensor) -> Tensor:
        """One step of the critics. Returns each sample's loss."""
        with torch.no_grad():
            next_actions, next_log_pi = self.sample(batch.next_observations, batch.noise)
            next_q = self.target_critics(batch.next_observations, next_actions).amin(0).squeeze(-1)
            target = batch.returns + batch.discounts * (next_q - alpha * next_log_pi)

        losses = (self.critics(batch.observations, batch.actions).squeeze(-1) - target) ** 2
        self.critic_optimiser.minimise((batch.weights * losses).sum() / 2)
        return losses.mean(0)

    def update(self, batch: Batch) -> Report:
        settings, alpha = self.settings, self.log_alpha.detach().exp()
        losses = self.fit_critics(batch, alpha)
        if (batch.step + 1) % settings.policy_delay:
            return {"critic_loss": losses}

        actions, log_pi = self.sample(batch.observations, batch.noise)
        policy_q = self.value(batch.observations, actions)
        self.actor_optimiser.minimise((alpha * log_pi - policy_q).mean())

        entropy, target_entropy = -log_pi.detach(), settings.target_entropy * self.action_size
        self.alpha_optimiser.minimise(self.log_alpha * (entropy.mean() - target_entropy))

        polyak_update(self.target_critics, self.critics, settings.tau)
        return {"critic_loss": losses, "policy_q": policy_q, "entropy": entropy}

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        return self.critics(observations, actions).amin(0).squeeze(-1)

    def exploration(self) -> Exploration:
        correlation = self.settings.exploration_correlation(has_trained=bool(self.critic_optimiser.state))
        return self.kit.gaussian_exploration(self.actor, correlation)

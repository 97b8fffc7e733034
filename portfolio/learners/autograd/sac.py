"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018), for continuous actions."""

import math
from copy import deepcopy

import torch
from torch import Tensor
from torch.optim import Adam

from populations.networks.acting import LOG_SPREAD_HIGH, LOG_SPREAD_LOW, Exploration
from portfolio.learners.autograd.agent import Agent, Batch, Noise, descend, pull
from portfolio.learners.autograd.networks import Networks
from portfolio.learners.options import SacSettings


class Sac(Agent):
    def __init__(self, settings: SacSettings, networks: Networks) -> None:
        super().__init__()
        self.settings, self.cycle = settings, settings.policy_delay
        self.action_size = networks.policy.head.size
        self.actor = networks.actor(extra_outputs=self.action_size)
        self.critics = networks.critics(
            2, self.action_size, outputs=1, normalised=settings.layer_norm is True
        )
        self.target_critics = deepcopy(self.critics)
        self.log_alpha = networks.scalar(math.log(settings.alpha))
        self.actor_optimiser = Adam(self.actor.parameters(), settings.learning_rate)
        self.critic_optimiser = Adam(self.critics.parameters(), settings.learning_rate)
        self.alpha_optimiser = Adam([self.log_alpha], settings.alpha_learning_rate)
        self.actor_passes, self.critic_passes = 1 + 3 / self.cycle, 8 + 4 / self.cycle

    def sample(self, observations: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
        """Actions from a squashed Gaussian, and their log-probabilities."""
        mean, log_std = self.actor(observations).chunk(2, dim=1)
        log_std = log_std.clamp(LOG_SPREAD_LOW, LOG_SPREAD_HIGH)
        draws = noise(mean)
        actions = (mean + log_std.exp() * draws).tanh()
        log_gaussian = -(draws**2) / 2 - log_std - math.log(2 * math.pi) / 2
        return actions, (log_gaussian - (1 - actions**2 + 1e-6).log()).sum(1)

    def update(self, batch: Batch, noise: Noise, step: int) -> dict[str, Tensor]:
        settings, alpha = self.settings, self.log_alpha.detach().exp()
        with torch.no_grad():
            next_actions, next_log_pi = self.sample(batch.next_observations, noise)
            next_q = self.target_critics(batch.next_observations, next_actions).amin(0).squeeze(-1)
            target = batch.returns + batch.discounts * (next_q - alpha * next_log_pi)

        losses = (self.critics(batch.observations, batch.actions).squeeze(-1) - target) ** 2
        descend(self.critic_optimiser, (batch.weights * losses).sum() / 2, settings.max_grad_norm)
        if (step + 1) % settings.policy_delay:
            return {"critic_loss": losses.mean(0)}

        actions, log_pi = self.sample(batch.observations, noise)
        policy_q = self.value(batch.observations, actions)
        descend(self.actor_optimiser, (alpha * log_pi - policy_q).mean(), settings.max_grad_norm)

        entropy, wanted = -log_pi.detach(), settings.target_entropy * self.action_size
        descend(self.alpha_optimiser, self.log_alpha * (entropy.mean() - wanted), settings.max_grad_norm)

        pull(self.target_critics, self.critics, settings.tau)
        return {"critic_loss": losses.mean(0), "policy_q": policy_q, "entropy": entropy}

    def value(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.critics(observations, actions).amin(0).squeeze(-1)

    def exploration(self) -> Exploration:
        last = self.actor[-1]
        bias = last.bias[self.action_size :].numpy(force=True)
        weights = last.weight[self.action_size :].numpy(force=True)
        return Exploration(bias.copy(), weights.T.copy(), correlation=self.settings.correlation)

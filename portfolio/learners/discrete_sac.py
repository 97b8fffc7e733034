"""Soft actor-critic for discrete actions, with exact expectations (Christodoulou 2019).

Departures: each factor of an action has its own head, and an action's value is the mean of its factors'
values. The actor, the temperature and the targets are updated at every `policy_delay`-th step.
"""

import math
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from populations.networks.acting import Exploration
from portfolio.learners.agent import Agent, Batch, Report
from portfolio.learners.choices import allowed_choices, by_factor, log_softmax_of_allowed, value_of
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Observations
from portfolio.learners.optimisation import Adam, polyak_update
from portfolio.options import DiscreteSacSettings


class DiscreteSac(Agent):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        settings: DiscreteSacSettings = kit.settings
        self.settings, self.cycle, self.head = settings, settings.policy_delay, kit.head
        self.actor = kit.actor()
        self.critics = kit.critics(2, outputs=self.head.outputs)
        self.target_critics = deepcopy(self.critics)
        self.log_alpha = kit.scalar(math.log(settings.alpha))
        self.actor_optimiser = Adam(self.actor.parameters(), settings.learning_rate, settings.max_grad_norm)
        self.critic_optimiser = Adam(
            self.critics.parameters(), settings.learning_rate, settings.max_grad_norm
        )
        self.alpha_optimiser = Adam([self.log_alpha], settings.alpha_learning_rate, settings.max_grad_norm)
        self.actor_passes, self.critic_passes = settings.passes_per_update()

    def expectations(self, observations: Observations, values: Tensor) -> tuple[Tensor, Tensor]:
        """The policy's expected value and its entropy, each as a mean over the factors."""
        log_pi = log_softmax_of_allowed(
            self.head, by_factor(self.head, self.actor(observations)), observations
        )
        pi = log_pi.exp()
        return (pi * values).sum((1, 2)) / self.head.size, (pi * log_pi).sum((1, 2)) / -self.head.size

    @torch.no_grad()
    def target(self, batch: Batch, alpha: Tensor) -> Tensor:
        if batch.all_terminal:
            return batch.returns
        next_values = by_factor(self.head, self.target_critics(batch.next_observations).amin(0))
        next_q, next_entropy = self.expectations(batch.next_observations, next_values)
        return batch.returns + batch.discounts * (next_q + alpha * next_entropy)

    def update(self, batch: Batch) -> Report:
        settings, alpha = self.settings, self.log_alpha.detach().exp()
        target = self.target(batch, alpha)
        values = by_factor(self.head, self.critics(batch.observations))
        losses = (value_of(values, batch.actions) - target) ** 2
        self.critic_optimiser.minimise((batch.weights * losses).sum() / 2)
        if (batch.step + 1) % settings.policy_delay:
            return {"critic_loss": losses.mean(0)}

        # The actor uses the values from before the critics' step, which saves a pass.
        policy_q, entropy = self.expectations(batch.observations, values.detach().amin(0))
        self.actor_optimiser.minimise(-(policy_q + alpha * entropy).mean())

        max_entropy = allowed_choices(self.head, batch.observations).sum(2).log().mean()
        surplus = entropy.detach().mean() - settings.entropy_share * max_entropy
        self.alpha_optimiser.minimise(self.log_alpha * surplus)

        polyak_update(self.target_critics, self.critics, settings.tau)
        return {"critic_loss": losses.mean(0), "policy_q": policy_q, "entropy": entropy}

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        return value_of(by_factor(self.head, self.critics(observations)), actions).amin(0)

    def exploration(self) -> Exploration:
        log_temperatures = np.zeros(self.head.size, np.float32)
        return Exploration(log_spread=log_temperatures, correlation=self.settings.correlation)

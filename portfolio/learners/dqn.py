"""Deep Q-learning (Mnih et al. 2015), with the options `double` and `dueling`."""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn

from populations.networks.acting import Exploration
from portfolio.learners.agent import Agent, Batch, Report, adam, gradient_step, polyak_update
from portfolio.learners.choices import allowed_choices, by_factor, value_of
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Observations
from portfolio.options import DqnSettings


class Dqn(Agent):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        settings: DqnSettings = kit.settings
        self.settings, self.head = settings, kit.head
        self.actor = kit.actor(extra_outputs=int(settings.dueling))
        self.target_actor = deepcopy(self.actor)
        self.optimiser = adam(self.actor.parameters(), settings.learning_rate)
        self.actor_passes, self.critic_passes = 4 + settings.double, 0

    def q_values(self, network: nn.Module, observations: Observations) -> Tensor:
        """`[B, factors, choices]`. A dueling network's last output is the state's value."""
        outputs = network(observations)
        scores = by_factor(self.head, outputs)
        if not self.settings.dueling:
            return scores
        allowed = allowed_choices(self.head, observations)
        mean_score = (scores * allowed).sum(2, keepdim=True) / allowed.sum(2, keepdim=True)
        return outputs[:, -1, None, None] + scores - mean_score

    def update(self, batch: Batch) -> Report:
        settings = self.settings
        with torch.no_grad():
            next_values = self.q_values(self.target_actor, batch.next_observations)
            chooser = self.q_values(self.actor, batch.next_observations) if settings.double else next_values
            forbidden = ~allowed_choices(self.head, batch.next_observations)
            next_value = value_of(next_values, chooser.masked_fill(forbidden, -math.inf).argmax(2))
            target = batch.returns + batch.discounts * next_value

        losses = (self.value(batch.observations, batch.actions) - target) ** 2
        gradient_step(self.optimiser, (batch.weights * losses).sum() / 2, settings.max_grad_norm)

        polyak_update(self.target_actor, self.actor, settings.tau)
        return {"critic_loss": losses, "policy_q": next_value}

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        return value_of(self.q_values(self.actor, observations), actions)

    def exploration(self) -> Exploration:
        return Exploration(action_noise=self.settings.epsilon, correlation=self.settings.correlation)

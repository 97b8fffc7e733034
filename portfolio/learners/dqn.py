"""Deep Q-learning (Mnih et al. 2015), with the options `double`, `dueling` and `noisy`.

Departures: the target network follows by Polyak averaging, the error is squared, and epsilon is constant. A
rollout keeps one sample of the noisy weights for the whole episode.
"""

import math
from copy import deepcopy

import torch
from torch import Tensor

from populations.networks.acting import Exploration
from portfolio.learners.agent import Agent, Batch, Noise, Report
from portfolio.learners.choices import allowed_choices, by_factor, value_of
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Observations, Trainable
from portfolio.learners.noisy import make_noisy, sampled_copy, sampled_weights
from portfolio.learners.optimisation import Adam, polyak_update
from portfolio.options import DqnSettings


class Dqn(Agent):
    """The actor gives a score for each choice. With `dueling`, its last output is the state's value."""

    def __init__(self, kit: Kit) -> None:
        super().__init__()
        settings: DqnSettings = kit.settings
        self.settings, self.head = settings, kit.head
        self.make_networks(kit)
        if settings.noisy:
            make_noisy(self.actor, settings.noise_scale)
        self.optimiser = Adam(self.parameters(), settings.learning_rate, settings.max_grad_norm)
        self.make_targets()
        self.actor_passes, self.critic_passes = settings.passes_per_update()

    def make_networks(self, kit: Kit) -> None:
        self.actor = kit.actor(extra_outputs=int(self.settings.dueling))

    def make_targets(self) -> None:
        self.target_actor = deepcopy(self.actor)

    def update_targets(self) -> None:
        polyak_update(self.target_actor, self.actor, self.settings.tau)

    def score(self, outputs: Tensor, observations: Observations, actions: Tensor) -> Tensor:
        """The actions' scores. With `dueling` they are advantages, centred over the allowed choices."""
        scores = by_factor(self.head, outputs)
        if self.settings.dueling:
            allowed = allowed_choices(self.head, observations)
            scores = scores - (scores * allowed).sum(2, keepdim=True) / allowed.sum(2, keepdim=True)
        return value_of(scores, actions)

    def q_value(self, outputs: Tensor, observations: Observations, actions: Tensor) -> Tensor:
        score = self.score(outputs, observations, actions)
        return outputs[:, -1] + score if self.settings.dueling else score

    def next_actions(self, observations: Observations, target_outputs: Tensor) -> Tensor:
        """The greedy actions of the target network or, with `double`, of the online network."""
        scores = by_factor(self.head, self.actor(observations) if self.settings.double else target_outputs)
        return scores.masked_fill(~allowed_choices(self.head, observations), -math.inf).argmax(2)

    def loss(self, batch: Batch) -> tuple[Tensor, Report]:
        with torch.no_grad():
            next_outputs = self.target_actor(batch.next_observations)
            next_actions = self.next_actions(batch.next_observations, next_outputs)
            next_value = self.q_value(next_outputs, batch.next_observations, next_actions)
            target = batch.returns + batch.discounts * next_value

        losses = (self.value(batch.observations, batch.actions) - target) ** 2
        return (batch.weights * losses).sum() / 2, {"critic_loss": losses, "policy_q": next_value}

    def update(self, batch: Batch) -> Report:
        if self.settings.noisy:
            with sampled_weights(self.actor, batch.noise), sampled_weights(self.target_actor, batch.noise):
                loss, report = self.loss(batch)
        else:
            loss, report = self.loss(batch)
        self.optimiser.minimise(loss)
        self.update_targets()
        return report

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        return self.q_value(self.actor(observations), observations, actions)

    def rollout_actor(self, noise: Noise) -> Trainable:
        return sampled_copy(self.actor, noise) if self.settings.noisy else self.actor

    def exploration(self) -> Exploration:
        return Exploration(action_noise=self.settings.epsilon, correlation=self.settings.correlation)

"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016), with GAE (Schulman et al. 2016).

Departures: a batch is the whole episodes of one round, and its advantages are standardised. The critic is a
network of its own and takes several steps per batch. Adam replaces RMSProp. Continuous actions come from a
squashed Gaussian whose standard deviation does not depend on the state.
"""

import numpy as np
import torch
from torch import Tensor, nn

from populations.networks.acting import LOG_STD_MAX, LOG_STD_MIN, Exploration
from portfolio.learners.agent import Agent, Episode, Report
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Observations, concatenated
from portfolio.learners.on_policy import categorical_policy, gaussian_policy, generalised_advantages
from portfolio.learners.optimisation import Adam
from portfolio.options import A2cSettings

_INITIAL_LOG_STD = -0.5


class A2c(Agent):
    def __init__(self, kit: Kit) -> None:
        super().__init__()
        settings: A2cSettings = kit.settings
        self.settings, self.head = settings, kit.head
        self.actor, self.critics = kit.actor(), kit.critics()
        policy_parameters = list(self.actor.parameters())
        if not self.head.discrete:
            self.log_std = nn.Parameter(torch.full((self.head.size,), _INITIAL_LOG_STD, device=kit.device))
            policy_parameters.append(self.log_std)
        self.actor_optimiser = Adam(policy_parameters, settings.learning_rate, settings.max_grad_norm)
        self.critic_optimiser = Adam(
            self.critics.parameters(), settings.learning_rate, settings.max_grad_norm
        )
        self.actor_passes, self.critic_passes = 3, 1 + 3 * settings.critic_steps

    def state_values(self, observations: Observations) -> Tensor:
        return self.critics(observations)[0, :, 0]

    def log_pi_and_entropy(self, observations: Observations, actions: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.actor(observations)
        if self.head.discrete:
            return categorical_policy(self.head, outputs, observations, actions)
        return gaussian_policy(outputs, self.log_std, actions)

    @torch.no_grad()
    def values_and_advantages(self, episodes: list[Episode]) -> tuple[Tensor, Tensor]:
        """For each step of the episodes."""
        gamma, gae_lambda, values, advantages = self.settings.gamma, self.settings.gae_lambda, [], []
        for episode in episodes:
            own = self.state_values(concatenated([episode.observations], bool(self.critics.memory)))
            rewards, estimates = episode.rewards.numpy(force=True), own.numpy(force=True)
            values.append(own[:-1])
            with np.errstate(all="ignore"):  # a diverged learner is noticed by its weights
                advantages.append(
                    generalised_advantages(rewards, estimates, episode.terminated, gamma, gae_lambda)
                )
        return torch.cat(values), values[0].new_tensor(np.concatenate(advantages))

    def observe(self, episodes: list[Episode]) -> Report:
        settings, has_memory = self.settings, bool(self.actor.memory or self.critics.memory)
        observations = concatenated([each.observations[:-1] for each in episodes], has_memory)
        actions = torch.cat([each.actions for each in episodes])
        values, advantages = self.values_and_advantages(episodes)

        for _ in range(settings.critic_steps):
            errors = self.state_values(observations) - (values + advantages)
            self.critic_optimiser.minimise((errors**2).mean() / 2)

        standardised = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        log_pi, entropy = self.log_pi_and_entropy(observations, actions)
        objective = standardised * log_pi + settings.entropy_bonus * entropy
        self.actor_optimiser.minimise(-objective.mean())
        if self.head.discrete:
            entropy = entropy / self.head.size  # the log has the entropy per factor
        else:
            self.log_std.detach().clamp_(LOG_STD_MIN, LOG_STD_MAX)
        return {"critic_loss": advantages**2, "policy_q": values, "entropy": entropy}

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        """The critic values only states, so the action's log-probability stands in for its advantage."""
        return self.state_values(observations) + self.log_pi_and_entropy(observations, actions)[0]

    def exploration(self) -> Exploration:
        return Exploration(log_spread=np.zeros(self.head.size) if self.head.discrete else self.log_std)

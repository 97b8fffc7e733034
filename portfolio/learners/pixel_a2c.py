"""An advantage actor-critic in which each pixel is an agent, and all share one network (Furuta et al. 2019).

Departures: advantages are by GAE. A pixel's next value is the plain mean over its neighbours, not a learned
one.
"""

import torch
from torch import Tensor, nn

from populations.networks.acting import Exploration
from portfolio.learners.agent import Agent, Episode, Report
from portfolio.learners.choices import by_factor
from portfolio.learners.kit import Kit
from portfolio.learners.optimisation import Adam

_REWARD_SCALE_DECAY = 0.99


class PixelA2c(Agent):
    """The actor's last channel is each pixel's value."""

    actor_passes, critic_passes = 3, 0

    def __init__(self, kit: Kit) -> None:
        super().__init__()
        self.settings, self.head = kit.settings, kit.head
        self.actor = kit.actor(extra_outputs=kit.head.size)
        self.optimiser = Adam(self.parameters(), self.settings.learning_rate, self.settings.max_grad_norm)
        self.reward_square, self.taken = 0.0, 0

    def neighbourhood_mean(self, values: Tensor) -> Tensor:
        """A pixel's choice changes what its neighbours see, and so what they go on to earn."""
        reach, maps = self.settings.reach, values.view(1, *self.head.grid)
        return nn.functional.avg_pool2d(maps, 2 * reach + 1, 1, reach, count_include_pad=False).flatten()

    def advantages(self, rewards: Tensor, values: Tensor, last_value: Tensor) -> Tensor:
        """The result, the rewards and the values are `[T, pixels]`."""
        gamma, gae_lambda, next_value, estimates = (
            self.settings.gamma,
            self.settings.gae_lambda,
            last_value,
            [],
        )
        for reward, value in zip(rewards.flip(0), values.flip(0), strict=True):
            estimates.append(reward + gamma * self.neighbourhood_mean(next_value) - value)
            next_value = value + gae_lambda * estimates[-1]
        return torch.stack(estimates[::-1])

    def observe(self, episodes: list[Episode]) -> Report:
        settings, outputs_of_policy = self.settings, self.head.outputs
        maps = [each.notes["reward_map"] for each in episodes]
        self.taken += 1
        square = float(torch.cat(maps).square().mean())
        self.reward_square += max(1 - _REWARD_SCALE_DECAY, 1 / self.taken) * (square - self.reward_square)
        reward_scale = self.reward_square**0.5 or 1.0

        outputs = self.actor(torch.cat([each.observations[:-1] for each in episodes]))
        values, estimates = outputs[:, outputs_of_policy:], []
        with torch.no_grad():
            for episode, rewards, own in zip(episodes, maps, values.split([*map(len, maps)]), strict=True):
                last = torch.zeros_like(own[0])
                if not episode.terminated:
                    last = self.actor(episode.observations[-1:])[0, outputs_of_policy:]
                estimates.append(self.advantages(rewards / reward_scale, own, last))
        advantages = torch.cat(estimates)
        errors = (values - (values.detach() + advantages)) ** 2

        # Choices first, since a softmax along a short last axis is slow.
        log_pi = by_factor(self.head, outputs).transpose(1, 2).contiguous().log_softmax(1)
        taken = log_pi.gather(1, torch.cat([each.actions for each in episodes]).long()[:, None])[:, 0]
        entropy = -(log_pi.exp() * log_pi).sum(1)
        loss = settings.value_weight * errors - taken * advantages - settings.entropy_bonus * entropy
        self.optimiser.learning_rate = settings.learning_rate / (1 + self.taken / 500) ** 0.5
        self.optimiser.minimise(loss.mean())
        return {
            "critic_loss": errors.detach(),
            "policy_q": values.detach() * reward_scale,
            "entropy": entropy.detach(),
        }

    def value(self, observations: Tensor, actions: Tensor) -> Tensor:
        """The critic values only states, so the action's log-probability stands in for its advantage."""
        outputs = self.actor(observations)
        taken = by_factor(self.head, outputs).log_softmax(2).gather(2, actions.long()[..., None])[..., 0]
        return (outputs[:, self.head.outputs :] + taken).mean(1)

    def exploration(self) -> Exploration:
        return Exploration(log_spread=torch.zeros(1))

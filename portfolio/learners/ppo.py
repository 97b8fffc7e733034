"""Proximal policy optimisation (Schulman et al. 2017), with GAE (Schulman et al. 2016).

Departures: it waits for whole episodes. Continuous actions are a squashed Gaussian, whose standard deviation
does not depend on the state. Rewards are divided by the standard deviation of the discounted returns so far.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from populations.networks.acting import LOG_STD_MAX, LOG_STD_MIN, Exploration
from portfolio.faults import LearnerFault
from portfolio.learners.agent import Agent, Episode, Report
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Observations, Windows
from portfolio.learners.on_policy import (
    categorical_policy,
    discounted_sums,
    gaussian_policy,
    generalised_advantages,
)
from portfolio.learners.optimisation import Adam

_MOST_WAITING_ENTRIES = 16_000_000


class Steps(NamedTuple):
    """A row for each observation. `log_pi` is that of the policy that collected the steps."""

    observations: Tensor
    actions: Tensor
    log_pi: Tensor
    advantages: Tensor
    targets: Tensor


class Ppo(Agent):
    """If the critic would be the same module as the actor, the value is an extra output of the actor."""

    columns = ("approx_kl", "clip_share")

    def __init__(self, kit: Kit) -> None:
        super().__init__()
        self.settings, self.head, self.batch_size = kit.settings, kit.head, kit.batch_size
        self.actor = kit.actor(extra_outputs=int(kit.critic_is_like_actor))
        self.critics = None if kit.critic_is_like_actor else kit.critics()
        if self.critics and self.critics.memory:
            raise LearnerFault(
                "With memory, ppo's critic is a part of its actor. Leave --critic-network out."
            )
        if not self.head.discrete:
            self.log_spread = nn.Parameter(
                torch.full((self.head.size,), self.settings.log_spread, device=kit.device)
            )
        self.optimiser = Adam(
            self.parameters(), self.settings.learning_rate, self.settings.max_grad_norm, eps=1e-5
        )
        self.steps_wanted = min(self.settings.steps, _MOST_WAITING_ENTRIES // kit.observation_size)
        self.waiting: list[Episode] = []
        self.return_moments = np.zeros(3)  # their count, sum, and sum of squares
        self.actor_passes, self.critic_passes, self.reuse = 3, 3 * bool(self.critics), self.settings.epochs

    def evaluate_actions(
        self, observations: Observations, outputs: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For the actor's outputs: the actions' log-probabilities, the entropies, and the states' values."""
        values = self.critics(observations)[0, :, 0] if self.critics else outputs[:, -1]
        if self.head.discrete:
            log_pi, entropy = categorical_policy(self.head, outputs, observations, actions)
            return log_pi, entropy / self.head.size, values
        log_std = self.log_spread.clamp(LOG_STD_MIN, LOG_STD_MAX)
        return *gaussian_policy(outputs[:, : self.head.size], log_std, actions), values

    def observe(self, episodes: list[Episode]) -> Report | None:
        self.waiting += episodes
        if sum(len(each.rewards) for each in self.waiting) < self.steps_wanted:
            return None
        episodes, self.waiting = self.waiting, []
        steps, windows, states = self.prepare_steps(episodes)
        for _ in range(self.settings.epochs):
            # In `windows`, -1 marks padding.
            count = max(1, round(len(steps.actions) / self.batch_size))
            for chosen in (
                torch.randperm(len(windows)).to(windows.device).tensor_split(min(count, len(windows)))
            ):
                if states is None:
                    rows = windows[chosen, 0]
                    observations: Observations = steps.observations[rows]
                else:
                    sequence, position = torch.nonzero(windows[chosen] >= 0, as_tuple=True)
                    rows = windows[chosen][sequence, position]
                    observations = Windows(
                        steps.observations[windows[chosen]], sequence, position, states[chosen]
                    )
                report = self.minibatch_update(observations, *(column[rows] for column in steps[1:]))
        return report

    def minibatch_update(
        self,
        observations: Observations,
        actions: Tensor,
        old_log_pi: Tensor,
        advantages: Tensor,
        targets: Tensor,
    ) -> Report:
        settings = self.settings
        log_pi, entropy, values = self.evaluate_actions(observations, self.actor(observations), actions)
        ratios = (log_pi - old_log_pi).exp()
        clipped = ratios.clamp(1 - settings.clip, 1 + settings.clip)
        surrogate = torch.minimum(ratios * advantages, clipped * advantages)
        errors = (values - targets) ** 2
        loss = settings.value_weight * errors - surrogate - settings.entropy_bonus * entropy
        self.optimiser.minimise(loss.mean())
        with torch.no_grad():
            divergence = {"approx_kl": ratios - 1 - ratios.log(), "clip_share": ratios != clipped}
            return {
                "critic_loss": errors,
                "policy_q": values * self.return_std(),
                "entropy": entropy,
            } | divergence

    def return_std(self) -> float:
        count, total, squares = self.return_moments
        mean = total / max(count, 1)
        # A small share of the mean is left in, so that returns that hardly vary are not scaled up without
        # bound.
        return math.sqrt(max(squares / max(count, 1) - 0.99 * mean**2, 0)) or 1.0

    @torch.no_grad()
    def prepare_steps(self, episodes: list[Episode]) -> tuple[Steps, Tensor, Tensor | None]:
        """The steps; the rows of each window, `[windows, steps]`; and with memory, the state before each."""
        settings, was_training = self.settings, self.actor.training
        rewards = [each.rewards.numpy(force=True).astype(float) for each in episodes]
        returns = np.concatenate([discounted_sums(each[::-1], settings.gamma) for each in rewards])
        self.return_moments = self.return_moments + np.array([len(returns), returns.sum(), returns @ returns])

        self.eval()
        observations = torch.cat([each.observations for each in episodes])
        # An episode's last observation has no action, and is given its neighbour's.
        actions = torch.cat([part for each in episodes for part in (each.actions, each.actions[-1:])])
        lengths = np.array([len(each) for each in rewards])
        starts = np.cumsum(lengths + 1) - lengths - 1
        outputs, windows, states = self.outputs_and_windows(observations, starts, lengths)
        log_pi, _, values = self.evaluate_actions(observations, outputs, actions)
        self.train(was_training)

        estimates, gae = values.numpy(force=True).astype(float), np.zeros(len(values))
        for episode, own_rewards, start in zip(episodes, rewards, starts, strict=True):
            stop, scaled = start + len(own_rewards), own_rewards / self.return_std()
            gae[start:stop] = generalised_advantages(
                scaled, estimates[start : stop + 1], episode.terminated, settings.gamma, settings.gae_lambda
            )
        of_steps = gae[windows[windows >= 0]]
        advantages, targets = (gae - of_steps.mean()) / (of_steps.std() + 1e-8), gae + estimates
        steps = Steps(
            observations, actions, log_pi, values.new_tensor(advantages), values.new_tensor(targets)
        )
        return steps, torch.as_tensor(windows, device=values.device), states

    def outputs_and_windows(
        self, observations: Tensor, starts: np.ndarray, lengths: np.ndarray
    ) -> tuple[Tensor, np.ndarray, Tensor | None]:
        """The actor's outputs for all rows, the windows, and any states."""
        if not self.actor.memory:
            outputs = torch.cat([self.actor(part) for part in observations.split(512)])
            return outputs, np.delete(np.arange(len(observations)), starts + lengths)[:, None], None
        outputs, windows, states = observations.new_zeros(len(observations), self.actor.outputs), [], []
        state = observations.new_zeros(len(starts), self.actor.memory)
        for first in range(0, lengths.max() + 1, self.settings.window):
            ongoing, positions = np.flatnonzero(lengths >= first), first + np.arange(self.settings.window)
            rows = starts[ongoing, None] + np.minimum(positions, lengths[ongoing, None])
            seen, acted = positions <= lengths[ongoing, None], positions < lengths[ongoing, None]
            windows.append(np.where(acted, rows, -1)[acted[:, 0]])
            states.append(state[ongoing[acted[:, 0]].tolist()])
            part, state[ongoing.tolist()] = self.actor.unroll(
                observations[torch.as_tensor(rows)], state[ongoing.tolist()]
            )
            outputs[torch.as_tensor(rows[seen])] = part[torch.as_tensor(seen)]
        return outputs, np.concatenate(windows), torch.cat(states)

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        """The critic values only states, so the action's log-probability stands in for its advantage."""
        log_pi, _, values = self.evaluate_actions(observations, self.actor(observations), actions)
        return values + log_pi

    def exploration(self) -> Exploration:
        return Exploration(log_spread=np.zeros(self.head.size) if self.head.discrete else self.log_spread)

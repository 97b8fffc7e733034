"""MuZero with reanalysis (Schrittwieser et al. 2020).

Departures: the plain policy is a network of its own, and is the root's prior. The model also predicts
whether the episode goes on, and has a consistency loss against the next observation's representation (Ye et
al. 2021). Values and rewards are regressed, not categorical, and states are bounded by tanh.
"""

import numpy as np
import torch
from torch import Tensor, nn

from portfolio.learners.agent import Episode, Report
from portfolio.learners.kit import Kit
from portfolio.learners.optimisation import Adam
from portfolio.learners.planning import Planning
from portfolio.search.planner import Planner, squashed
from portfolio.search.tree import EpisodeSearch


def with_gradient_scaled(values: Tensor, factor: float) -> Tensor:
    return values.detach().lerp(values, factor)


class MuZero(Planning):
    columns = ("policy_loss", "model_loss")

    def __init__(self, kit: Kit) -> None:
        super().__init__(kit, extra_outputs=0)
        latent, width, choices = self.settings.latent, self.settings.width, self.head.outputs
        self.representation = kit.mlp(kit.observation_size, width, latent)
        self.dynamics = kit.mlp(latent + choices, width, 2 + latent)
        self.prediction = kit.mlp(latent, width, choices + 1)
        self.optimiser = Adam(self.parameters(), self.settings.learning_rate, self.settings.max_grad_norm)
        # The cost of small passes depends on their number, so the model's passes count like the actor's.
        self.actor_passes, self.critic_passes = 3 * (3 + 2 * self.settings.unroll), 0

    def planner(self) -> Planner:
        return self.kit.model_search(
            self.representation, self.dynamics, self.prediction, **self.search_options()
        )

    def initial_state(self, observations: Tensor) -> Tensor:
        return self.representation(observations).tanh()

    @torch.no_grad()
    def reanalyse(self, count: int) -> None:
        """Search old steps again, with the current networks."""
        with_action = self.steps["left"].nonzero()[:, 0]
        for rows in with_action[torch.randperm(len(with_action))[:count]].split(256) if count else ():
            observations = self.steps["observations"][rows]
            logits = self.masked(self.actor(observations), observations)
            logits = logits.nan_to_num().masked_fill(logits <= -1e9, -torch.inf).tolist()
            searches = [EpisodeSearch(np.random.default_rng(int(torch.randint(2**62, ()))))] * len(rows)
            outcomes = self.planner().search_model(observations.numpy(force=True), logits, searches)
            self.steps["policies"][rows] = observations.new_tensor([each.policy for each in outcomes])

    def observe(self, episodes: list[Episode]) -> Report:
        new_steps = self.store(episodes)
        self.reanalyse(round(new_steps * self.settings.reanalysis))
        for rows, targets in self.batches(
            new_steps, lambda observations: self.prediction(self.initial_state(observations))[:, -1]
        ):
            report = self.minibatch_update(rows, targets)
        return report

    def minibatch_update(self, first: Tensor, targets: Tensor) -> Report:
        """Most tensors here are `[1 + unroll, B]`, or `[unroll, B]` for rewards and terminations."""
        steps, settings = self.steps, self.settings
        ahead = torch.arange(settings.unroll + 1, device=first.device)[:, None]
        rows, is_real = self.rows_ahead(first.expand(len(ahead), -1), ahead), ahead <= steps["left"][first]
        observations = steps["observations"][rows]
        choices = nn.functional.one_hot(steps["actions"][rows[:-1]].long(), self.head.outputs).float()

        states, predicted_steps = [self.initial_state(observations[0])], []
        for choice in choices:
            state = with_gradient_scaled(states[-1], 0.5)
            changes = self.dynamics(torch.cat([state, choice], dim=1))
            states.append((state + changes[:, 2:]).tanh())
            predicted_steps.append(changes[:, :2])
        latents, (rewards, continues) = torch.stack(states), torch.stack(predicted_steps).unbind(2)
        predictions = self.prediction(latents)

        errors = (predictions[..., -1] - targets[rows]) ** 2
        latent_policy_loss = self.policy_loss(predictions[..., :-1].flatten(0, 1), rows.flatten()).view_as(
            errors
        )
        with torch.no_grad():
            target_latents = self.initial_state(observations[1:])
        model_loss = (
            (rewards - squashed(self.rewards(rows[:-1]))) ** 2
            + nn.functional.binary_cross_entropy_with_logits(
                continues, steps["alive"][rows[1:]].float(), reduction="none"
            )
            + settings.consistency * ((latents[1:] - target_latents) ** 2).mean(2)
        ) * is_real[1:]
        prediction_loss = (latent_policy_loss + settings.value_weight * errors) * is_real
        logits = self.masked(self.actor(observations[0]), observations[0])
        policy_loss = self.policy_loss(logits, first)
        loss = policy_loss + prediction_loss[0] + (prediction_loss[1:] + model_loss).mean(0)
        self.optimiser.minimise(loss.mean())
        return self.report(logits, predictions[0, :, -1], errors[0], policy_loss) | {
            "model_loss": model_loss.detach()
        }

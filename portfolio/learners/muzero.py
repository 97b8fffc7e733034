"""MuZero with reanalysis (Schrittwieser et al. 2020).

Departures: the plain policy is a network of its own, and is the root's prior. The model also predicts
whether the episode goes on, and is held to the representation of what came next (Ye et al. 2021). Values
and rewards are regressed, not categorical, and states are bounded by tanh.
"""

import numpy as np
import torch
from torch import Tensor, nn

from portfolio.learners.agent import Episode, Report
from portfolio.learners.kit import Kit
from portfolio.learners.optimisation import Adam
from portfolio.learners.planning import Planning
from portfolio.search.planner import Planner, squashed
from portfolio.search.tree import Searcher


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
        # Small passes cost by their number, so the model's count as the actor's do.
        self.actor_passes, self.critic_passes = 3 * (3 + 2 * self.settings.unroll), 0

    def planner(self) -> Planner:
        return self.kit.model_search(
            self.representation, self.dynamics, self.prediction, **self.search_options()
        )

    def represented(self, observations: Tensor) -> Tensor:
        return self.representation(observations).tanh()

    @torch.no_grad()
    def reanalyse(self, count: int) -> None:
        """Search old steps again, with today's networks."""
        acted = self.steps["left"].nonzero()[:, 0]
        for rows in acted[torch.randperm(len(acted))[:count]].split(256) if count else ():
            observations = self.steps["observations"][rows]
            logits = self.allowed(self.actor(observations), observations)
            logits = logits.nan_to_num().masked_fill(logits <= -1e9, -torch.inf).tolist()
            searchers = [Searcher(np.random.default_rng(int(torch.randint(2**62, ()))))] * len(rows)
            outcomes = self.planner().imagine(observations.numpy(force=True), logits, searchers)
            self.steps["policies"][rows] = observations.new_tensor([each.policy for each in outcomes])

    def observe(self, episodes: list[Episode]) -> Report:
        new_steps = self.keep(episodes)
        self.reanalyse(round(new_steps * self.settings.reanalysis))
        for rows, targets in self.batches(
            new_steps, lambda seen: self.prediction(self.represented(seen))[:, -1]
        ):
            report = self.improve(rows, targets)
        return report

    def improve(self, first: Tensor, targets: Tensor) -> Report:
        """Most tensors here are `[1 + unroll, B]`, or `[unroll, B]` for what a step brings."""
        steps, settings = self.steps, self.settings
        ahead = torch.arange(settings.unroll + 1, device=first.device)[:, None]
        rows, is_real = self.later(first.expand(len(ahead), -1), ahead), ahead <= steps["left"][first]
        observations = steps["observations"][rows]
        choices = nn.functional.one_hot(steps["actions"][rows[:-1]].long(), self.head.outputs).float()

        states, signals = [self.represented(observations[0])], []
        for choice in choices:
            state = with_gradient_scaled(states[-1], 0.5)
            changes = self.dynamics(torch.cat([state, choice], dim=1))
            states.append((state + changes[:, 2:]).tanh())
            signals.append(changes[:, :2])
        imagined, (rewards, going_on) = torch.stack(states), torch.stack(signals).unbind(2)
        judged = self.prediction(imagined)

        errors = (judged[..., -1] - targets[rows]) ** 2
        inner = self.imitation(judged[..., :-1].flatten(0, 1), rows.flatten()).view_as(errors)
        with torch.no_grad():
            actual = self.represented(observations[1:])
        model = (
            (rewards - squashed(self.rewards(rows[:-1]))) ** 2
            + nn.functional.binary_cross_entropy_with_logits(
                going_on, steps["alive"][rows[1:]].float(), reduction="none"
            )
            + settings.consistency * ((imagined[1:] - actual) ** 2).mean(2)
        ) * is_real[1:]
        judging = (inner + settings.value_weight * errors) * is_real
        logits = self.allowed(self.actor(observations[0]), observations[0])
        imitation = self.imitation(logits, first)
        loss = imitation + judging[0] + (judging[1:] + model).mean(0)
        self.optimiser.minimise(loss.mean())
        return self.report(logits, judged[0, :, -1], errors[0], imitation) | {"model_loss": model.detach()}

"""What the planning learners share: their own searched steps, and n-step targets on those."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from portfolio.learners.agent import Agent, Episode
from portfolio.learners.choices import allowed_choices
from portfolio.learners.kit import Kit
from portfolio.search.planner import squashed, unsquashed

_MOST_ENTRIES, _UPDATES_PER_TARGET = 4_000_000, 40
# In units of a reward. With a finer one, a policy would become greedy on noise before its first reward.
_RESOLUTION = 0.5


class Planning(Agent):
    """The shared replay does not hold the search's policies, so these learners store their own newest steps.

    `steps` has a row for each observation. For the last observation of an episode, the column `left` is 0.
    """

    columns: tuple[str, ...] = ("policy_loss",)

    def __init__(self, kit: Kit, extra_outputs: int) -> None:
        super().__init__()
        self.kit, self.settings, self.head = kit, kit.settings, kit.head
        self.actor = kit.actor(extra_outputs)
        self.capacity = min(self.settings.steps, _MOST_ENTRIES // kit.observation_size)
        self.steps: dict[str, Tensor] = {}
        self.scaling: Tensor | None = None
        # The mean size of the first nonzero rewards. It is fixed, so learned values keep their meaning.
        self.unit, self.reuse = 0.0, self.settings.reuse

    def store(self, episodes: list[Episode]) -> int:
        """Returns the number of new steps."""
        rewards = torch.cat([each.rewards for each in episodes])
        if not self.unit and rewards.any():
            self.unit = float(rewards[rewards != 0].abs().mean())
        if self.scaling is not None:
            (shift, scale), (new_shift, new_scale) = self.scaling, episodes[0].scaling
            self.steps["observations"] = (self.steps["observations"] / scale + shift - new_shift) * new_scale
        self.scaling, parts = episodes[0].scaling, [self.steps] * bool(self.steps)
        for episode in episodes:
            left = torch.arange(len(episode.rewards), -1, -1, device=rewards.device)
            with_action = {
                "actions": episode.actions[:, 0],
                "rewards": episode.rewards,
                "policies": episode.notes["policy"],
            }
            padded = {
                name: torch.cat([each, torch.zeros_like(each[:1])]) for name, each in with_action.items()
            }
            alive = (left > 0) | (not episode.terminated)
            parts.append(padded | {"observations": episode.observations, "left": left, "alive": alive})
        self.steps = {
            name: torch.cat([part[name] for part in parts])[-max(self.capacity, 2) :] for name in parts[0]
        }
        return len(rewards)

    def rows_ahead(self, rows: Tensor, steps: int | Tensor) -> Tensor:
        """The rows that many steps later, or at the episode's end."""
        return rows + self.steps["left"][rows].clamp(max=steps)

    def rewards(self, rows: Tensor) -> Tensor:
        return self.steps["rewards"][rows] / (self.unit or 1.0)

    def batches(self, new_steps: int, value: Callable[[Tensor], Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Rows that have a step, and every row's squashed n-step target, bootstrapped from `value`."""
        steps, gamma, size = self.steps, self.settings.gamma, self.kit.batch_size
        rows, with_action = (
            torch.arange(len(steps["left"]), device=self.kit.device),
            steps["left"].nonzero()[:, 0],
        )
        for update in range(math.ceil(new_steps * self.reuse / size)):
            if update % _UPDATES_PER_TARGET == 0:
                with torch.no_grad():
                    values = (
                        unsquashed(torch.cat([*map(value, steps["observations"].split(2048))]))
                        * steps["alive"]
                    )
                    next_rows, rewards = self.rows_ahead(rows, 1), self.rewards(rows)
                    for _ in range(self.settings.n_step):
                        values = torch.where(steps["left"] > 0, rewards + gamma * values[next_rows], values)
            yield (
                with_action[torch.randint(len(with_action), (size,), device=with_action.device)],
                squashed(values),
            )

    def masked(self, logits: Tensor, observations: Tensor) -> Tensor:
        return logits.masked_fill(~allowed_choices(self.head, observations)[:, 0], -1e9)

    def policy_loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        """The cross-entropy with the search's policies."""
        return nn.functional.cross_entropy(logits, self.steps["policies"][rows], reduction="none")

    def report(
        self, logits: Tensor, values: Tensor, errors: Tensor, policy_loss: Tensor
    ) -> dict[str, Tensor]:
        entropy = torch.special.entr(logits.detach().softmax(1)).sum(1)
        raw_values = unsquashed(values.detach()) * self.unit
        return {
            "critic_loss": errors.detach(),
            "policy_q": raw_values,
            "entropy": entropy,
            "policy_loss": policy_loss.detach(),
        }

    def search_options(self) -> dict[str, Any]:
        options = {
            name: getattr(self.settings, name) for name in ("simulations", "root", "exploration", "optimism")
        }
        return options | {"unit": self.unit or 1.0, "resolution": _RESOLUTION}

    def value(self, observations: Any, actions: Tensor) -> Tensor:
        """The action's log-probability stands in for its advantage."""
        return self.actor(observations)[:, : self.head.outputs].log_softmax(1).gather(1, actions.long())[:, 0]

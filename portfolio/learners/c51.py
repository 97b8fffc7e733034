"""C51 (Bellemare et al. 2017), which with DQN's options and priorities is Rainbow (Hessel et al. 2018).

Departure: a migrant must act from one output per choice, so the actions do not have logits of their own. The
actions of a state share base logits, and an action's score tilts them: `logits = base + score * tilt`. The
tilt rises over the atoms, so the mean of the distribution rises with the score, and the best score is the
best action.
"""

from copy import deepcopy

import torch
from torch import Tensor

from portfolio.learners.agent import Batch, Report
from portfolio.learners.categorical import Support, kl_divergence
from portfolio.learners.dqn import Dqn
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Critics, Observations
from portfolio.learners.optimisation import polyak_update

# The difference between the tilts of the highest and the lowest atom.
TILT_SPAN = 20.0


def dqn_or_c51(kit: Kit) -> Dqn:
    return C51(kit) if kit.settings.atoms > 1 else Dqn(kit)


class C51(Dqn):
    """The base logits are the actor's extra outputs. A torch `--network` has no capacity for those, since it
    must keep the shape that the population's members have, so there they come from a critic network.
    """

    def make_networks(self, kit: Kit) -> None:
        atoms = self.settings.atoms
        has_room = atoms <= kit.most_extra_outputs
        self.actor = kit.actor(extra_outputs=atoms if has_room else 0)
        self.critics = None if has_room else kit.critics(outputs=atoms)
        self.support = Support(atoms, self.settings.value_low, self.settings.value_high).to(kit.device)

    def make_targets(self) -> None:
        super().make_targets()
        self.target_critics = deepcopy(self.critics)

    def update_targets(self) -> None:
        super().update_targets()
        if self.critics:
            polyak_update(self.target_critics, self.critics, self.settings.tau)

    def logits(
        self, outputs: Tensor, critics: Critics | None, observations: Observations, actions: Tensor
    ) -> Tensor:
        """`[B, atoms]`, given the outputs of an actor and the critics that belong to it."""
        base = critics(observations)[0] if critics else outputs[:, self.head.outputs :]
        tilt = (self.support.fractions - 0.5) * TILT_SPAN
        return base + self.score(outputs, observations, actions)[:, None] * tilt

    def loss(self, batch: Batch) -> tuple[Tensor, Report]:
        with torch.no_grad():
            next_outputs = self.target_actor(batch.next_observations)
            next_actions = self.next_actions(batch.next_observations, next_outputs)
            next_logits = self.logits(
                next_outputs, self.target_critics, batch.next_observations, next_actions
            )
            next_probabilities = next_logits.softmax(1)
            next_value = self.support.mean(next_probabilities)
            target = self.support.target(next_probabilities, batch)

        logits = self.logits(self.actor(batch.observations), self.critics, batch.observations, batch.actions)
        losses = kl_divergence(target, logits)
        return (batch.weights * losses).sum(), {"critic_loss": losses.detach().relu(), "policy_q": next_value}

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        logits = self.logits(self.actor(observations), self.critics, observations, actions)
        return self.support.mean(logits.softmax(1))

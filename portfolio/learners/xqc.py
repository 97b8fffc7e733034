"""XQC (Palenicek et al. 2026): soft actor-critic with batch-normalised, categorical critics.

Departures: those of `sac.py`. The critics use batch renormalisation in place of a joint batch of present and
next steps, which halves their cost. They have residual blocks, and their support grows. The actor is the
population's plain network, and no weights are normalised.
"""

import torch
from torch import Tensor

from portfolio.learners.agent import Batch
from portfolio.learners.categorical import Support, kl_divergence
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Critics, Observations
from portfolio.learners.sac import Sac


class Xqc(Sac):
    def __init__(self, kit: Kit) -> None:
        super().__init__(kit)
        settings = kit.settings
        self.support = Support(settings.atoms, settings.value_low, settings.value_high).to(kit.device)

    def make_critics(self, kit: Kit) -> Critics:
        return kit.critics(kit.settings.critics, kit.settings.atoms, takes_actions=True, batch_norm=True)

    def fit_critics(self, batch: Batch, alpha: Tensor) -> Tensor:
        with torch.no_grad():
            next_actions, next_log_pi = self.sample(batch.next_observations, batch.noise)
            distributions = self.target_critics(batch.next_observations, next_actions).softmax(2)
            lowest = self.support.mean(distributions).argmin(0)
            next_distribution = distributions.take_along_dim(lowest[None, :, None], 0)[0]
            soft_returns = batch.returns - batch.discounts * alpha * next_log_pi
            target = self.support.target(next_distribution, batch._replace(returns=soft_returns))

        # The running statistics follow the replayed actions, and stay fixed while the actor is improved.
        self.critics.heads.train()
        logits = self.critics(batch.observations, batch.actions)
        self.critics.heads.eval()
        losses = torch.stack([kl_divergence(target, each) for each in logits])
        self.critic_optimiser.minimise((batch.weights * losses).sum())
        return losses.detach().mean(0).relu()

    def value(self, observations: Observations, actions: Tensor) -> Tensor:
        return self.support.mean(self.critics(observations, actions).softmax(2)).amin(0)

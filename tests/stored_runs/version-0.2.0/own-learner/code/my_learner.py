"""Munchausen DQN (Vieillard et al. 2020), as a learner of your own.

erl check CartPole-v1 --learners examples/my_learner.py:Munchausen
erl --env CartPole-v1 --frames 20k --learners examples/my_learner.py:Munchausen,n_step=3 sac
"""

import copy

import torch

from erl.learners import Exploration, Learner


class Munchausen(Learner):
    columns = ("bonus",)

    def __init__(self, kit, *, temperature=0.03, bonus_scale=0.9, learning_rate=1e-3):
        super().__init__()
        if not kit.head.discrete or kit.head.size > 1 or kit.head.mask_at is not None:
            raise ValueError("it needs a Discrete action space without a mask")
        self.temperature, self.bonus_scale, self.tau = temperature, bonus_scale, kit.settings.tau
        # The run's own network. Its outputs are the Q-values, and the policy takes the best.
        self.actor = kit.actor()
        self.target_actor = copy.deepcopy(self.actor)
        self.optimiser = torch.optim.Adam(self.actor.parameters(), learning_rate)

    def update(self, batch):
        chosen = batch.actions.long()
        with torch.no_grad():
            log_pi = (self.target_actor(batch.observations) / self.temperature).log_softmax(1)
            bonus = self.bonus_scale * (self.temperature * log_pi.gather(1, chosen)[:, 0]).clamp(min=-1)
            next_q = self.target_actor(batch.next_observations)
            next_value = self.temperature * (next_q / self.temperature).logsumexp(1)
            target = batch.returns + bonus + batch.discounts * next_value

        q = self.actor(batch.observations).gather(1, chosen)[:, 0]
        losses = (q - target) ** 2
        self.optimiser.zero_grad()
        (batch.weights * losses).sum().backward()
        self.optimiser.step()

        with torch.no_grad():
            for trailing, leading in zip(
                self.target_actor.parameters(), self.actor.parameters(), strict=True
            ):
                trailing.lerp_(leading, self.tau)
        return {"critic_loss": losses, "policy_q": q, "bonus": bonus}

    def exploration(self):
        return Exploration(action_noise=0.1)

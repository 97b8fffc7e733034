"""Expert iteration (Anthony et al. 2017): a search of the environment teaches the network that guides it.

Departures: every move is searched and played by the expert. Leaves are evaluated by the network, with no
random playouts.
"""

from portfolio.learners.agent import Episode, Report
from portfolio.learners.kit import Kit
from portfolio.learners.optimisation import Adam
from portfolio.learners.planning import Planning
from portfolio.search.planner import Planner


class ExpertIteration(Planning):
    """The apprentice's last output is the value."""

    actor_passes, critic_passes = 3, 0

    def __init__(self, kit: Kit) -> None:
        super().__init__(kit, extra_outputs=1)
        self.optimiser = Adam(self.parameters(), self.settings.learning_rate, self.settings.max_grad_norm)

    def planner(self) -> Planner:
        return self.kit.real_search(
            self.actor, skip_repeats=self.settings.skip_repeats, **self.search_options()
        )

    def observe(self, episodes: list[Episode]) -> Report:
        for rows, targets in self.batches(
            self.store(episodes), lambda observations: self.actor(observations)[:, -1]
        ):
            outputs = self.actor(observations := self.steps["observations"][rows])
            logits, values = self.masked(outputs[:, :-1], observations), outputs[:, -1]
            errors, policy_loss = (values - targets[rows]) ** 2, self.policy_loss(logits, rows)
            self.optimiser.minimise((policy_loss + self.settings.value_weight * errors).mean())
        return self.report(logits, values, errors, policy_loss)

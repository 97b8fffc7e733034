"""What constraints add to the learners' role in a generation."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from erl.champion.racing import Candidate
from erl.hybrid.constraints.multipliers import Controller
from erl.hybrid.constraints.scoring import ConstraintScoring
from erl.hybrid.evaluation.plan import Family
from erl.hybrid.learners import RolloutRules
from erl.hybrid.record import Result
from erl.rollout.jobs import Job
from populations.networks.normaliser import Scaling
from portfolio.portfolio import Portfolio
from portfolio.replay.store import POPULATION
from portfolio.variants import variants

# One rollout in so many is greedy. An on-policy learner cannot learn from those, so it plays fewer.
_PERIOD, _ON_POLICY_PERIOD = 2, 4
# The factors on the multipliers of a learner's ever more cautious forms.
_FACTORS = np.array([3.0, 9.0, 27.0])
_MOST_FAMILIES = 2


class ConstrainedRollouts(RolloutRules):
    """The saved policy is greedy, and exploration breaks limits that it would keep. So some of each learner's
    rollouts are played without noise, and only those set its multipliers and the penalty in its score.
    """

    def __init__(self, scoring: ConstraintScoring, portfolio: Portfolio) -> None:
        self._scoring, self._portfolio = scoring, portfolio
        self._controllers = [Controller.new(len(scoring.constraints)) for _ in portfolio.learners]
        self._is_least_length = [each.is_length and each.sign < 0 for each in scoring.constraints]
        self._is_greedy: list[bool] = []  # for each rollout of the present step
        self._set_weights()

    def jobs(self, learners: Sequence[int], jobs: list[Job]) -> list[Job]:
        self._is_greedy, jobs = [], list(jobs)
        for slot, learner in enumerate(learners):
            period = _ON_POLICY_PERIOD if self._portfolio.learners[learner].on_policy else _PERIOD
            self._is_greedy.append(self._controllers[learner].rollouts % period == 0)
            self._controllers[learner].rollouts += 1
            if self._is_greedy[-1]:
                actor = self._portfolio.evaluation_actor(learner, jobs[slot].actor.scaling)
                jobs[slot] = replace(jobs[slot], actor=actor.greedy())
        return jobs

    def producers(self, learners: Sequence[int]) -> list[int]:
        """An on-policy learner is not shown its greedy ones."""
        return [
            POPULATION if is_greedy and self._portfolio.learners[learner].on_policy else learner
            for learner, is_greedy in zip(learners, self._is_greedy, strict=True)
        ]

    def record(self, learners: Sequence[int], rollouts: list[Result]) -> None:
        for learner, result, is_greedy in zip(learners, rollouts, self._is_greedy, strict=False):
            controller = self._controllers[learner]
            controller.frames += result.episode.length
            if is_greedy and result.is_whole and not result.episode.fault:
                (excess,) = self._scoring.excesses([result.episode])
                controller.measure(
                    excess, self._scoring.room, bool(self._portfolio.updates[learner]), self._is_least_length
                )
        self._set_weights()

    def score(self, learner: int, total: float) -> float:
        return float(self._scoring.score(total, self._controllers[learner].excess))

    def families(self, is_near: Sequence[bool], scaling: Scaling, rng: np.random.Generator) -> list[Family]:
        """Of the best learner that learns from replay, and of the next if it is near the lead."""
        portfolio = self._portfolio
        trained = [
            i for i in portfolio.ranking() if portfolio.updates[i] and not portfolio.learners[i].on_policy
        ]
        chosen = [index for index in trained[:_MOST_FAMILIES] if index == trained[0] or is_near[index]]
        return [Family(portfolio.learners[i].name, partial(self._relatives, i, scaling, rng)) for i in chosen]

    def _relatives(
        self, index: int, scaling: Scaling, rng: np.random.Generator, is_more_cautious: bool
    ) -> Generator[Candidate, None, None]:
        name, actor = self._portfolio.learners[index].name, self._portfolio.actor(index, scaling).greedy()
        factors = (_FACTORS if is_more_cautious else 1 / _FACTORS).tolist()
        with closing(variants(self._portfolio, index, factors, scaling, rng)) as genomes:
            for factor, genome in zip(factors, genomes, strict=False):
                yield Candidate(
                    f"{name} at {factor:.2g} times its penalty", name, replace(actor, weights=genome)
                )

    def _set_weights(self) -> None:
        assert self._portfolio.penalties
        self._portfolio.penalties.weights[:] = [each.weights for each in self._controllers]

    def state(self) -> dict[str, Any]:
        return {"controllers": [asdict(each) for each in self._controllers]}

    def restore(self, state: dict[str, Any]) -> None:
        self._controllers = [Controller(**each) for each in state["controllers"]]
        self._set_weights()

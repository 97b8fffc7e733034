"""Deciding who plays next. Costs are estimates in milliseconds, made from counts and never from a clock."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from erl.envs.task import SLOW_FRAME_COST
from erl.hybrid.learners import Learners
from erl.hybrid.lineage import OPEN
from erl.hybrid.members import MEMBER_COST, Members
from erl.hybrid.pacing import row_is_due
from erl.hybrid.progress import Arm, ProgressRule, score_range
from erl.hybrid.record import GenerationRecord, Result, ScoredGeneration
from erl.hybrid.step import Step
from erl.settings.config import Config

# An arm has had a fair trial when it has cost as much as this many frames of a learner, with their updates.
# The learners have the first trial to themselves, which is all that an easy task takes.
TRIAL_FRAMES = 10_000
# A step is this share of the run so far, so the learners' data stays as fresh. Where frames are so quick that
# a step's overhead counts, it is at least this share of the first trial.
STEP_SHARE = 0.02
# An evolution strategy shows nothing in its first generations, however well it will do. So it is given those
# in any case, once the learners have had as many frames as they can take.
_WARM_UP_GENERATIONS = 5


class Scheduler:
    """The arms are the learners, then the lineages. Each earns credit by its share, and plays on that.

    Without a `rule` the shares are fixed, as in the papers: a step is all members and `--rollouts` rollouts.
    """

    def __init__(
        self, config: Config, rule: ProgressRule | None, members: Members, learners: Learners, lanes: int
    ) -> None:
        self._config, self._rule, self._members, self._learners = config, rule, members, learners
        self._sampler, self._lineages, self._lanes = members.sampler, members.lineages, lanes
        self.arms = [Arm() for _ in range(learners.count + len(self._lineages))]
        # These two have one entry for the learners together, and then one for each lineage.
        self._credit = np.zeros(1 + len(self._lineages))
        self._lengths = np.full(1 + len(self._lineages), float(self._sampler.cap.steps))

    @property
    def is_fixed(self) -> bool:
        return self._rule is None

    def cost(self) -> float:
        """Of all training so far."""
        return self._sampler.budget.frames * self._config.frame_cost + self._learners.spent()

    def plan(self, record: GenerationRecord) -> Iterator[Step]:
        """The steps of a generation. Each must be played and recorded before the next is asked for."""
        is_over = row_is_due(self._sampler.budget, self._config.eval_every)
        while self._sampler.budget.left and not (record.episodes and (self.is_fixed or is_over(record))):
            self._sampler.counters.steps += 1
            yield self._adaptive_step(self._rule, record) if self._rule else self._fixed_step(record)

    def _fixed_step(self, record: GenerationRecord) -> Step:
        members = tuple(lineage.waiting for lineage in self._lineages)
        return Step(
            record, self._sampler.counters.steps, members, self._learners.allocate(self._config.rollouts)
        )

    def _adaptive_step(self, rule: ProgressRule, record: GenerationRecord) -> Step:
        count, frame_cost = self._learners.count, self._config.frame_cost
        learner_frame_cost = frame_cost + self._learners.cost_per_frame()
        is_first_trial = self.cost() < TRIAL_FRAMES * learner_frame_cost
        shares = self._share_out(rule, learner_frame_cost, is_first_trial)

        shortest = STEP_SHARE * TRIAL_FRAMES if frame_cost < SLOW_FRAME_COST else 0
        frames = min(max(STEP_SHARE * self.cost() / learner_frame_cost, shortest), TRIAL_FRAMES)
        rollouts = max(self._config.rollouts, round(frames / self._lengths[0]))
        if self._learners.has_on_policy:  # they update once in a step, so longer steps would slow them
            rollouts = self._config.rollouts
        if is_first_trial and self._credit[0] <= 0:
            # Members do not play on alone yet, or cheap ones would use up a short run's frames.
            self._credit[1:] = np.minimum(self._credit[1:], 0)
        if (self._credit <= 0).all():
            round_cost = rollouts * self._lengths[0] * learner_frame_cost
            self._credit += shares * (round_cost - self._credit[0]) / shares[0]

        room, members = max(rollouts * self._lengths[0], STEP_SHARE * self._sampler.budget.frames), []
        for lineage, credit, length in zip(self._lineages, self._credit[1:], self._lengths[1:], strict=True):
            each = lineage.episodes_each * length
            # The first generation is what the learners warm up on, unless it would take much of a short run.
            is_warm_up = lineage.name == OPEN and not lineage.generation and frame_cost < SLOW_FRAME_COST
            wanted = math.inf if is_warm_up else credit
            # An idle lane costs as much as a busy one.
            wanted = min(wanted / (each * frame_cost + MEMBER_COST), room / each)
            members.append(min(max(math.ceil(wanted), self._lanes), lineage.waiting) if wanted > 0 else 0)
            room -= members[-1] * each
        learners = self._learners.allocate(rollouts) if self._credit[0] > 0 else ()
        best = max(arm.record for arm in self.arms[:count])
        return Step(
            record,
            self._sampler.counters.steps,
            tuple(members),
            learners,
            best,
            rollouts * self._lengths[0] / 2,
        )

    def _share_out(self, rule: ProgressRule, learner_frame_cost: float, is_first_trial: bool) -> np.ndarray:
        """Tells the learners their own shares. Returns their sum, and then each lineage's share."""
        count, trial_cost = self._learners.count, TRIAL_FRAMES * learner_frame_cost
        for arm, lineage in zip(self.arms[count:], self._lineages, strict=True):
            if lineage.is_island and not lineage.population.breeder.keeps_winner:
                episodes = _WARM_UP_GENERATIONS * len(lineage.population.members) * lineage.episodes_each
                is_affordable = self.cost() > episodes * self._sampler.cap.steps * learner_frame_cost
                arm.is_warming_up = is_affordable and lineage.generation < _WARM_UP_GENERATIONS
        shares, bounds = rule.weigh(self.arms, count, trial_cost)
        if is_first_trial:
            shares[count:] *= [lineage.name == OPEN for lineage in self._lineages]
        self._learners.set_shares(shares[:count], bounds[:count])
        return np.array([shares[:count].sum(), *shares[count:]])

    def record(
        self, step: Step, played: list[Result], rollouts: list[Result], finished: list[ScoredGeneration]
    ) -> None:
        count, learner_costs = self._learners.count, self._learners.step_costs
        for index, (cost, score) in enumerate(zip(learner_costs, self._learners.scores(), strict=True)):
            if index in self._learners.diverged:
                self.arms[index] = Arm()
            self.arms[index].cost += cost
            lengths = [
                each.episode.length for i, each in zip(step.learners, rollouts, strict=False) if i == index
            ]
            if lengths and (arm := self.arms[index]).cost:
                # The score is a running mean, so the length is one too.
                weight = 1 if arm.score is None else 1 - (1 - self._learners.recency) ** len(lengths)
                arm.note(score, max(1.0, arm.length + weight * (sum(lengths) / len(lengths) - arm.length)))
        self._charge(step, 0, "learners", rollouts, float(learner_costs.sum()))

        for index, (lineage, results) in enumerate(self._members.split(step, played)):
            arm, frames = self.arms[count + index], sum(each.episode.length for each in results)
            cost = frames * self._config.frame_cost + MEMBER_COST * len(results) / lineage.episodes_each
            arm.cost += cost
            self._charge(step, 1 + index, lineage.name, results, cost)
            for scored in finished:
                if scored.lineage == lineage.name and lineage.summary.get("score_length"):
                    arm.follows = bool(scored.members[scored.ranking()[0]].ancestor)
                    # All members share their starts, so one generation's score may be luck.
                    last = lineage.score if arm.score is None else arm.score
                    arm.note((lineage.score + last) / 2, lineage.summary["score_length"] or 1)
            if lineage.name == OPEN and self._config.migrants and lineage.population.breeder.takes_migrants:
                arm.follows |= any(arm.record < learner.record for learner in self.arms[:count])

    def _charge(self, step: Step, entry: int, name: str, results: list[Result], cost: float) -> None:
        step.record.costs[name] = step.record.costs.get(name, 0.0) + cost
        self._credit[entry] -= cost
        if results:
            mean = sum(each.episode.length for each in results) / len(results)
            # After one early fall, the learners' next step would have very many rollouts, perhaps all long.
            least = 0 if entry else self._lengths[0] / 2
            self._lengths[entry] = max(1.0, least, mean)

    def contenders(self, within: float) -> list[bool]:
        """For each arm, whether its record is within that share of the range from the best."""
        best, tolerance = max(arm.record for arm in self.arms), within * score_range(self.arms)
        return [arm.record >= best - tolerance for arm in self.arms]

    def state(self) -> dict[str, Any]:
        return {
            "arms": [asdict(arm) for arm in self.arms],
            "credit": self._credit,
            "lengths": self._lengths,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.arms = [Arm(**each) for each in state["arms"]]
        self._credit, self._lengths = np.array(state["credit"], float), np.array(state["lengths"], float)

"""One evaluation from the race to the test, and the champions that it leaves."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from erl.champion.racing import Candidate, PlayRound, race, safest
from erl.envs.task import Task
from erl.errors import RunError
from erl.hybrid.evaluation.choosing import Choice, Chooser
from erl.hybrid.evaluation.episodes import EvaluationEpisodes
from erl.hybrid.evaluation.plan import Plan
from erl.hybrid.evaluation.testing import Tester
from erl.policies.kinds import require_same_frozen
from erl.policies.module_factory import ModuleFactory
from erl.policies.policy import Policy, parts_of, policy_from_tree, policy_tree
from erl.rollout.controller import CONTROLLER
from erl.rollout.jobs import TRAIN, Episode, Job, Runner
from erl.seeds import Seeds
from populations.networks.acting import Actor

KEPT_CHAMPIONS = 3
_PRESENT_CHAMPION = "champion"


@dataclass(frozen=True)
class Evaluation:
    """`validation` has each candidate's mean over the episodes that it played."""

    champion: Policy
    validation: dict[str, float]
    transfer: list[dict[str, Any]] = field(default_factory=list)
    is_provisional: bool = False
    """Whether the run's last evaluation would check the champion more strictly."""


def _as_candidate(champion: Policy, name: str = _PRESENT_CHAMPION) -> Candidate:
    return Candidate(name, champion.info["origin"], parts_of(champion)[0], is_champion=True)


class Evaluator:
    """It reads the learners and the population and never touches them, so training is unaffected.

    `provenance` is recorded in every policy. `initial` is the policy that a fine-tuning run starts from.
    """

    def __init__(
        self,
        tasks: Mapping[str, Task],
        seeds: Seeds,
        validation_episodes: int,
        test_episodes: int,
        provenance: dict[str, Any],
        factory: ModuleFactory | None = None,
        initial: Actor | None = None,
        chooser: Chooser | None = None,
    ) -> None:
        self._task, self._seeds, self._most = tasks[TRAIN], seeds, validation_episodes
        self._provenance, self._initial, self._chooser = provenance, initial, chooser or Chooser()
        self.factory = factory
        self.episodes = EvaluationEpisodes(tasks)
        self._tester = Tester(self.episodes, seeds, test_episodes)
        self.champions: list[Policy] = []
        # Where observations come in other sizes, the best policy that can play those is kept too.
        self.wants_portable = self._task.observations.resizable
        self.portable_champion: Policy | None = None
        self._count, self._races_apart = 0, False

    def evaluate(self, runner: Runner, plan: Plan) -> Evaluation | None:
        """Race the candidates and the present champion. None if no policy has ever played soundly."""
        earlier = [_as_candidate(each, f"earlier champion {i}") for i, each in enumerate(self.champions[:-1])]
        choice = self._choose(runner, self._with_incumbent(plan), earlier)
        self._count += 1
        if champion := self._new_champion(runner, plan, choice):
            self.champions = [*self.champions, champion][-KEPT_CHAMPIONS:]
        elif not self.champions:
            return None
        elif self._needs_test(plan, choice):
            again = copy.copy(self.champions[-1])  # with its exploration noise and its search
            candidate = _as_candidate(again, "the champion")
            again.info = self._test(runner, plan, choice, candidate, again.info["frames"])
            self.champions = [*self.champions[:-1], again]
        if self.wants_portable:
            self._choose_portable_champion(runner, plan)
        portable = self.portable_champion if self.wants_portable else self.champions[-1]
        transfer = self._tester.transfer(runner, plan, portable) if portable else []
        return Evaluation(self.champions[-1], choice.means, transfer, choice.is_provisional)

    def _with_incumbent(self, plan: Plan) -> Plan:
        """Under a hard budget the order matters, since the race drops those at the end."""
        incumbents = [_as_candidate(policy) for policy in self.champions[-1:]]
        if not incumbents and self._initial is not None:
            incumbents = [Candidate("the initial policy", "initial policy", self._initial)]
        if self._tester.is_brief(plan) and not incumbents:
            plan = replace(plan, budget=(0, 1))  # untrained policies are not worth a race
        if not plan.budget:
            return replace(plan, candidates=[*incumbents, *plan.candidates])
        best, *others = sorted(
            plan.candidates, key=lambda each: -np.nan_to_num(each.training_return, nan=-np.inf)
        )
        return replace(plan, candidates=[best, *incumbents, *others], fallbacks=())

    def _choose_portable_champion(self, runner: Runner, plan: Plan) -> None:
        if parts_of(self.champions[-1])[0].network.portable:
            self.portable_champion = self.champions[-1]
            return
        incumbents = [_as_candidate(self.portable_champion)] if self.portable_champion else []
        networks = [each for each in plan.candidates if each.actor.network.portable]
        choice = self._choose(
            runner, replace(plan, candidates=incumbents + networks, budget=None, fallbacks=())
        )
        self.portable_champion = self._new_champion(runner, plan, choice) or self.portable_champion

    def _choose(self, runner: Runner, plan: Plan, earlier: Sequence[Candidate] = ()) -> Choice:
        """The seeds are new at each evaluation, so a champion cannot stay on by one lucky score."""
        cap = plan.budget[1] if plan.budget else plan.step_cap

        def play(entrants: Sequence[Candidate], episode_numbers: range) -> list[Episode]:
            seeds, jobs = [self._seeds.episode("validation", self._count, i) for i in episode_numbers], []
            for each in entrants:
                stream = f"{self._count}/{each.name}" if self._races_apart else "validation"
                jobs += [Job(each.name, each.actor, seed, cap, stream=stream) for seed in seeds]
            return self.episodes.play(runner, jobs)

        return self._chooser.choose(plan, earlier, play, self._race)

    def _race(self, plan: Plan, play: PlayRound) -> Choice:
        candidates, budget, before = plan.candidates, plan.budget, self.episodes.frames
        is_brief, width = self._tester.is_brief(plan), self._task.lanes
        winner, means = race(candidates, play, self._most, plan.allowance, budget, is_brief, width)
        if winner and (plan.training_had_faults or self.episodes.faults):
            others = sorted(candidates, key=lambda each: -np.nan_to_num(means[each.name], nan=-np.inf))
            ranked = [winner, *(each for each in others if each is not winner), *plan.fallbacks]
            count = self._most
            if budget:
                frames_left = budget[0] - (self.episodes.frames - before)
                count = min(count, int(frames_left // budget[1]) // len(ranked))
            winner = safest(ranked, play, count)
        return Choice(winner, means)

    def _new_champion(self, runner: Runner, plan: Plan, choice: Choice) -> Policy | None:
        """The winner with its test's results, unless it is the champion already."""
        if not (winner := choice.winner) or winner.name == _PRESENT_CHAMPION:
            return None
        info = self._test(runner, plan, choice, winner, plan.frames)
        actor = (winner.noisy or winner.actor).with_policy_noise_only()
        # A member's weights are a view, which would keep its whole generation in memory.
        actor = replace(actor, weights=actor.weights.copy())
        return Policy(actor, self._task.observations, self._task.actions, info)

    def _needs_test(self, plan: Plan, choice: Choice) -> bool:
        info = self.champions[-1].info
        return self._chooser.outdates(info, choice) or self._tester.is_outdated(info, plan)

    def _test(
        self, runner: Runner, plan: Plan, choice: Choice, winner: Candidate, frames: int
    ) -> dict[str, Any]:
        """A champion's `info`."""
        results, episodes = self._tester.test(runner, plan, winner.name, winner.actor)
        info = self._provenance | {"origin": winner.origin, "frames": frames} | results
        return info | self._controller_results(runner, plan) | self._chooser.info(episodes, choice.checks)

    def _controller_results(self, runner: Runner, plan: Plan) -> dict[str, Any]:
        """The user's controller is tested once, and again if that test was brief or no longer holds."""
        if self._tester.task.controller is None:
            return {}
        if self.champions and not self._tester.is_outdated(before := self.champions[-1].info, plan):
            return {name: value for name, value in before.items() if name.startswith("controller_")}
        results, episodes = self._tester.test(runner, plan, "the controller", CONTROLLER)
        found = {"controller_return": results["test_return"], "controller_std": results["test_std"]}
        if (violation := self._chooser.info(episodes).get("violation")) is not None:
            found["controller_violation"] = violation
        return found

    def untested(self, actor: Actor, origin: str, frames: int) -> Policy:
        """A policy that can be saved and scored as a champion can."""
        info = {"origin": origin, "frames": frames, "test_seeds": self._tester.seeds, "test_info": {}}
        return Policy(actor.greedy(), self._task.observations, self._task.actions, self._provenance | info)

    def test_episodes(self) -> int:
        """Of one evaluation, over all the tasks that it scores."""
        count = len(self._tester.seeds)
        is_tested = any(len(each.info["test_seeds"]) == count for each in self.champions)
        controllers = self._task.controller is not None and not is_tested
        return count * (1 + controllers + len(self._tester.transfer_names))

    def set_play(self, provenance: dict[str, Any], races_apart: bool) -> None:
        """With `races_apart` each candidate has its own instance, since success may change an instance."""
        self._provenance, self._races_apart = provenance, races_apart

    def void_scores(self) -> None:
        """The tasks play otherwise now, so the champion is tested again at the next evaluation."""
        self.champions = self.champions[-1:]
        for champion in self.champions:
            champion.info["test_return"] = math.nan

    def require_score(self) -> None:
        """A finished run has a champion with a test score."""
        if not self.champions or not math.isfinite(self.champions[-1].info["test_return"]):
            cause = self.episodes.last_fault or "an episode held NaN or infinity"
            raise RunError(f"The run has no test score, because {cause}. Fix the environment, then resume.")

    def state(self) -> dict[str, Any]:
        champions = [policy_tree(policy) for policy in self.champions]
        counts = {"frames": self.episodes.frames, "count": self._count, "faults": self.episodes.faults}
        portable = self.portable_champion and policy_tree(self.portable_champion)
        return {"champions": champions, "graph": portable, **counts}

    def restore(self, state: dict[str, Any]) -> None:
        self.champions = [policy_from_tree(tree, self.factory) for tree in state["champions"]]
        if self.champions and self.factory and self._initial is None:  # an initial policy brings its own
            require_same_frozen(parts_of(self.champions[0])[0].network, state["champions"][0]["network"])
        self.portable_champion = state["graph"] and policy_from_tree(state["graph"])
        for info in (each.info for each in [*self.champions, self.portable_champion] if each):
            if any(info.get(name) != self._provenance.get(name) for name in ("raw_units", "lift_limits")):
                info["test_return"] = math.nan  # it was scored with other wrappers, so it is tested again
            # The environment's file may have moved. A test may have needed a longer cap than the run's.
            info |= self._provenance | {"max_episode_steps": info["max_episode_steps"]}
        self.episodes.frames, self.episodes.faults = state["frames"], state["faults"]
        self._count = state["count"]

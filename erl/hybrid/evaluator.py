"""Choosing the champion on validation episodes, and reporting it on separate test episodes."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from erl.champion.racing import Candidate, PlayRound, race, safest
from erl.envs.task import Task
from erl.errors import RunError
from erl.policies.kinds import require_same_frozen
from erl.policies.module_factory import ModuleFactory
from erl.policies.policy import Policy, fitted, parts_of, policy_from_tree, policy_tree
from erl.rollout.controller import CONTROLLER
from erl.rollout.jobs import TEST, TRAIN, Episode, Job, Runner
from erl.rollout.step_caps import play_to_completion
from erl.seeds import Seeds
from populations.networks.acting import Actor

if TYPE_CHECKING:
    from erl.champion.constrained_race import ConstrainedRace

KEPT_CHAMPIONS = 3
_PRESENT_CHAMPION = "champion"


@dataclass(frozen=True)
class Evaluation:
    """`validation` has each candidate's mean over the episodes that it played."""

    champion: Policy
    validation: dict[str, float]
    transfer: list[dict[str, Any]] = field(default_factory=list)


def summary(episodes: Sequence[Episode]) -> dict[str, Any]:
    """The mean and deviation of the returns, and the mean of each tracked info sum."""
    totals = [episode.total for episode in episodes]
    keys = dict.fromkeys(key for episode in episodes for key in episode.info)
    info = {key: float(np.mean([episode.info.get(key, 0.0) for episode in episodes])) for key in keys}
    return {"mean": float(np.mean(totals)), "std": float(np.std(totals)), "info": info}


def tested(episodes: Sequence[Episode]) -> dict[str, Any]:
    """A summary, and a count of the faulty episodes. NaN if most are faulty.

    A faulty episode counts as what it earned before the fault, and as no more than the worst sound one.
    """
    sound = [episode for episode in episodes if not episode.fault]
    faults = {"faults": len(episodes) - len(sound)}
    if 2 * len(sound) < len(episodes):
        return summary(episodes) | faults
    worst = min(episode.total for episode in sound)
    counted = [replace(each, total=min(each.earned, worst)) if each.fault else each for each in episodes]
    return summary(counted) | {"info": summary(sound)["info"]} | faults


def _as_candidate(champion: Policy, name: str = _PRESENT_CHAMPION) -> Candidate:
    return Candidate(name, champion.info["origin"], parts_of(champion)[0], is_champion=True)


class Evaluator:
    """It reads the learners and the population and never touches them, so training is unaffected."""

    def __init__(
        self,
        tasks: Mapping[str, Task],
        seeds: Seeds,
        validation_episodes: int,
        test_episodes: int,
        info: dict[str, Any],
        factory: ModuleFactory | None = None,
    ) -> None:
        self.factory = factory
        self._tasks, self._seeds, self._most, self._info = tasks, seeds, validation_episodes, info
        self._test_seeds = [seeds.episode("test", index) for index in range(test_episodes)]
        self._tests = self._test_seeds
        self.champions: list[Policy] = []
        # Where observations come in other sizes, the best policy that can play those is kept too.
        self.wants_portable = tasks[TRAIN].observations.resizable
        self.portable_champion: Policy | None = None
        # The policy that a fine-tuning run starts from. It is a candidate until there is a champion.
        self.incumbent: Actor | None = None
        self.constrained: ConstrainedRace | None = None
        self.frames = self.count = self.faults = 0
        # In the latest evaluation: the steps of a vector environment's lanes that had no episode to play.
        self.idle_steps = 0
        self._last_fault = ""
        # Whether training has met a fault, so that a winner must show that it causes none.
        self.training_had_faults = False
        # Other members, best first. One of them becomes the champion if all candidates cause faults and it
        # does not.
        self.fallbacks: Sequence[Candidate] = ()
        # Where success changes an instance, each candidate must earn its own, as it will in its test.
        self.races_apart = False
        # Training's cap, and how far a test that a guessed cap cuts is followed to see whether it ends.
        self.step_cap, self.longest = tasks[TRAIN].step_cap, 0
        self.time_limit = self.step_cap

    def evaluate(
        self,
        runner: Runner,
        candidates: Sequence[Candidate],
        frames: int,
        allowance: float,
        budget: tuple[float, int] | None = None,
        most_tests: int | None = None,
    ) -> Evaluation | None:
        """Race the candidates and the present champion. None if no policy has ever played soundly.

        If `most_tests` cuts the test short, the race is brief too.
        """
        self._tests, self.idle_steps = self._test_seeds[:most_tests], 0
        incumbents = [_as_candidate(policy) for policy in self.champions[-1:]]
        if not incumbents and self.incumbent is not None:
            incumbents = [Candidate("the initial policy", "initial policy", self.incumbent)]
        entrants = [*incumbents, *candidates]
        if self._is_brief() and not incumbents:
            budget = (0, 1)  # untrained policies are not worth a race
        if budget:
            best, *others = sorted(
                candidates, key=lambda each: -np.nan_to_num(each.training_return, nan=-np.inf)
            )
            entrants = [best, *incumbents, *others]
        winner, means = self._race(runner, entrants, allowance, budget, () if budget else self.fallbacks)
        self.count, self.fallbacks = self.count + 1, ()
        if winner and winner.name != _PRESENT_CHAMPION:
            self.champions = [*self.champions, self._tested(runner, winner, frames)][-KEPT_CHAMPIONS:]
        elif self.champions and self._needs_test(info := self.champions[-1].info):
            again = copy.copy(self.champions[-1])  # with its spread and its search
            again.info = self._test(
                runner, "the champion", incumbents[0].actor, info["origin"], info["frames"]
            )
            self.champions = [*self.champions[:-1], again]
        if not self.champions:
            return None
        if self.wants_portable:
            self._choose_portable_champion(runner, candidates, frames, allowance)
        return Evaluation(self.champions[-1], means, self._transfer(runner))

    def _is_brief(self) -> bool:
        return len(self._tests) < len(self._test_seeds)

    def _needs_test(self, info: dict[str, Any]) -> bool:
        """Its test was brief or cut at a guessed cap, or was faulty and the environment may be fixed now."""
        if self.constrained and self.constrained.outdates(info):
            return True
        is_guessed = self._tasks.get(TEST, self._tasks[TRAIN]).cap_is_guessed
        was_cut = is_guessed and self.longest > 0 and "longest_episode" not in info
        was_brief = len(info["test_seeds"]) < len(self._test_seeds)
        return ((was_brief or was_cut) and not self._is_brief()) or not math.isfinite(info["test_return"])

    def set_tasks(self, tasks: Mapping[str, Task], info: dict[str, Any]) -> None:
        self._tasks, self._info = tasks, info

    def void_scores(self) -> None:
        """The tasks play otherwise now, so the champion is tested again at the next evaluation."""
        self.champions = self.champions[-1:]
        for champion in self.champions:
            champion.info["test_return"] = math.nan

    def _choose_portable_champion(
        self, runner: Runner, candidates: Sequence[Candidate], frames: int, allowance: float
    ) -> None:
        if parts_of(self.champions[-1])[0].network.portable:
            self.portable_champion = self.champions[-1]
            return
        incumbents = [_as_candidate(self.portable_champion)] if self.portable_champion else []
        networks = [each for each in candidates if each.actor.network.portable]
        winner = self._race(runner, [*incumbents, *networks], allowance)[0]
        if winner and winner.name != _PRESENT_CHAMPION:
            self.portable_champion = self._tested(runner, winner, frames)

    def _play(self, runner: Runner, jobs: list[Job]) -> list[Episode]:
        episodes = runner.start(jobs)()
        lengths = [episode.length for episode in episodes]
        self.frames += sum(lengths)
        self.idle_steps += (
            max(0, self._tasks[jobs[0].task].lanes * max(lengths) - sum(lengths)) if jobs else 0
        )
        for episode in episodes:
            self.faults += bool(episode.fault)
            self._last_fault = episode.fault or self._last_fault
        return episodes

    def _race(
        self,
        runner: Runner,
        candidates: Sequence[Candidate],
        allowance: float,
        budget: tuple[float, int] | None = None,
        fallbacks: Sequence[Candidate] = (),
    ) -> tuple[Candidate | None, dict[str, float]]:
        """The seeds are new at each evaluation, so a champion cannot stay on by one lucky score."""

        def play(entrants: Sequence[Candidate], episode_numbers: range) -> list[Episode]:
            seeds = [self._seeds.episode("validation", self.count, index) for index in episode_numbers]
            cap = budget[1] if budget else self.step_cap
            return self._play(
                runner,
                [
                    Job(
                        each.name,
                        each.actor,
                        seed,
                        cap,
                        stream=f"{self.count}/{each.name}" if self.races_apart else "validation",
                    )
                    for each in entrants
                    for seed in seeds
                ],
            )

        if not self.constrained:
            return self._race_by_return(candidates, play, allowance, budget, fallbacks)
        earlier = [_as_candidate(each, f"earlier champion {i}") for i, each in enumerate(self.champions[:-1])]
        by_return = partial(self._race_by_return, allowance=allowance, budget=budget)
        return self.constrained.run(candidates, [*earlier, *fallbacks], play, by_return, allowance, budget)

    def _race_by_return(
        self,
        candidates: Sequence[Candidate],
        play: PlayRound,
        allowance: float,
        budget: tuple[float, int] | None,
        fallbacks: Sequence[Candidate] = (),
    ) -> tuple[Candidate | None, dict[str, float]]:
        before = self.frames
        width = self._tasks[TRAIN].lanes
        winner, means = race(candidates, play, self._most, allowance, budget, self._is_brief(), width)
        if winner and (self.training_had_faults or self.faults):
            others = sorted(candidates, key=lambda each: -np.nan_to_num(means[each.name], nan=-np.inf))
            ranked = [winner, *(each for each in others if each is not winner), *fallbacks]
            paid = (
                int((budget[0] - (self.frames - before)) // budget[1]) // len(ranked)
                if budget
                else self._most
            )
            winner = safest(ranked, play, min(self._most, paid))
        return winner, means

    def _score(self, runner: Runner, name: str, actor: Actor, task: str) -> dict[str, Any]:
        played = self._tasks[task]
        cap = max(played.step_cap, self.step_cap) if played.cap_is_guessed else played.step_cap
        jobs = [Job(name, actor, seed, cap, task, stream=TEST) for seed in self._tests]
        longest = self.longest if played.cap_is_guessed and not self._is_brief() else 0
        episodes, cap = play_to_completion(partial(self._play, runner), jobs, longest)
        ends = {
            "length": float(np.mean([each.length for each in episodes])),
            "terminated": float(np.mean([each.terminated for each in episodes])),
        }
        return tested(episodes) | ends | {"cap": cap, "longest": longest, "episodes": episodes}

    def _tested(self, runner: Runner, winner: Candidate, frames: int) -> Policy:
        train, info = self._tasks[TRAIN], self._test(runner, winner.name, winner.actor, winner.origin, frames)
        actor = (winner.noisy or winner.actor).with_policy_noise_only()
        # A member's weights are a view, which would keep its whole generation in memory.
        return Policy(replace(actor, weights=actor.weights.copy()), train.observations, train.actions, info)

    def _test(self, runner: Runner, name: str, actor: Actor, origin: str, frames: int) -> dict[str, Any]:
        """A champion's `info`."""
        score = self._score(runner, name, actor, TEST if TEST in self._tasks else TRAIN)
        info = self._info | {
            "origin": origin,
            "frames": frames,
            "test_seeds": self._tests,
            "test_return": score["mean"],
            "test_std": score["std"],
            "step_cap": self.time_limit,
            "test_length": score["length"],
            "test_terminated": score["terminated"],
            "test_info": score["info"],
        }
        if score["cap"] > self._tasks.get(TEST, self._tasks[TRAIN]).step_cap:
            info["max_episode_steps"] = score["cap"]
        info |= {name: count for name in ("lanes", "agents") if (count := getattr(self._tasks[TRAIN], name))}
        if score["longest"]:
            info["longest_episode"] = score["longest"]
        if score["faults"]:
            info["test_faults"] = score["faults"]
        info |= self._controller_score(runner)
        return info | (self.constrained.info(score["episodes"]) if self.constrained else {})

    def _controller_score(self, runner: Runner) -> dict[str, Any]:
        """On the test episodes. It is played once, and again if that test was brief or no longer holds."""
        task = TEST if TEST in self._tasks else TRAIN
        if self._tasks[task].controller is None:
            return {}
        if self.champions and not self._needs_test(before := self.champions[-1].info):
            return {name: value for name, value in before.items() if name.startswith("controller_")}
        score = self._score(runner, "the controller", CONTROLLER, task)
        found = {"controller_return": score["mean"], "controller_std": score["std"]}
        if self.constrained:
            found["controller_violation"] = self.constrained.violation(score["episodes"])
        return found

    def untested(self, actor: Actor, origin: str, frames: int) -> Policy:
        """A policy that can be saved and scored as a champion can."""
        train, seeds = self._tasks[TRAIN], self._test_seeds
        info = self._info | {"origin": origin, "frames": frames, "test_seeds": seeds, "test_info": {}}
        return Policy(actor.greedy(), train.observations, train.actions, info)

    def _transfer(self, runner: Runner) -> list[dict[str, Any]]:
        rows, policy = [], self.portable_champion if self.wants_portable else self.champions[-1]
        for name, task in self._tasks.items():
            if policy and name not in (TRAIN, TEST):
                score = self._score(runner, "the champion", fitted(policy, task)[0], name)
                rows.append({"env": name, "origin": policy.info["origin"], **score})
        return rows

    def test_episodes(self) -> int:
        """Of one evaluation, over all the tasks that it scores."""
        is_tested = any(len(each.info["test_seeds"]) == len(self._test_seeds) for each in self.champions)
        controllers = self._tasks[TRAIN].controller is not None and not is_tested
        return len(self._test_seeds) * (1 + controllers + len(self._tasks.keys() - {TRAIN, TEST}))

    def require_score(self) -> None:
        """A finished run has a champion with a test score."""
        if not self.champions or not math.isfinite(self.champions[-1].info["test_return"]):
            cause = self._last_fault or "an episode held NaN or infinity"
            raise RunError(f"The run has no test score, because {cause}. Fix the environment, then resume.")

    def state(self) -> dict[str, Any]:
        champions = [policy_tree(policy) for policy in self.champions]
        counts = {"frames": self.frames, "count": self.count, "faults": self.faults}
        portable = self.portable_champion and policy_tree(self.portable_champion)
        return {"champions": champions, "graph": portable, **counts}

    def restore(self, state: dict[str, Any]) -> None:
        self.champions = [policy_from_tree(tree, self.factory) for tree in state["champions"]]
        if self.champions and self.factory and self.incumbent is None:  # an initial policy brings its own
            require_same_frozen(parts_of(self.champions[0])[0].network, state["champions"][0]["network"])
        self.portable_champion = state["graph"] and policy_from_tree(state["graph"])
        for champion in filter(None, [*self.champions, self.portable_champion]):
            if any(champion.info.get(name) != self._info.get(name) for name in ("raw_units", "lift_limits")):
                champion.info["test_return"] = (
                    math.nan
                )  # it was scored with other wrappers, so it is tested again
            # The environment's file may have moved. A test may have needed a longer cap than the run's.
            champion.info |= self._info | {"max_episode_steps": champion.info["max_episode_steps"]}
        self.frames, self.count, self.faults = state["frames"], state["count"], state["faults"]

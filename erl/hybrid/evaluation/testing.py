"""Scoring a policy on the test episodes, which take no part in choosing it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from erl.hybrid.evaluation.episodes import EvaluationEpisodes
from erl.hybrid.evaluation.plan import Plan
from erl.policies.policy import Policy, fitted
from erl.rollout.jobs import TEST, TRAIN, Episode, Job, Runner
from erl.rollout.step_caps import play_to_completion
from erl.seeds import Seeds
from populations.networks.acting import Actor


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


class Tester:
    """It tests in the test environment, or in the training one if the run has no other."""

    def __init__(self, episodes: EvaluationEpisodes, seeds: Seeds, count: int) -> None:
        self._episodes, self._tasks = episodes, episodes.tasks
        self._name = TEST if TEST in self._tasks else TRAIN
        self.task = self._tasks[self._name]
        self.transfer_names = [name for name in self._tasks if name not in (TRAIN, TEST)]
        self.seeds = [seeds.episode("test", index) for index in range(count)]

    def is_brief(self, plan: Plan) -> bool:
        return plan.most_tests is not None and plan.most_tests < len(self.seeds)

    def is_outdated(self, info: dict[str, Any], plan: Plan) -> bool:
        """Its test was brief or cut at a guessed cap, or was faulty and the environment may be fixed now."""
        was_cut = self.task.cap_is_guessed and plan.longest_test > 0 and "longest_episode" not in info
        was_brief = len(info["test_seeds"]) < len(self.seeds)
        return ((was_brief or was_cut) and not self.is_brief(plan)) or not math.isfinite(info["test_return"])

    def test(
        self, runner: Runner, plan: Plan, name: str, actor: Actor
    ) -> tuple[dict[str, Any], list[Episode]]:
        """The entries for the policy's `info`, and the episodes behind them."""
        episodes, cap = self._play(runner, plan, name, actor, self._name)
        score, train = tested(episodes), self._tasks[TRAIN]
        info = {
            "test_seeds": self.seeds[: plan.most_tests],
            "test_return": score["mean"],
            "test_std": score["std"],
            "step_cap": plan.time_limit or plan.step_cap,
            "test_length": float(np.mean([each.length for each in episodes])),
            "test_terminated": float(np.mean([each.terminated for each in episodes])),
            "test_last_reward": float(np.mean([each.last_reward for each in episodes])),
            "test_info": score["info"],
        }
        unless_zero = {
            "max_episode_steps": cap if cap > self.task.step_cap else 0,
            "lanes": train.lanes,
            "agents": train.agents,
            "longest_episode": self._longest(plan, self._name),
            "test_faults": score["faults"],
        }
        return info | {key: value for key, value in unless_zero.items() if value}, episodes

    def transfer(self, runner: Runner, plan: Plan, policy: Policy) -> list[dict[str, Any]]:
        """A row for each further environment."""
        rows = []
        for name in self.transfer_names:
            episodes, _ = self._play(runner, plan, "the champion", fitted(policy, self._tasks[name])[0], name)
            rows.append({"env": name, "origin": policy.info["origin"], **tested(episodes)})
        return rows

    def _play(
        self, runner: Runner, plan: Plan, name: str, actor: Actor, task: str
    ) -> tuple[list[Episode], int]:
        """The episodes, and the step cap that they needed."""
        played = self._tasks[task]
        cap = max(played.step_cap, plan.step_cap) if played.cap_is_guessed else played.step_cap
        jobs = [Job(name, actor, seed, cap, task, stream=TEST) for seed in self.seeds[: plan.most_tests]]
        return play_to_completion(partial(self._episodes.play, runner), jobs, self._longest(plan, task))

    def _longest(self, plan: Plan, task: str) -> int:
        return plan.longest_test if self._tasks[task].cap_is_guessed and not self.is_brief(plan) else 0

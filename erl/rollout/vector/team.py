"""Playing a job in a PettingZoo environment: its policy plays every agent, each in a lane of its own."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from erl.envs.task import Task
from erl.envs.teams.lanes import TeamLanes
from erl.errors import InputError, RunError
from erl.rollout.controller import controlling, is_controller, own_observation
from erl.rollout.episode_buffer import LARGEST_REWARD, invalid_reward_message
from erl.rollout.jobs import TRAIN, Episode, Job, Monitor
from erl.rollout.vector.acting import LaneActors
from erl.rollout.vector.controller import ControlledLanes
from erl.rollout.vector.stepping import LaneStepper

# After so many episodes in which the agents' rewards only ever cancelled, the game is taken to be zero-sum.
_CANCELLED_EPISODES = 16


class TeamPlayer:
    """It is kept from one job to the next, with the kernel's memory for their weights."""

    def __init__(self, task: Task) -> None:
        self._task, self._actors = task, LaneActors(task, task.agents)
        self._cancelled, self._has_earned = 0, False

    def play(self, job: Job, env: Any, monitor: Monitor | None) -> Episode:
        """`env` is a `Team` that has just been reset."""
        # NaN and infinity are recorded as faults, so NumPy need not warn of them.
        with self._stepper(job, env) as stepper, np.errstate(all="ignore"):
            for _ in stepper.steps():
                if monitor:
                    monitor.count(job, 1)
                    monitor.check()
        agents, last = stepper.episodes()
        episode = _team_episode(job, stepper.team, agents, last)
        if job.stream == TRAIN and not episode.fault:
            self._refuse_zero_sum(stepper.team.rewards, agents)
        return episode

    def steps(self, job: Job, env: Any) -> Iterator[None]:
        """Plays as `play` does, and pauses after each step."""
        with self._stepper(job, env) as stepper:
            yield from stepper.steps()

    @contextmanager
    def _stepper(self, job: Job, env: Any) -> Iterator["_TeamStepper"]:
        task = self._task
        if job.actor.planner:
            raise InputError(f"{task.source.name} has several agents, for whom {job.policy} cannot search.")
        lanes = TeamLanes(env.views, task.observations, task.actions, task.tracked)
        if is_controller(job.actor.network):
            with controlling(task, job.seed) as new_episode:
                actors = ControlledLanes(
                    new_episode, lambda lane: own_observation(task, lanes.observation(lane))
                )
                yield _TeamStepper(task, lanes, actors, job)
        else:
            self._actors.load([job])
            yield _TeamStepper(task, lanes, self._actors, job)

    def _refuse_zero_sum(self, rewards: list[float], agents: list[Episode]) -> None:
        """Every policy would have the same fitness, so the saved one would be arbitrary."""
        largest = max(abs(each.total) for each in agents)
        self._has_earned = self._has_earned or max(map(abs, rewards)) > 1e-6 * largest
        self._cancelled += largest > 0
        if self._cancelled >= _CANCELLED_EPISODES and not self._has_earned:
            raise RunError(
                f"The agents of {self._task.source.name} are opponents: their rewards have summed to 0 at "
                "every step, so no policy that plays them all is better than another. Write a --wrapper "
                "that plays one side and shows only the other."
            )


class _TeamStepper(LaneStepper):
    """Each agent that appears gets a copy of the job, with its own noise and the steps that are left."""

    def __init__(self, task: Task, lanes: TeamLanes, actors: LaneActors | ControlledLanes, job: Job) -> None:
        super().__init__(task, lanes, actors, deque([job]), job.record)
        self._waiting.clear()
        self.team = lanes

    def steps(self) -> Iterator[None]:
        while self._log.steps < self._first.step_cap and not self._has_fault():
            self._begin_new_agents()
            if not (len(self._playing) and self._step()):
                return
            yield

    def episodes(self) -> tuple[list[Episode], list[Episode]]:
        """The agents' episodes, and those of them that lasted to the team's last step."""
        log, episodes = self._log, self._log.episodes()
        pairs = zip(episodes, log.outcomes, strict=True)
        return episodes, [episode for episode, each in pairs if each.began + each.length == log.steps]

    def _begin_new_agents(self) -> None:
        lanes, observations = self._call(self._lanes.restart, np.flatnonzero(~self._is_playing), ())
        if not len(lanes):
            return
        job, begun = self._first, len(self._log.outcomes)
        self._waiting.extend(
            replace(job, step_cap=job.step_cap - self._log.steps, noise_seed=job.noise_seed + (number << 64))
            for number in range(begun, begun + len(lanes))
        )
        self._begin(lanes, observations)

    def _has_fault(self) -> bool:
        return any(each.fault for each in self._log.outcomes)

    def _update_playing(self) -> None:
        """One agent's fault ends the episode for all."""
        if self._has_fault():
            for lane in np.flatnonzero(self._is_playing).tolist():
                self._end(lane)
        super()._update_playing()


def _team_episode(job: Job, lanes: TeamLanes, agents: list[Episode], last: list[Episode]) -> Episode:
    length, valid = len(lanes.rewards), [each for each in lanes.rewards if abs(each) < LARGEST_REWARD]
    if faulty := next((each for each in agents if each.fault), None):
        return replace(faulty, length=length, earned=math.fsum(valid))
    if len(valid) < length:
        reward = next(each for each in lanes.rewards if not abs(each) < LARGEST_REWARD)
        fault = f"{invalid_reward_message(reward)} in an episode of {job.policy}, seed {job.seed}"
        return Episode(math.nan, length, fault=fault, earned=math.fsum(valid))
    info = lanes.tracked_info(0)
    return Episode(
        math.fsum(valid),
        length,
        terminated=all(each.terminated for each in last),
        capped=lanes.is_under_way,
        info=info,
        last_reward=valid[-1] if length else 0.0,
        agents=tuple(replace(each, info=info) for each in agents if job.record),
    )

"""Playing jobs in lanes, from one reset of all lanes until none of them has a job."""

import itertools
import math
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from erl.envs.results import failure
from erl.envs.task import Task
from erl.envs.vector.lanes import Lanes, LaneStep
from erl.rollout.episode_buffer import LARGEST_REWARD, invalid_reward_message
from erl.rollout.jobs import Episode, Job, Monitor
from erl.rollout.vector.acting import LaneActors
from erl.rollout.vector.controller import ControlledLanes
from erl.rollout.vector.step_log import Outcome, StepLog

_BAD_OBSERVATION, _BAD_ACTION = "an observation is NaN or infinite", "an action is NaN or infinite"
_STEPS_BETWEEN_REPORTS = 8
T = TypeVar("T")


class LaneStepper:
    """It takes jobs from the front of `waiting`. A lane whose job has ended takes the next, if it can.

    A lane without a job is idle. It has to step with the others, and its steps are not recorded or counted.
    """

    def __init__(
        self,
        task: Task,
        lanes: Lanes,
        actors: LaneActors | ControlledLanes,
        waiting: deque[Job],
        is_recording: bool,
    ) -> None:
        self._task, self._lanes, self._actors, self._waiting = task, lanes, actors, waiting
        self._first, count = waiting[0], lanes.count
        self._log = StepLog(task, is_recording)
        self._observations = np.zeros((count, task.observations.size), np.float32)
        self._actions = np.zeros((count, task.actions.head.size), np.float32)
        self._is_playing = np.zeros(count, bool)
        # By lane: the number of its episode, and the step of the lanes at which that reaches its cap.
        self._episode, self._last_step = np.zeros((2, count), np.int64)
        self._update_playing()

    def play(self, monitor: Monitor | None) -> list[Episode]:
        """The episodes of the jobs that it took, in their order."""
        seeds, frames = self._next_seeds(self._lanes.count), 0
        self._begin(np.arange(len(seeds)), self._call(self._lanes.reset, seeds)[: len(seeds)])
        while len(self._playing):
            frames += self._step()
            if self._waiting and 0 < len(self._playing) < self._lanes.count:
                self._refill()
            is_due = (
                self._task.slow or not len(self._playing) or self._log.steps % _STEPS_BETWEEN_REPORTS == 0
            )
            if monitor and is_due:
                monitor.count(self._first, frames)
                monitor.check()
                frames = 0
        return self._log.episodes()

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            return method(*arguments)
        except (Exception, SystemExit) as error:
            job, steps = self._first, self._log.steps
            when = f"after {steps} steps of the lanes that began with {job.policy} and seed {job.seed}"
            raise failure(self._task.source.name, when, error) from error

    def _next_seeds(self, count: int) -> list[int]:
        return [job.seed for job in itertools.islice(self._waiting, count)]

    def _refill(self) -> None:
        if self._actors.can_begin_later(self._waiting[0]):
            idle = np.flatnonzero(~self._is_playing)
            lanes, observations = self._call(self._lanes.restart, idle, self._next_seeds(len(idle)))
            if len(lanes):
                self._begin(lanes, observations)

    def _begin(self, lanes: np.ndarray, observations: np.ndarray) -> None:
        jobs = [self._waiting.popleft() for _ in lanes]
        self._observations[lanes], self._is_playing[lanes] = observations, True
        self._episode[lanes] = self._log.begin(jobs, observations)
        self._last_step[lanes] = [self._log.steps + job.step_cap for job in jobs]
        self._actors.begin(lanes.tolist(), jobs)
        for lane in lanes[~np.isfinite(observations).all(axis=1)].tolist():
            self._end(lane).fault = _BAD_OBSERVATION, 0
        self._update_playing()

    def _update_playing(self) -> None:
        self._playing = np.flatnonzero(self._is_playing)
        self._playing_episodes = self._episode[self._playing]

    def _end(self, lane: int) -> Outcome:
        outcome = self._log.outcomes[self._episode[lane]]
        outcome.length, outcome.info = self._log.steps - outcome.began, self._lanes.tracked_info(lane)
        self._is_playing[lane], self._actions[lane] = False, 0
        self._actors.end(lane)
        return outcome

    def _step(self) -> int:
        """Returns the number of lanes that played."""
        if faulty := self._actors.act(self._observations, self._actions):
            for outcome in map(self._end, faulty):
                outcome.fault = _BAD_ACTION, outcome.length + 1
            self._update_playing()
        if not len(playing := self._playing):
            return 0
        step = self._call(self._lanes.step, self._actions, self._is_playing)
        self._observations[:] = step.observations
        seen, rewards = self._observations.take(playing, axis=0), step.rewards.take(playing)
        ended = (step.terminated | step.truncated | (self._last_step == self._log.steps + 1)).take(playing)

        flat, are_finite = seen.ravel(), None
        if not (math.isfinite(flat.dot(flat)) and rewards.dot(rewards) < LARGEST_REWARD):
            are_finite = np.asarray(np.isfinite(seen).all(axis=1))
            seen[~are_finite] = 0
        self._log.add(self._playing_episodes, self._actions.take(playing, axis=0), rewards, seen)
        for name, values in step.notes.items():
            self._log.note(name, values.take(playing))
        if are_finite is not None:
            self._note_faults(ended, are_finite, rewards)
        if len(stopped := playing[ended]):
            self._end_episodes(stopped, step)
        return len(playing)

    def _note_faults(self, ended: np.ndarray, are_finite: np.ndarray, rewards: np.ndarray) -> None:
        """Marks faulty episodes as `ended`. No action follows a last observation, so it may be anything."""
        has_reward = np.abs(rewards) < LARGEST_REWARD
        for row in np.flatnonzero(~(are_finite & has_reward)).tolist():
            outcome = self._log.outcomes[self._playing_episodes[row]]
            step = self._log.steps - outcome.began
            if not has_reward[row]:
                outcome.fault = invalid_reward_message(float(rewards[row])), step
            elif ended[row]:
                outcome.lacks_last_observation = True
            else:
                outcome.fault = _BAD_OBSERVATION, step
            ended[row] = True

    def _end_episodes(self, lanes: np.ndarray, step: LaneStep) -> None:
        for lane in lanes.tolist():
            outcome = self._end(lane)
            outcome.terminated, outcome.truncated = bool(step.terminated[lane]), bool(step.truncated[lane])
        self._update_playing()

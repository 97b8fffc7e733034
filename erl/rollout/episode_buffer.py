"""Collecting the steps of an episode while it is played, and describing its faults."""

import math
from typing import Any

import numpy as np

from erl.envs.results import failure
from erl.envs.task import Task
from erl.envs.tracking import InfoAccumulator
from erl.envs.wrappers import Env
from erl.errors import InputError, RunError
from erl.rollout.jobs import Episode, Job, Steps

LARGEST_REWARD = 1e38


class EpisodeBuffer:
    """Observations and actions are appended in blocks of steps, each `[steps, size]`."""

    def __init__(self, job: Job, env: Env, tracked_info: InfoAccumulator) -> None:
        self.job, self.env, self.tracked_info = job, env, tracked_info
        self.observations: list[np.ndarray] = []
        # The newest observation as the environment gave it, which a controller acts on.
        self.latest: Any = None
        self.actions: list[np.ndarray] = []
        self.rewards: list[float] = []
        self.notes: dict[str, Any] = dict(tracked_info.notes)
        self.terminated = self.truncated = self.ended = self.lacks_last_observation = False
        self.fault, self.search_steps = "", 0

    def record_fault(self, what: str, step: int) -> None:
        self.fault = self.fault or f"{what} at step {step} of {self.job.policy}, seed {self.job.seed}"

    def write_last_observation(
        self, task: Task, observation: Any, observations: np.ndarray, row: int
    ) -> None:
        """No action follows the last observation, so the episode is valid even if that is NaN or None."""
        self.ended = True
        try:
            task.observations.write(observation, observations, row)
        except InputError:
            observations[row] = np.nan
        if not np.isfinite(observations[row]).all():
            observations[row], self.lacks_last_observation = 0, True

    def note(self, name: str, row: Any) -> None:
        if self.job.record:
            self.notes.setdefault(name, []).append(row)

    def episode(self) -> Episode:
        length = len(self.rewards)
        if self.fault:
            earned = math.fsum(
                self.rewards[: length - (not abs(self.rewards[-1]) < LARGEST_REWARD)] if length else ()
            )
            return Episode(
                math.nan,
                length,
                fault=self.fault,
                search_steps=self.search_steps,
                earned=earned,
                crash=self._crash(),
            )
        steps = self._steps() if self.job.record else None
        capped = not (self.terminated or self.truncated)
        return Episode(
            math.fsum(self.rewards),
            length,
            self.terminated,
            capped,
            "",
            steps,
            self.tracked_info.results(),
            self.rewards[-1] if length else 0.0,
            self.search_steps,
        )

    def _crash(self) -> Steps | None:
        """The steps up to the fault. None if the policy itself gave the NaN, or if the reset did."""
        if not (self.job.record and self.rewards) or self.fault.startswith("an action"):
            return None
        length = len(self.rewards)
        observations = np.concatenate(self.observations)[:length]
        actions = np.concatenate(self.actions, dtype=np.float32)[:length]
        notes = {
            name: np.nan_to_num(np.array(rows[:length], np.float32), posinf=0, neginf=0)
            for name, rows in self.notes.items()
        }
        return Steps(
            np.concatenate([observations, observations[-1:]]),
            actions,
            np.array([*self.rewards[:-1], 0.0]),
            notes,
        )

    def _steps(self) -> Steps | None:
        observations, actions = (
            np.concatenate(self.observations),
            np.concatenate(self.actions, dtype=np.float32),
        )
        # Learners would bootstrap from the missing last observation, so that step is dropped.
        length = len(actions) - (self.lacks_last_observation and not self.terminated)
        if self.lacks_last_observation:
            observations[-1] = observations[-2]
        notes = {name: np.array(rows[:length], np.float32) for name, rows in self.notes.items()}
        rewards = np.array(self.rewards[:length])
        return Steps(observations[: length + 1], actions[:length], rewards, notes) if length else None


def invalid_reward_message(reward: float) -> str:
    if math.isfinite(reward):
        return f"a reward of {reward:.3g} is too large for float32 (scale it down in the environment)"
    return "a reward is NaN or infinite"


def episode_error(task: Task, job: Job, when: str, error: BaseException) -> RunError:
    return failure(task.source.name, f"{when}, playing {job.policy} with seed {job.seed}", error)

"""The steps of all lanes as they come, and the episodes that are made of them."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from erl.envs.task import Task
from erl.envs.tracking import InfoAccumulator
from erl.rollout.episode_buffer import EpisodeBuffer
from erl.rollout.jobs import Episode, Job, Steps


@dataclass(slots=True)
class Outcome:
    """How a job went. It `began` after that many steps of the lanes. `fault` is what was wrong, and when."""

    job: Job
    began: int
    length: int = 0
    terminated: bool = False
    truncated: bool = False
    lacks_last_observation: bool = False
    fault: tuple[str, int] | None = None
    info: dict[str, float] = field(default_factory=dict)


class StepLog:
    """It holds only the rows of lanes that are playing, so its memory follows the frames, not the lanes."""

    def __init__(self, task: Task, is_recording: bool) -> None:
        self._type, self._is_recording = task.observations.recorded_type, is_recording
        self._observations = [np.zeros((0, task.observations.size), self._type)]
        self._first_observations: list[np.ndarray] = []
        self._actions = [np.zeros((0, task.actions.head.size), np.float32)]
        self._rewards, self._episodes = [np.zeros(0)], [np.zeros(0, np.int64)]
        self._notes: dict[str, list[np.ndarray]] = {}
        self.outcomes: list[Outcome] = []
        self.steps = 0

    def begin(self, jobs: list[Job], observations: np.ndarray) -> np.ndarray:
        """Returns the numbers of the new episodes."""
        self.outcomes += [Outcome(job, self.steps) for job in jobs]
        if self._is_recording:
            self._first_observations.append(observations.astype(self._type))
        return np.arange(len(self.outcomes) - len(jobs), len(self.outcomes))

    def add(self, episodes: np.ndarray, actions: np.ndarray, rewards: np.ndarray, seen: np.ndarray) -> None:
        """A step of the episodes with these numbers. The arrays are kept."""
        self.steps += 1
        self._episodes.append(episodes)
        self._rewards.append(rewards)
        if self._is_recording:
            self._actions.append(actions)
            self._observations.append(seen.astype(self._type, copy=False))

    def note(self, name: str, values: np.ndarray) -> None:
        """A further column of the step that was just added."""
        if self._is_recording:
            self._notes.setdefault(name, []).append(values)

    def episodes(self) -> list[Episode]:
        """In the order in which they began. Their steps are views of three shared arrays."""
        lengths, began = np.array([(each.length, each.began) for each in self.outcomes]).T
        starts, numbers = np.cumsum(lengths) - lengths, np.concatenate(self._episodes)
        times = np.arange(-1, self.steps).repeat([len(each) for each in self._episodes])
        places = (starts - began)[numbers] + times
        rewards = _scattered(self._rewards, places)
        notes = {name: _scattered(blocks, places) for name, blocks in self._notes.items()}
        if self._is_recording:
            actions = _scattered(self._actions, places)
            # Each episode has one more observation than steps.
            places = np.concatenate([starts + np.arange(len(starts)), places + numbers + 1])
            observations = _scattered([*self._first_observations, *self._observations], places)

        episodes = []
        for number, (outcome, start) in enumerate(zip(self.outcomes, starts.tolist(), strict=True)):
            stop, steps = start + outcome.length, None
            if outcome.job.record:
                steps = Steps(
                    observations[start + number : stop + number + 1], actions[start:stop], rewards[start:stop]
                )
                for name, values in notes.items():
                    steps.notes[name] = values[start:stop]
            episodes.append(_episode(outcome, rewards[start:stop], steps))
        return episodes


def _scattered(blocks: list[np.ndarray], places: np.ndarray) -> np.ndarray:
    rows = np.concatenate(blocks)
    sources = np.empty_like(places)
    sources[places] = np.arange(len(places))
    return rows.take(sources, axis=0)


def _episode(outcome: Outcome, rewards: np.ndarray, steps: Steps | None) -> Episode:
    if not (outcome.fault or outcome.lacks_last_observation):
        capped, total = not (outcome.terminated or outcome.truncated), math.fsum(rewards.data)
        last_reward = rewards.item(-1) if outcome.length else 0.0
        return Episode(
            total, outcome.length, outcome.terminated, capped, "", steps, outcome.info, last_reward
        )
    buffer = EpisodeBuffer(outcome.job, None, InfoAccumulator(()))  # type: ignore[arg-type]
    buffer.terminated, buffer.truncated = outcome.terminated, outcome.truncated
    buffer.lacks_last_observation, buffer.rewards = outcome.lacks_last_observation, rewards.tolist()
    if steps:
        buffer.observations, buffer.actions, buffer.notes = [steps.observations], [steps.actions], steps.notes
    if outcome.fault:
        buffer.record_fault(*outcome.fault)
        return buffer.episode()
    return replace(buffer.episode(), info=outcome.info)

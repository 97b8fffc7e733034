"""The replay buffer that all learners share: a ring of steps, with unscaled observations."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

POPULATION = -1
_SEARCH_ROWS = 32_768


class Trajectory(NamedTuple):
    """An episode. Replay stores all but its `notes`, which go only to the learner that played it."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    producer: int
    notes: Mapping[str, np.ndarray] = MappingProxyType({})
    costs: np.ndarray | None = None
    """`[T, constraints]`, in a run that has any."""


def redistributed_rewards(rewards: np.ndarray) -> np.ndarray:
    """An episode's rewards, each replaced by their mean (Gangwani et al. 2020)."""
    return np.full(len(rewards), rewards.sum(dtype=np.float64) / len(rewards), np.float32)


class Replay:
    """Episodes are added whole and the oldest steps go first, so a step's successors are always present.

    Beside `steps` and `rewards`, it has these columns:

    - `spread_rewards`: the episode's return, redistributed evenly over its steps.
    - `steps_left`: the steps to the end of the episode, this one included.
    - `terminal`: whether the episode ends in a terminal state, and not by a time limit.
    - `producer`: the index of the learner that played the episode, or POPULATION.
    - `costs`: an entry for each constraint, after `keep_costs`.
    """

    def __init__(self, capacity: int, observation_size: int, action_size: int) -> None:
        self.capacity, self.written = capacity, 0
        self.observation_size, self.action_size = observation_size, action_size
        # Observation, action and next observation side by side: one cache miss fetches a step.
        self.steps = np.zeros((capacity, 2 * observation_size + action_size), np.float32)
        self.rewards = np.zeros(capacity, np.float32)
        self.spread_rewards = np.zeros(capacity, np.float32)
        self.steps_left = np.zeros(capacity, np.int32)
        self.terminal = np.zeros(capacity, np.bool_)
        self.producer = np.zeros(capacity, np.int16)
        self.step_bytes = self.bytes_per_step(observation_size, action_size)
        self.costs: np.ndarray | None = None

    def keep_costs(self, constraints: int) -> None:
        self.costs = np.zeros((self.capacity, constraints), np.float32)
        self.step_bytes += 4 * constraints

    @staticmethod
    def bytes_per_step(observation_size: int, action_size: int) -> int:
        return 4 * (2 * observation_size + action_size) + 15

    def __len__(self) -> int:
        return min(self.written, self.capacity)

    def add(
        self,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminated: bool,
        producer: int,
        costs: np.ndarray | None = None,
    ) -> None:
        """Store an episode of T steps, given its T + 1 observations."""
        steps = np.concatenate([observations[:-1], actions, observations[1:]], axis=1, dtype=np.float32)
        self.extend(self._columns_of(steps, rewards, terminated, producer, costs))

    @staticmethod
    def _columns_of(
        steps: np.ndarray, rewards: np.ndarray, terminated: bool, producer: int, costs: np.ndarray | None
    ) -> dict[str, Any]:
        length = len(rewards)
        labels = {"terminal": np.full(length, terminated), "producer": np.full(length, producer)}
        if costs is not None:
            labels["costs"] = costs
        both_rewards = {"rewards": rewards, "spread_rewards": redistributed_rewards(np.asarray(rewards))}
        return {"steps": steps, "steps_left": np.arange(length, 0, -1), **both_rewards, **labels}

    def extend(self, columns: dict[str, Any]) -> None:
        length = len(columns["rewards"])
        done = max(0, length - self.capacity)
        while done < length:
            start = (self.written + done) % self.capacity
            count = min(length - done, self.capacity - start)
            for name, values in columns.items():
                getattr(self, name)[start : start + count] = values[done : done + count]
            done += count
        self.written += length

    def observations(self, rows: np.ndarray, after: bool = False) -> list[np.ndarray]:
        """Copies of the observations before these steps, or `after` them, as parts to be concatenated."""
        start = (self.observation_size + self.action_size) * after
        return [self.steps[rows, start : start + self.observation_size]]

    def actions(self, rows: np.ndarray) -> np.ndarray:
        return self.steps[rows, self.observation_size : self.observation_size + self.action_size]

    def newest_rows(self, count: int, producer: int | None = None) -> np.ndarray:
        """The rows of up to `count` steps, newest first: of one producer, or of all."""
        if producer is None:
            return (self.written - 1 - np.arange(min(count, len(self)))) % self.capacity
        # Back from the newest step, a piece at a time, so that the cost does not grow with the buffer.
        found, step, oldest = [np.zeros(0, np.intp)], self.written, self.written - len(self)
        while count and step > oldest:
            stop = (step - 1) % self.capacity + 1
            start = stop - min(_SEARCH_ROWS, stop, step - oldest)
            found.append(start + np.flatnonzero(self.producer[start:stop] == producer)[::-1][:count])
            count, step = count - len(found[-1]), step - (stop - start)
        return np.concatenate(found)

    def windows(self, column: str, rows: np.ndarray, width: int) -> np.ndarray:
        """A copy of the `width` values from each row on, `[..., width]`, whatever episodes they are from."""
        values: np.ndarray = getattr(self, column)
        if rows.max() + width <= self.capacity:
            return sliding_window_view(values, width)[rows]
        return values.take(rows[..., None] + np.arange(width), mode="wrap")

    def read(self, start: int, stop: int) -> dict[str, Any]:
        """Copies of the steps numbered `start` to `stop` since the run began, as `extend` takes them."""
        rows = np.arange(start, stop) % self.capacity
        names = ("steps", "rewards", "spread_rewards", "steps_left", "terminal", "producer", "costs")
        return {name: column[rows] for name in names if (column := getattr(self, name)) is not None}

"""What an episode did, as a few numbers. It is read off finished episodes, wherever they were played."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from erl.envs.spaces import ObservationCodec
from erl.envs.task import Task
from erl.envs.tracking import TrackedInfo
from erl.errors import InputError
from erl.plugins.user_state import UserState
from erl.rollout.jobs import Episode, by_agent

# Gives None where an episode does not show it.
Measure = Callable[[Episode], np.ndarray | None]


@dataclass(frozen=True)
class PlayedEpisode:
    """For the user's function. T + 1 flat observations, T actions as the environment got them, T rewards."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    info: dict[str, float]


def last_observation(entries: list[int], codec: ObservationCodec) -> Measure:
    return lambda episode: (
        codec.with_offsets_added(episode.steps.observations[-1])[entries] if episode.steps else None
    )


def info_entry(tracked: TrackedInfo) -> Measure:
    pattern = re.compile(re.escape(tracked.name) + r"\[\d+\]")

    def measure(episode: Episode) -> np.ndarray | None:
        values = [value for name, value in episode.info.items() if pattern.fullmatch(name)]
        return np.array(values) if values else None

    return measure


def own_function(name: str, function: Callable[[PlayedEpisode], Any], task: Task) -> Measure:
    return _OwnMeasure(name, function, task)


class _OwnMeasure:
    def __init__(self, name: str, function: Callable[[PlayedEpisode], Any], task: Task) -> None:
        self._name, self._function, self._task = name, function, task
        self.variables = UserState(function, f"the behaviour {name}")

    def __call__(self, episode: Episode) -> np.ndarray | None:
        if not (steps := episode.steps):
            return None
        played = PlayedEpisode(
            self._task.observations.with_offsets_added(steps.observations),
            self._task.actions.decode(steps.actions.copy()),
            steps.rewards.copy(),
            episode.terminated,
            dict(episode.info),
        )
        try:
            with self.variables.tracking():
                found = self._function(played)
        except Exception as error:
            raise InputError(f"The behaviour {self._name} raised {type(error).__name__}: {error}.") from error
        try:
            values = np.array(found).ravel()
        except ValueError:
            values = np.zeros(0)
        if not len(values) or values.dtype.kind not in "biuf":
            raise InputError(
                f"The behaviour {self._name} must return a number or a list of them, not {found!r:.60}."
            )
        return values


class Behaviour:
    """`measures` are by name, and their entries go side by side. `known_range` is NaN where it is unknown."""

    def __init__(
        self, measures: dict[str, Measure], known_range: tuple[np.ndarray, np.ndarray] | None
    ) -> None:
        self._measures, self.known_range = measures, known_range
        self._widths: dict[str, int] = {}
        self._variables = [each.variables for each in measures.values() if isinstance(each, _OwnMeasure)]

    def state(self) -> list[Any] | None:
        """What the user's functions remember, if anything."""
        states = [each.state() for each in self._variables]
        return states if any(states) else None

    def restore(self, states: list[Any]) -> None:
        for variables, state in zip(self._variables, states, strict=True):
            variables.restore(state)

    def of(self, played: Sequence[Sequence[Episode]]) -> np.ndarray:
        """`[members, entries]`: the mean over each member's episodes, or NaN."""
        return np.concatenate([self._part(name, played) for name in self._measures], axis=1)

    def _part(self, name: str, played: Sequence[Sequence[Episode]]) -> np.ndarray:
        measure = self._measures[name]
        found = [
            [None if each.fault else measure(each) for each in by_agent(episodes)] for episodes in played
        ]
        widths = {len(each) for values in found for each in values if each is not None}
        widths |= {self._widths[name]} if name in self._widths else set()
        if len(widths) > 1:
            raise InputError(
                f"The behaviour {name} has {min(widths)} entries in one episode, {max(widths)} in another. "
                "Give the same number every time."
            )
        if not widths:
            if any(each.steps for episodes in played for each in by_agent(episodes)):
                raise InputError(
                    f"No episode has had the behaviour {name!r} in its info. Give an info key of the "
                    "environment, observation, observation[0,1] or my_file.py:function."
                )
            return np.full((len(played), 1), np.nan)
        self._widths[name] = width = widths.pop()
        part = np.full((len(played), width), np.nan)
        for row, values in zip(part, found, strict=True):
            if shown := [each for each in values if each is not None]:
                row[:] = sum(each.astype(float) for each in shown) / len(shown)
        return part

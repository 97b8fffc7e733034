"""The user's controller in lanes: those of a vector environment, or the agents of a team."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from erl.rollout.controller import ControllerEpisode
from erl.rollout.jobs import Job


class ControlledLanes:
    """Replaces `LaneActors`. `observation_of` gives a lane's observation in the user's own form."""

    def __init__(
        self, new_episode: Callable[[], ControllerEpisode], observation_of: Callable[[int], Any]
    ) -> None:
        self._new_episode, self._observation_of = new_episode, observation_of
        self._playing: dict[int, ControllerEpisode] = {}

    def can_begin_later(self, job: Job) -> bool:
        return True

    def begin(self, lanes: list[int], jobs: list[Job]) -> None:
        self._playing |= {lane: self._new_episode() for lane in lanes}

    def end(self, lane: int) -> None:
        del self._playing[lane]

    def act(self, observations: np.ndarray, actions: np.ndarray) -> list[int]:
        for lane, controller in self._playing.items():
            # The simulator may write the next step into the same arrays.
            actions[lane] = controller.act(copy.deepcopy(self._observation_of(lane)), observations[lane])[0]
        return []

"""The clock of a training run, and the goals that end one."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.scoring import score

EPISODES = 10
# An arm asks its stopwatch after this many frames, which is one episode of Pendulum.
FRAMES_PER_LOOK = 200


@dataclass(frozen=True)
class Goal:
    """Train until the score reaches `score`, if there is one, or until the CPU `seconds` are over."""

    task: str
    seconds: float
    score: float | None = None


class Stopwatch:
    """Runs from when it is made, and stands still while a policy is scored."""

    def __init__(self, goal: Goal) -> None:
        self._goal, self._origin = goal, time.process_time()
        self.result: dict[str, Any] = {}

    def is_done(self, frames: int, updates: int, act: Callable[[np.ndarray], np.ndarray]) -> bool:
        goal, now = self._goal, time.process_time()
        seconds = now - self._origin
        is_late = seconds >= goal.seconds
        if is_late or (goal.score is not None and updates and self._may_reach(act)):
            value = score(goal.task, act, EPISODES)
            reached = goal.score is not None and value >= goal.score
            if is_late or reached:
                self.result = {"seconds": seconds, "frames": frames, "updates": updates, "score": value}
        self._origin += time.process_time() - now
        return bool(self.result)

    def _may_reach(self, act: Callable[[np.ndarray], np.ndarray]) -> bool:
        """Saves most of the scoring. It holds for tasks that, like Pendulum, never pay more than 0."""
        return 3 * score(self._goal.task, act, 3) >= EPISODES * self._goal.score

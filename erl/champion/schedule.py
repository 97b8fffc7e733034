"""When to evaluate, and for how long. Costs are estimated milliseconds, and never measured ones."""

import math
from typing import Any

# Training runs for this many times an evaluation's cost before the next one.
_TRAINING_PER_EVALUATION, _TRAINING_PER_BRIEF_EVALUATION = 7, 40
_BRIEF_TEST_STEPS, _FEWEST_TEST_EPISODES = 3000, 3
# A race may cost this share of the training since the last one. The last may cost a share of the whole run.
_RACE_SHARE, _BRIEF_RACE_SHARE, _LAST_RACE_SHARE = 0.03, 0.01, 0.04


class EvaluationSchedule:
    """`every` is a number of frames, "growing" or "auto". `share` limits evaluation steps per frame.

    With `brief`, all evaluations but the last take fewer episodes where episodes are long.
    """

    def __init__(self, every: int | str, frame_cost: float, share: float = 0.0, brief: bool = False) -> None:
        self._every, self._frame_cost, self._share, self._brief = every, frame_cost, share, brief
        self._frames, self._cost, self._evaluation_cost = 0, 0.0, 0.0

    def due(self, frames: int, cost: float) -> bool:
        if isinstance(self._every, int):
            return frames // self._every > self._frames // self._every
        if self._every == "growing":  # the fourth power doubles four times while the frames do once
            return (frames**4).bit_length() > (self._frames**4).bit_length()
        ratio = _TRAINING_PER_BRIEF_EVALUATION if self._brief else _TRAINING_PER_EVALUATION
        affordable = cost - self._cost >= ratio * self._evaluation_cost
        return affordable and frames - self._frames >= min(0.1 * frames, 100_000)

    def allowance(self, cost: float, last: bool) -> float:
        """A soft limit on the race's frames. The last race decides what the user keeps, so it gets more."""
        share = _BRIEF_RACE_SHARE if self._brief else _RACE_SHARE
        return (_LAST_RACE_SHARE * cost if last else share * (cost - self._cost)) / self._frame_cost

    def most_test_episodes(self, length: int, last: bool) -> int | None:
        """The limit for episodes of that length, or None if there is no limit."""
        if last or not self._brief:
            return None
        return max(_FEWEST_TEST_EPISODES, _BRIEF_TEST_STEPS // max(length, 1))

    def budget(self, frames: int, spent: int, test_frames: int, length: int, last: bool) -> float | None:
        """A hard limit on the race's frames, or None if the evaluation must wait.

        The frames for the run's last test are always held in reserve.
        """
        if not self._share:
            return math.inf
        left = self._share * frames - spent - test_frames
        if last:
            return max(0.0, left)
        half = (left - test_frames) / 2
        return max(0.0, half) if half >= 2 * length or self._every != "auto" else None

    def note(self, frames: int, cost: float, evaluation_frames: int) -> None:
        self._frames, self._cost, self._evaluation_cost = frames, cost, evaluation_frames * self._frame_cost

    def state(self) -> dict[str, Any]:
        return {"frames": self._frames, "cost": self._cost, "evaluation_cost": self._evaluation_cost}

    def restore(self, state: dict[str, Any]) -> None:
        self._frames, self._cost = state["frames"], state["cost"]
        self._evaluation_cost = state["evaluation_cost"]

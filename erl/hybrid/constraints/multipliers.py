"""Setting a learner's Lagrange multipliers from how its greedy policy keeps the constraints.

The controller is proportional and integral (Stooke et al. 2020). It works on the logarithms of weights that
have no unit, and on errors that have none either, so nothing has to be tuned to a task.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# Of the logarithm. A low start lets the learner find the reward before it learns that doing nothing is safe.
_START, _LOWEST, _HIGHEST = -2.0, -7.0, 5.0
# The penalty for a least length is a bonus for each step. Once that exceeds the rewards' size, lasting pays.
# A larger one cannot teach a learner how to last, and only drowns the reward.
_HIGHEST_FOR_LASTING = 0.25
_PROPORTIONAL_GAIN, _LARGEST_STEP = 0.5, 0.4
# A lasting error of 1 adds 1 to the logarithm in this share of the learner's frames, or in so many frames.
_SHARE_OF_FRAMES, _FEWEST_FRAMES = 0.2, 500
_RECENCY, _NOISE_SAMPLES = 0.2, 20
# It aims this many standard deviations of an episode inside the bound, as the champion has to be.
_MARGIN = 0.2
# A limit such as cost<=0 is never kept with room to spare. So each episode in a row that keeps it adds this
# much to a negative error, or the weight could never recover from an overshoot.
_EASING, _MOST_EASING = 0.005, 0.5


@dataclass
class Controller:
    """Each array has an entry for each constraint."""

    integral: np.ndarray
    error: np.ndarray
    excess: np.ndarray
    """This and `error` are running means."""
    streak: np.ndarray
    """How many episodes in a row have kept the limit."""
    noise: np.ndarray
    """The mean square of the excess, in `noise_samples` episodes that followed one which kept the limit.

    That has the rare large costs, and not the long stretches in which an untrained policy was far outside.
    """
    noise_samples: np.ndarray
    rollouts: int = 0
    measurements: int = 0
    frames: int = 0
    measured_at: int = 0

    @classmethod
    def new(cls, constraints: int) -> "Controller":
        return cls(np.full(constraints, _START), *np.zeros((5, constraints)))

    @property
    def weights(self) -> np.ndarray:
        return np.asarray(np.exp(self.integral + _PROPORTIONAL_GAIN * self.error))

    def measure(
        self, excess: np.ndarray, room: np.ndarray, is_learning: bool, is_least_length: ArrayLike = False
    ) -> None:
        """Take a greedy episode's excess. `room` is the farthest that any has been inside each bound."""
        self.measurements += 1
        recency, follows_kept = max(_RECENCY, 1 / self.measurements), self.streak > 0
        frames, self.measured_at = self.frames - self.measured_at, self.frames
        self.excess = self.excess + recency * (excess - self.excess)
        self.streak = (self.streak + 1) * (excess <= 0)
        self.noise_samples = self.noise_samples + follows_kept
        samples = np.clip(self.noise_samples, 1, _NOISE_SAMPLES)
        self.noise = self.noise + follows_kept * (excess**2 - self.noise) / samples
        if is_learning:
            error = self._error(excess, room, follows_kept)
            gain = min(_LARGEST_STEP, frames / max(_FEWEST_FRAMES, _SHARE_OF_FRAMES * self.frames))
            highest = np.where(is_least_length, _HIGHEST_FOR_LASTING, _HIGHEST)
            self.integral = np.clip(self.integral + gain * error, _LOWEST, highest)
            self.error = self.error + recency * (error - self.error)

    def _error(self, excess: np.ndarray, room: np.ndarray, follows_kept: np.ndarray) -> np.ndarray:
        std = np.sqrt(self.noise)
        error = (excess + np.minimum(_MARGIN * std, room / 2)) / np.where(room > 0, np.maximum(room, std), 1)
        error = np.where(follows_kept, error, np.minimum(error, 1))
        without_room = np.where(excess > 0, 1, -np.minimum(_EASING * self.streak, _MOST_EASING))
        return np.where(room > 0, error, without_room)

"""The bit-flipping task of Andrychowicz et al. (2017), where chance almost never meets the goal."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class BitFlipEnv(gymnasium.Env[dict[str, np.ndarray], int]):
    """Flip one bit per step until the bits equal the goal, within `bits` steps.

    A step earns -1, or 0 if it reaches the goal; `info["is_success"]` says whether it did.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": [], "reusable": True, "track_info": ["is_success"]}  # type: ignore[misc]

    def __init__(self, bits: int = 15) -> None:
        if not isinstance(bits, int) or bits < 1:
            raise ValueError(f"bits must be a whole number of 1 or more, not {bits!r}")
        self._count = bits
        self.action_space = spaces.Discrete(bits)  # type: ignore[assignment]
        self.observation_space = spaces.Dict(  # type: ignore[assignment]
            achieved_goal=spaces.MultiBinary(bits), desired_goal=spaces.MultiBinary(bits)
        )

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        self._bits = self._goal = self.np_random.integers(2, size=self._count, dtype=np.int8)
        while np.array_equal(self._bits, self._goal):
            self._bits = self.np_random.integers(2, size=self._count, dtype=np.int8)
        self._steps = 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        self._bits[action] ^= 1
        self._steps += 1
        success = bool(self.compute_terminated(self._bits, self._goal, {}))
        truncated = self._steps >= self._count
        return self._observation(), success - 1.0, success, truncated, {"is_success": success}

    def compute_terminated(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any
    ) -> np.ndarray:
        return (achieved_goal == desired_goal).all(axis=-1)

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def _observation(self) -> dict[str, np.ndarray]:
        return {"achieved_goal": self._bits.copy(), "desired_goal": self._goal.copy()}

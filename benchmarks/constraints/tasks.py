"""Tasks with a limit. Each has two state variables, so that dynamic programming can find its best return."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Plant(gymnasium.Env):
    """`move` and `observe` take one state or many. `move` gives x, y, the reward and the cost."""

    key: ClassVar[str]
    bound: ClassVar[float]
    bounds_each_step: ClassVar[bool] = False
    steps: ClassVar[int]
    # The lowest and the highest (x, y): of a start, and of any state.
    starts: ClassVar[tuple[tuple[float, float], tuple[float, float]]]
    states: ClassVar[tuple[tuple[float, float], tuple[float, float]]]
    action_space: Any = Box(-1, 1, (1,))
    observation_space = Box(-np.inf, np.inf, (3,))

    @classmethod
    def constraint(cls) -> str:
        return f"{cls.key}{':max' * cls.bounds_each_step}<={cls.bound}"

    @staticmethod
    def move(x: Any, y: Any, action: Any) -> tuple[Any, Any, Any, Any]:
        raise NotImplementedError

    @staticmethod
    def observe(x: Any, y: Any) -> np.ndarray:
        return np.array([np.cos(x), np.sin(x), y], np.float32).T

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.x, self.y = self.np_random.uniform(*self.starts)
        return self.observe(self.x, self.y), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.x, self.y, reward, cost = self.move(self.x, self.y, np.asarray(action).item())
        return self.observe(self.x, self.y), float(reward), False, False, {self.key: float(cost)}


class Pendulum(Plant):
    """Gymnasium's swing-up, with a budget for the sum of the squared torques."""

    key, bound, steps = "effort", 45, 200
    starts, states = ((-np.pi, -1), (np.pi, 1)), ((-np.pi, -8), (np.pi, 8))

    @staticmethod
    def move(x: Any, y: Any, action: Any) -> tuple[Any, Any, Any, Any]:
        torque, angle = 2 * action, (x + np.pi) % (2 * np.pi) - np.pi
        speed = np.minimum(np.maximum(y + 0.05 * (15 * np.sin(x) + 3 * torque), -8), 8)
        return x + 0.05 * speed, speed, -(angle**2 + 0.1 * y**2 + 0.001 * torque**2), torque**2


class Motor(Plant):
    """A DC motor is paid its speed x. The action is its voltage, and its current y has a hard limit."""

    key, bound, bounds_each_step, steps = "current", 1, True, 100
    starts, states = ((0, 0), (0.5, 0.5)), ((-1, -2), (4, 2))
    observation_space = Box(-np.inf, np.inf, (2,))

    @staticmethod
    def move(x: Any, y: Any, action: Any) -> tuple[Any, Any, Any, Any]:
        current = y + 0.2 * (4 * action - y - x)
        speed = x + 0.05 * (current - 0.4 * x)
        return speed, current, speed, abs(current)

    @staticmethod
    def observe(x: Any, y: Any) -> np.ndarray:
        return np.array([x, y], np.float32).T


class Hills(Plant):
    """A car on rolling hills is paid the distance. It has three throttle settings, and a budget of fuel."""

    key, bound, steps = "fuel", 40, 200
    starts, states = ((-np.pi, 1), (np.pi, 2)), ((-np.pi, -3), (np.pi, 5))
    action_space = Discrete(3)

    @staticmethod
    def move(x: Any, y: Any, action: Any) -> tuple[Any, Any, Any, Any]:
        throttle = action / 2
        speed = y + 0.1 * (1.5 * throttle - 0.6 * np.sin(x) - 0.1 * y * abs(y))
        return x + 0.1 * speed, speed, 0.1 * speed, throttle * (0.5 + 0.5 * throttle)


TASKS = {each.__name__: each for each in (Pendulum, Motor, Hills)}

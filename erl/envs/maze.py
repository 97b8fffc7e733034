"""A deceptive maze, in the manner of Lehman and Stanley (2011): the way to the goal first leads away."""

import math
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

GOAL, GOAL_RADIUS, SPEED = (0.95, 0.95), 0.07, 0.04
# (x, lowest y, highest y), and (y, lowest x, highest x).
VERTICAL_WALLS = ((0.65, 0.0, 0.65), (0.2, 0.3, 0.65), (0.5, 0.8, 1.0))
HORIZONTAL_WALLS = ((0.65, 0.2, 0.65),)
_GAP, _PIXELS = 0.005, 200


class MazeEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """A point in the unit square sees its position and sets its velocity. It slides along walls.

    A step earns the distance that it gains on the goal, in a straight line. Reaching the goal earns 1 more
    and ends the episode. The dead end on the straight line is worth about 0.9, and the goal about 2.2.
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": 20,
        "reusable": True,
        "track_info": ["is_success"],
        "info_ranges": {"position": ([0, 0], [1, 1])},
    }

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = spaces.Box(0, 1, (2,))
        self.action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        x, y = self.np_random.uniform(0.02, 0.04, 2).tolist()
        self._position = (x, y)
        return np.array(self._position, np.float32), {"position": self._position}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        (x, y), (right, up) = self._position, np.asarray(action).tolist()
        before = math.dist(self._position, GOAL)
        x = _moved(x, right, y, VERTICAL_WALLS)
        self._position = position = (x, _moved(y, up, x, HORIZONTAL_WALLS))
        distance = math.dist(position, GOAL)
        success = distance < GOAL_RADIUS
        info = {"position": position, "is_success": success}
        return np.array(position, np.float32), before - distance + success, success, False, info

    def render(self) -> Any:
        y, x = np.mgrid[1 : 0 : _PIXELS * 1j, 0 : 1 : _PIXELS * 1j]
        picture = np.full((_PIXELS, _PIXELS, 3), 255, np.uint8)
        picture[np.hypot(x - GOAL[0], y - GOAL[1]) < GOAL_RADIUS] = (60, 170, 90)
        for across, along, walls in ((x, y, VERTICAL_WALLS), (y, x, HORIZONTAL_WALLS)):
            for place, low, high in walls:
                picture[(np.abs(across - place) < _GAP) & (low <= along) & (along <= high)] = 0
        picture[np.hypot(x - self._position[0], y - self._position[1]) < 0.02] = (210, 60, 50)
        return picture


def _moved(start: float, push: float, along: float, walls: tuple[tuple[float, float, float], ...]) -> float:
    """One coordinate after a step, given the other and the walls that lie across its way."""
    end = start + SPEED * (1.0 if push > 1 else -1.0 if push < -1 else push)
    for place, low, high in walls:
        if low <= along <= high:
            if start < place:
                if end > place - _GAP:
                    end = place - _GAP
            elif end < place + _GAP:
                end = place + _GAP
    return 1.0 if end > 1 else 0.0 if end < 0 else end

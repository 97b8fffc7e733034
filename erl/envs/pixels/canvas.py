"""What the per-pixel tasks share: their spaces, their drawing, and patches of the user's pictures."""

from abc import abstractmethod
from functools import lru_cache
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, MultiDiscrete

from erl.envs.maps import REWARD_MAP
from erl.envs.pixels.picture_files import read_pictures
from erl.errors import InputError
from erl.plugins.user_code import located

_LARGEST_SIZE, _MOST_STEPS, _DRAWN_SIDE = 256, 16, 160


class Canvas(gymnasium.Env[np.ndarray, np.ndarray]):
    """An episode has `steps` steps. The reward is the mean of the map in info["reward_map"]."""

    def __init__(self, size: int, steps: int, channels: int, choices: int, render_mode: str | None) -> None:
        if type(size) is not int or not 8 <= size <= _LARGEST_SIZE:
            raise InputError(f"size must be a whole number from 8 to {_LARGEST_SIZE}, not {size!r}.")
        self.observation_space = Box(0, 1, (channels, size, size), np.float32)
        self.action_space = MultiDiscrete(np.full((size, size), choices))
        self.size, self.steps, self.render_mode, self.taken = size, steps, render_mode, 0

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def apply(self, action: np.ndarray) -> np.ndarray:
        """Returns the map of rewards."""

    @abstractmethod
    def observation(self) -> np.ndarray: ...

    @abstractmethod
    def scores(self) -> dict[str, float]: ...

    @abstractmethod
    def panels(self) -> dict[str, np.ndarray]:
        """Input, result and truth, as RGB from 0 to 1."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.taken = 0
        self.begin()
        return self.observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        rewards = self.apply(np.asarray(action))
        self.taken += 1
        info = {REWARD_MAP: rewards} | (self.scores() if (is_over := self.taken == self.steps) else {})
        return self.observation(), float(rewards.mean()), is_over, False, info

    def render(self) -> Any:
        zoom = max(1, _DRAWN_SIDE // self.size)
        return np.uint8(np.hstack([*self.panels().values()]) * 255).repeat(zoom, 0).repeat(zoom, 1)


def checked_steps(steps: Any, least: int) -> int:
    if type(steps) is not int or not least <= steps <= _MOST_STEPS:
        raise InputError(f"steps must be a whole number from {least} to {_MOST_STEPS}, not {steps!r}.")
    return steps


def as_rgb(shades: np.ndarray) -> np.ndarray:
    return shades[..., None].repeat(3, axis=2)


def _path_and_versions(path: str) -> tuple[Path, tuple[Any, ...]]:
    """Instances share what they have read, until a file changes."""
    place = located(Path(path).expanduser())
    files = sorted(place.iterdir()) if place.is_dir() else [place] * place.exists()
    return place.absolute(), tuple(
        (each.name, each.stat().st_mtime_ns, each.stat().st_size) for each in files
    )


@lru_cache(4)
def _read(place: Path, versions: tuple[Any, ...], as_labels: bool) -> dict[str, np.ndarray]:
    pictures = read_pictures(place, as_labels)
    if as_labels:
        return {name: _numbered(each, place) for name, each in pictures.items()}
    colours = {
        name: each[..., :3] if each.shape[2] > 2 else as_rgb(each[..., 0]) for name, each in pictures.items()
    }
    depths = {each.dtype for each in colours.values()}
    ranges = {
        depth: _range_of([each for each in colours.values() if each.dtype == depth]) for depth in depths
    }
    return {
        name: ((each.astype(np.float64) - ranges[each.dtype][0]) / ranges[each.dtype][1]).astype(np.float32)
        for name, each in colours.items()
    }


def _range_of(pictures: list[np.ndarray]) -> tuple[float, float]:
    """Black, and the distance to white, for pictures of one depth. Few cameras fill more than 8 bits."""
    if pictures[0].dtype == np.uint8:
        return 0, 255
    low = min(0, *(float(each.min()) for each in pictures))
    return low, max(low or 1, *(float(each.max()) for each in pictures)) - low or 1


def _numbered(labels: np.ndarray, place: Path) -> np.ndarray:
    """Each value or colour is an object, and 0 or black is the background."""
    if (labels % 1).any() or labels.min() < 0:
        raise InputError(
            f"{place} has fractions or negatives. Number the objects from 1, on a background of 0."
        )
    values = labels.astype(np.int64) @ max(256, int(labels.max()) + 1) ** np.arange(labels.shape[2])
    return np.unique(np.append(values, 0), return_inverse=True)[1][:-1].reshape(values.shape)


def user_pictures(path: str, size: int, as_labels: bool = False) -> dict[str, np.ndarray]:
    """RGB from 0 to 1, or objects' numbers."""
    pictures = _read(*_path_and_versions(str(path)), as_labels)
    for name, each in pictures.items():
        if (side := min(each.shape[:2])) < size:
            raise InputError(f"In {path}, picture {name} has a side of {side}. Set size to that, or less.")
    return pictures


def patch(layers: list[np.ndarray], size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The same random square of each."""
    top, left = rng.integers(np.array(layers[0].shape[:2]) - size + 1)
    return [each[top : top + size, left : left + size] for each in layers]

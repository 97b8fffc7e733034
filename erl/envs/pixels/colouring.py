"""Instance segmentation by recurrent colouring (Tuan et al. 2021)."""

import math

import numpy as np
from scipy import ndimage

from erl.envs.pixels.canvas import Canvas, checked_steps, patch, user_pictures
from erl.errors import InputError

_OBJECTS, _PATCH_TRIES, _SMALLEST_OBJECT = 6, 20, 12
# At an equal weight, learners soon give every pixel one bit, which never harms merging.
_SPLITTING = 4


def cells(size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A noisy picture of ellipses, each of which touches an earlier one, and their numbers."""
    places = np.moveaxis(np.indices((size, size)), 0, 2)
    count = math.ceil(_OBJECTS * (size / 32) ** 2)
    centres, radii, depths = [rng.uniform(0.35, 0.65, 2) * size], rng.uniform(4, 6.5, count), []
    for radius in radii[1:]:
        others, angles = rng.integers(len(centres), size=30), rng.uniform(0, 2 * np.pi, 30)
        tries = (
            np.array(centres)[others]
            + 0.8 * (radius + radii[others, None]) * np.c_[np.cos(angles), np.sin(angles)]
        )
        room = (np.linalg.norm(tries[:, None] - centres, axis=2) / (radius + radii[: len(centres)])).min(
            axis=1
        )
        centres.append(
            tries[(np.minimum(room, 0.7) - (abs(tries - size / 2) > size / 2 - 2).any(axis=1)).argmax()]
        )
    for centre, radius, angle, stretch in zip(
        centres, radii, rng.uniform(0, np.pi, count), rng.uniform(1, 1.2, count), strict=True
    ):
        axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [
            1 / stretch,
            stretch,
        ]
        depths.append(1 - (((places - centre) @ axes / radius) ** 2).sum(axis=2))
    labels = np.argmax([np.zeros((size, size)), *depths], axis=0)
    shades = np.vstack([np.full(3, 0.05), rng.uniform(0.2, 0.95, (count, 3))])[labels]
    return rng.normal(shades, 0.03).clip(0, 1).astype(np.float32), labels


def regions(colours: np.ndarray) -> np.ndarray:
    """Numbers for the connected parts of each colour but 0."""
    numbers = np.zeros(colours.shape, np.int64)
    for colour in np.unique(colours[colours > 0]):
        parts = ndimage.label(colours == colour)[0]
        numbers += (parts + numbers.max()) * (parts > 0)
    return numbers


def objects(colours: np.ndarray) -> np.ndarray:
    """The regions, of which each speck joins the nearest large one."""
    numbers = regions(colours)
    is_large = (np.bincount(numbers.ravel()) >= _SMALLEST_OBJECT)[numbers] & (numbers > 0)
    if not is_large.any():
        return numbers
    nearest = ndimage.distance_transform_edt(~is_large, return_distances=False, return_indices=True)
    return np.asarray(numbers[tuple(nearest)] * (numbers > 0))


def _counts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How often each pair of numbers occurs."""
    width = second.max() + 1
    return np.bincount((first * width + second).ravel(), minlength=(first.max() + 1) * width).reshape(
        -1, width
    )


def adjusted_rand(truth: np.ndarray, found: np.ndarray) -> float:
    """Over the pixels of true objects, since the background would flatter any result."""
    counts = _counts(truth, found)[1:]
    both, true, claimed, every = (
        float((each * (each - 1.0)).sum()) for each in (counts, counts.sum(1), counts.sum(0), counts.sum())
    )
    chance = true * claimed / (every or 1)
    return (both - chance) / most if (most := (true + claimed) / 2 - chance) else 1.0


class Colouring(Canvas):
    """Each step adds a bit to each pixel's colour. The first tells objects from the background.

    Then an object's pixel is paid for *merging*, the share of its object that has its colour, and for
    *splitting*, the share of each touching object that has another. It sees the picture, its bits so far, and
    which bit is next. An object is a connected part of one colour, so objects apart may share one.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2, "reusable": True, "track_info": ["ari:last"]}  # noqa: RUF012

    def __init__(
        self,
        pictures: str = "",
        labels: str = "",
        size: int = 32,
        steps: int = 5,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(size, steps, 3 + 2 * checked_steps(steps, 2), 2, render_mode)
        if bool(pictures) != bool(labels):
            raise InputError("Give both pictures and labels, which number each picture's objects from 1.")
        self._pairs = _paired(pictures, labels, size) if pictures else []

    def begin(self) -> None:
        rng = self.np_random
        if not self._pairs:
            self.picture, self.truth = cells(self.size, rng)
        for _ in range(_PATCH_TRIES * bool(self._pairs)):
            self.picture, numbers = patch(self._pairs[rng.integers(len(self._pairs))], self.size, rng)
            self.truth = regions(numbers)  # the patch may have cut an object in two
            if self.truth.any():
                break
        count = self.truth.max() + 1
        touches = np.zeros((count, count))
        touches[self.truth[1:], self.truth[:-1]] = touches[self.truth[:, 1:], self.truth[:, :-1]] = 1
        touches = np.maximum(touches, touches.T) * (1 - np.eye(count)) * (np.arange(count) > 0)
        self._neighbours = touches / np.maximum(touches.sum(axis=1, keepdims=True), 1)
        self._colours = np.zeros_like(self.truth)

    def _pixel_scores(self) -> np.ndarray:
        codes = np.unique(self._colours >> 1, return_inverse=True)[1].reshape(self.truth.shape)
        counts = _counts(self.truth, codes)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return np.asarray(
            (shares - _SPLITTING * self._neighbours @ shares)[self.truth, codes] * (self.truth > 0)
        )

    def apply(self, action: np.ndarray) -> np.ndarray:
        if not self.taken:
            self._colours = action.astype(np.int64)
            return -(self._colours != (self.truth > 0)).astype(float)
        before = self._pixel_scores()
        self._colours = self._colours | action.astype(np.int64) << self.taken
        return self._pixel_scores() - before

    def observation(self) -> np.ndarray:
        places = np.arange(self.steps)[:, None, None]
        is_next = np.broadcast_to(places == self.taken, (self.steps, self.size, self.size))
        return np.concatenate(
            [self.picture.transpose(2, 0, 1), self._colours >> places & 1, is_next], dtype=np.float32
        )

    def result(self) -> np.ndarray:
        return objects(self._colours * (self._colours & 1))

    def scores(self) -> dict[str, float]:
        return {"ari": adjusted_rand(self.truth, self.result())}

    def panels(self) -> dict[str, np.ndarray]:
        from matplotlib import colormaps

        result, truth = (
            colormaps["tab20"](7 * each % 20)[..., :3] * (each > 0)[..., None]
            for each in (self.result(), self.truth)
        )
        return {"input": self.picture, "result": result, "truth": truth}


def _paired(pictures: str, labels: str, size: int) -> list[list[np.ndarray]]:
    shades, numbers = user_pictures(pictures, size), user_pictures(labels, size, as_labels=True)
    if lone := shades.keys() ^ numbers.keys():
        raise InputError(
            f"Only one of {pictures} and {labels} has a picture {min(lone)}. Name each pair alike."
        )
    for name, each in shades.items():
        if each.shape[:2] != numbers[name].shape:
            raise InputError(
                f"Picture {name} is {each.shape[:2]}, and its labels {numbers[name].shape}. Give one size."
            )
    return [[each, numbers[name]] for name, each in shades.items()]

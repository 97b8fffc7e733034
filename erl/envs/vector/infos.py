"""Reading the `info` of a vector environment, in which each key has an array and a mask of lanes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from erl.envs.tracking import NOT_A_NUMBER_REMEDY, NotTrackable, TrackedInfo
from erl.errors import InputError

# The values of all lanes, and which lanes have one.
Entry = tuple[np.ndarray, np.ndarray]


def lane_entry(info: Any, key: str, count: int) -> Entry | None:
    """A single value counts for every lane."""
    if not isinstance(info, Mapping) or info.get(key) is None:
        return None
    values = np.asarray(info[key])
    if not values.ndim:
        values = np.broadcast_to(values, count)
    if len(values) != count:
        raise InputError(f"info[{key!r}] must have a row for each of the {count} lanes, not {len(values)}.")
    is_present = np.asarray(info[f"_{key}"], bool) if f"_{key}" in info else np.ones(count, bool)
    if values.dtype == object:
        is_present = is_present & [value is not None for value in values]
    return values, is_present


def step_entries(info: Any, key: str, was_reset: np.ndarray | None, count: int) -> list[Entry]:
    """The key's values for the steps just taken. Lanes that were also reset have theirs in `final_info`."""
    entry = lane_entry(info, key, count)
    if was_reset is None or "final_info" not in info:
        return [entry] if entry else []
    parts = (entry, ~was_reset), (lane_entry(info["final_info"], key, count), was_reset)
    return [(each[0], each[1] & lanes) for each, lanes in parts if each]


class LaneTracker:
    """Like `InfoAccumulator`, for all lanes at once."""

    def __init__(self, tracked: Sequence[TrackedInfo], count: int) -> None:
        self._tracked, self._count = tracked, count
        self._steps = np.zeros((len(tracked), count), np.int64)
        # The sum, the last value or the maximum so far, `[lanes, entries]`, from the first step that has any.
        self._values: dict[int, np.ndarray] = {}

    def clear(self, lanes: np.ndarray | slice) -> None:
        self._steps[:, lanes] = 0

    def add(self, info: Any, was_reset: np.ndarray | None) -> dict[str, np.ndarray]:
        """Returns this step's notes, with a value for each lane."""
        notes = {
            each.note: np.full(self._count, np.nan, np.float32) for each in self._tracked if each.each_step
        }
        for index, tracked in enumerate(self._tracked):
            for values, is_present in step_entries(info, tracked.key, was_reset, self._count):
                if not len(lanes := np.flatnonzero(is_present)):
                    continue
                new = _numbers(tracked, values[lanes])
                if tracked.each_step:
                    notes[tracked.note][lanes] = new[:, 0]
                if index not in self._values:
                    self._values[index] = np.zeros((self._count, new.shape[1]))
                if tracked.how != "last":
                    so_far = self._values[index][lanes]
                    combined = np.maximum(so_far, new) if tracked.how == "max" else so_far + new
                    new = np.where(self._steps[index, lanes, None] > 0, combined, new)
                self._values[index][lanes] = new
                self._steps[index, lanes] += 1
        return notes

    def results(self, lane: int) -> dict[str, float]:
        results: dict[str, float] = {}
        for index, tracked in enumerate(self._tracked):
            if steps := self._steps[index, lane]:
                values = (self._values[index][lane] / (steps if tracked.how == "mean" else 1)).tolist()
                if tracked.has_entries:
                    results |= {f"{tracked.name}[{place}]": value for place, value in enumerate(values)}
                else:
                    results[tracked.name] = values[0]
        return results


def _numbers(tracked: TrackedInfo, values: np.ndarray) -> np.ndarray:
    try:
        numbers = np.array(values.tolist() if values.dtype == object else values, float)
        return numbers.reshape(len(values), -1 if tracked.has_entries else 1)
    except (TypeError, ValueError):
        raise NotTrackable(
            f"info[{tracked.key!r}] must be one number for each lane, not {values[0]!r:.60}. "
            + NOT_A_NUMBER_REMEDY
        ) from None

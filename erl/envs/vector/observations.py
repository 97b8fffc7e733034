"""Encoding the observations of all lanes, with their stacked frames and action masks."""

from typing import Any

import numpy as np

from erl.envs.spaces import MASK, OBSERVATION, ObservationCodec
from erl.errors import InputError

# An array `[lanes, ...]` for each leaf of the observation, without a separate mask.
Parts = list[np.ndarray]


class LaneObservations:
    def __init__(self, codec: ObservationCodec, count: int, frame_stack: int, dtype: Any) -> None:
        self._codec, self._count, self._frame_stack, self._dtype = codec, count, frame_stack, dtype
        self._stacks: Parts = []
        # A vector of numbers needs no encoding, so it bypasses the codec, for speed.
        is_plain = codec.is_vector and codec.offsets is None and frame_stack == 1
        self._plain_shape = (count, codec.size) if is_plain else None

    def parts(self, observations: Any) -> Parts:
        if self._is_plain(observations):
            return [observations]
        parts = self._leaves(observations)
        for part in parts:
            if part.shape[:1] != (self._count,):
                raise InputError(
                    f"An observation has the shape {part.shape}, and must have a row for each of the "
                    f"{self._count} lanes."
                )
        return parts

    def _is_plain(self, values: Any) -> bool:
        return type(values) is np.ndarray and values.shape == self._plain_shape and values.dtype.kind == "f"

    def _leaves(self, observations: Any) -> Parts:
        if self._codec.has_separate_mask:
            return self._codec.parts({OBSERVATION: observations, MASK: ()})[:-1]
        return self._codec.parts(observations)

    def with_last(self, parts: Parts, last: dict[int, Any]) -> tuple[Parts, list[int]]:
        """A copy with these lanes' last observations, and the lanes in which that is missing or malformed."""
        parts, missing = [np.array(part) for part in parts], []
        for lane, observation in last.items():
            try:
                for part, own in zip(parts, self._leaves(observation), strict=True):
                    part[lane] = own.reshape(part.shape[1:])
            except (InputError, ValueError):
                missing.append(lane)
        return parts, missing

    def first(self, parts: Parts, masks: np.ndarray | None, lanes: np.ndarray) -> np.ndarray:
        """The encoded rows of lanes in which an episode begins. Its stack repeats the first frame."""
        own = [part[lanes] for part in parts]
        if self._frame_stack > 1:
            own = [part[:, None].repeat(self._frame_stack, axis=1) for part in own]
            if len(lanes) == self._count:
                self._stacks = own
            for stack, part in zip(self._stacks, own, strict=True):
                stack[lanes] = part
        return self._encoded(own, None if masks is None else masks[lanes])

    def next(self, parts: Parts, masks: np.ndarray | None, ended: np.ndarray) -> np.ndarray:
        """The encoded rows of all lanes after a step. A last observation that cannot be encoded gives NaN."""
        if self._frame_stack > 1:
            parts = self._stacks = [
                np.concatenate([stack[:, 1:], part[:, None]], axis=1)
                for stack, part in zip(self._stacks, parts, strict=True)
            ]
        try:
            return self._encoded(parts, masks)
        except InputError:
            rows = np.full((self._count, self._codec.size), np.nan, self._dtype)
        for lane in range(self._count):
            row = slice(lane, lane + 1)
            try:
                rows[row] = self._encoded(
                    [part[row] for part in parts], None if masks is None else masks[row]
                )
            except InputError:
                if not ended[lane]:
                    raise
        return rows

    def _encoded(self, parts: Parts, masks: np.ndarray | None) -> np.ndarray:
        if self._is_plain(parts[0]):
            return parts[0].astype(self._dtype, order="C")
        if masks is not None and self._codec.has_separate_mask:
            parts = [*parts, masks]
        return self._codec.encode_parts(parts, batched=True, dtype=self._dtype)


def lane_of(observations: Any, lane: int) -> Any:
    """One lane's observation, from those of all lanes."""
    if isinstance(observations, dict):
        return {key: lane_of(part, lane) for key, part in observations.items()}
    if isinstance(observations, tuple):
        return tuple(lane_of(part, lane) for part in observations)
    return np.asarray(observations)[lane]

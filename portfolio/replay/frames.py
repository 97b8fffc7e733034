"""A replay buffer for pictures. It stores each frame once, and each part in its own dtype."""

from typing import Any, NamedTuple

import numpy as np

from portfolio.replay.store import Replay


class Column(NamedTuple):
    """The entries of an observation that hold the last `depth` frames of one of its parts, oldest first."""

    entries: slice
    depth: int
    dtype: type

    @property
    def width(self) -> int:
        return (self.entries.stop - self.entries.start) // self.depth


class FrameReplay(Replay):
    """Here `steps` holds only the actions.

    A step stores the newest frame of its observation. The older frames of a stack come from the earlier
    steps, and at an episode's start they repeat its first frame. An episode's final frame is stored
    separately.
    """

    def __init__(self, capacity: int, columns: list[Column], action_size: int) -> None:
        super().__init__(capacity, 0, action_size)
        self._columns, self._history = columns, max(each.depth for each in columns) - 1
        # There are more frames than steps, since the oldest steps need their earlier frames too.
        self._slots = capacity + self._history
        self._frames: list[np.ndarray] = [np.zeros((self._slots, each.width), each.dtype) for each in columns]
        self._earlier_steps = np.zeros(capacity, np.int16)
        self._final_frames: dict[int, list[np.ndarray]] = {}
        self.step_bytes = self.bytes_of(columns, action_size)

    @staticmethod
    def bytes_of(columns: list[Column], action_size: int) -> int:
        frame = sum(each.width * np.dtype(each.dtype).itemsize for each in columns)
        return frame + 2 + Replay.bytes_per_step(0, action_size)

    def add(
        self,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminated: bool,
        producer: int,
        costs: np.ndarray | None = None,
    ) -> None:
        newest = [observations[:, each.entries][:, -each.width :] for each in self._columns]
        pictures = {
            "frames": [each[:-1] for each in newest],
            "endings": [each[-1:] for each in newest],
            "earlier_steps": np.minimum(np.arange(len(rewards)), self._history),
        }
        self.extend(self._columns_of(actions, rewards, terminated, producer, costs) | pictures)

    def extend(self, columns: dict[str, Any]) -> None:
        """`frames` may begin with those of some earlier steps."""
        columns = dict(columns)
        frames, endings, earlier = (columns.pop(name) for name in ("frames", "endings", "earlier_steps"))
        last_steps = self.written + np.flatnonzero(columns["steps_left"] == 1)
        super().extend(columns)
        for ring, values in [*zip(self._frames, frames, strict=True), (self._earlier_steps, earlier)]:
            values = values[-len(ring) :]
            ring[np.arange(self.written - len(values), self.written) % len(ring)] = values
        for index, step in enumerate(last_steps.tolist()):
            pairs = zip(endings, self._columns, strict=True)
            self._final_frames[step] = [values[index].astype(column.dtype) for values, column in pairs]
        while self._final_frames and (oldest := next(iter(self._final_frames))) < self.written - len(self):
            del self._final_frames[oldest]

    def observations(self, rows: np.ndarray, after: bool = False) -> list[np.ndarray]:
        shape, rows = rows.shape, rows.ravel()
        steps = self.written - 1 - (self.written - 1 - rows) % self.capacity
        firsts = steps - self._earlier_steps[rows]
        ending = np.flatnonzero(self.steps_left[rows] == 1).tolist() if after else []
        parts = []
        for index, (column, ring) in enumerate(zip(self._columns, self._frames, strict=True)):
            wanted = np.maximum(steps[:, None] + after + np.arange(1 - column.depth, 1), firsts[:, None])
            frames = ring.take(wanted % self._slots, axis=0)
            for sample in ending:
                frames[sample, -1] = self._final_frames[steps[sample]][index]
            parts.append(frames.reshape(*shape, -1))
        return parts

    def read(self, start: int, stop: int) -> dict[str, Any]:
        columns, earlier = (
            super().read(start, stop),
            self._earlier_steps[np.arange(start, stop) % self.capacity],
        )
        slots = np.arange(start - int(earlier[0]), stop) % self._slots
        endings = [
            self._final_frames[step] for step in (start + np.flatnonzero(columns["steps_left"] == 1)).tolist()
        ]
        return columns | {
            "frames": [ring[slots] for ring in self._frames],
            "endings": [
                np.array([each[index] for each in endings], column.dtype).reshape(-1, column.width)
                for index, column in enumerate(self._columns)
            ],
            "earlier_steps": earlier,
        }

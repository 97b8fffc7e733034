"""A copy of a run's CSV logs that TensorBoard reads."""

import itertools
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from trackers.columns import Rows
from trackers.scalars import Row, scalars


class TensorBoardMirror:
    """The step is the frame count. It starts empty, so no stale point outlasts a resume."""

    def __init__(self, run: Path) -> None:
        folder = run / "tensorboard"
        folder.mkdir(exist_ok=True)
        for stale in folder.glob("events.out.tfevents.*.erl"):
            stale.unlink()
        # A TensorBoard that is watching only notices a file whose name sorts later.
        self._path = folder / f"events.out.tfevents.{time.time_ns()}.erl"
        self._write([Event(wall_time=time.time(), file_version="brain.Event:2")])

    def append(self, tables: Mapping[str, Iterable[Row]]) -> None:
        self._write(event for name, rows in tables.items() for event in _events(name, rows))

    def close(self, ending: str) -> None:
        """Every row is on the disk already."""

    def _write(self, events: Iterable[Event]) -> None:
        with open(self._path, "ab") as file:
            writer = RecordWriter(file)
            for event in events:
                writer.write(event.SerializeToString())


def _events(name: str, rows: Iterable[Row]) -> Iterable[Event]:
    for _, group in itertools.groupby(rows, lambda row: row["generation"]):
        generation = list(group)
        values = _fitness_histogram(generation) if name == "population" else _scalars(name, generation)
        yield Event(wall_time=time.time(), step=int(generation[0]["frames"]), summary=Summary(value=values))


def _scalars(name: str, rows: Rows) -> list[Summary.Value]:
    return [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars(name, rows)]


def _fitness_histogram(rows: Rows) -> list[Summary.Value]:
    fitness = np.array([float(row["fitness"]) for row in rows if row["fitness"] not in (None, "")])
    if not len(fitness):
        return []
    limits, counts = np.unique(fitness, return_counts=True)
    histogram = HistogramProto(
        min=fitness.min(),
        max=fitness.max(),
        num=len(fitness),
        sum=fitness.sum(),
        sum_squares=fitness @ fitness,
        bucket_limit=limits.tolist(),
        bucket=counts.tolist(),
    )
    return [Summary.Value(tag="population/fitness", histo=histogram)]

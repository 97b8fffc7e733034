"""A copy of a run's CSV logs that TensorBoard reads."""

import itertools
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from trackers.columns import Rows
from trackers.reading import TEXT_COLUMNS, read_rows


class TensorBoardMirror:
    """The step is the frame count. It first copies the logs afresh, so no stale point outlasts a resume."""

    def __init__(self, run: Path, names: Iterable[str]) -> None:
        folder = run / "tensorboard"
        folder.mkdir(exist_ok=True)
        for stale in folder.glob("events.out.tfevents.*.erl"):
            stale.unlink()
        # A TensorBoard that is watching only notices a file whose name sorts later.
        self._path = folder / f"events.out.tfevents.{time.time_ns()}.erl"
        self._write([Event(wall_time=time.time(), file_version="brain.Event:2")])
        for name in names:
            header, *rows = read_rows(run / f"{name}.csv")
            self._write(_events(name, (dict(zip(header, row, strict=True)) for row in rows)))

    def append(self, tables: Mapping[str, Rows]) -> None:
        self._write(event for name, rows in tables.items() for event in _events(name, rows))

    def _write(self, events: Iterable[Event]) -> None:
        with open(self._path, "ab") as file:
            writer = RecordWriter(file)
            for event in events:
                writer.write(event.SerializeToString())


def _events(name: str, rows: Iterable[Mapping[str, Any]]) -> Iterable[Event]:
    for _, group in itertools.groupby(rows, lambda row: row["generation"]):
        generation = list(group)
        values = _fitness_histogram(generation) if name == "population" else _scalars(name, generation)
        yield Event(wall_time=time.time(), step=int(generation[0]["frames"]), summary=Summary(value=values))


def _scalars(name: str, rows: Rows) -> list[Summary.Value]:
    return [
        Summary.Value(tag=_tag(name, column, row), simple_value=float(value))
        for row in rows
        for column, value in row.items()
        if column not in ("frames", *TEXT_COLUMNS) and value not in (None, "")
        if column != "generation" or name == "progress"
    ]


def _tag(name: str, column: str, row: Mapping[str, Any]) -> str:
    subject = row.get("learner") or row.get("env") or row.get("side")
    return f"{name}/{column}/{subject}" if subject else f"{name}/{column}"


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

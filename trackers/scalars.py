"""The numbers in a run's logs, under the names that TensorBoard, MLflow and Weights & Biases show."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from trackers.reading import TEXT_COLUMNS, read_rows

Row = Mapping[str, Any]


def logged_rows(run: Path, log: str) -> list[Row]:
    header, *rows = read_rows(run / f"{log}.csv")
    return [dict(zip(header, row, strict=True)) for row in rows]


def scalars(log: str, rows: Iterable[Row], clean: Callable[[str], str] = str) -> Iterator[tuple[str, float]]:
    """Each number with its name, such as progress/test_return or learners/value/sac-0.

    `clean` takes secrets out of the last part, which may be an environment with its keywords.
    """
    skipped = ("frames", *TEXT_COLUMNS, *(["generation"] if log != "progress" else []))
    for row in rows:
        subject = row.get("learner") or row.get("env") or row.get("side")
        for column, value in row.items():
            if column not in skipped and value not in (None, ""):
                yield (f"{log}/{column}/{clean(subject)}" if subject else f"{log}/{column}"), float(value)

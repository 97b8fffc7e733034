"""Counting the steps that examine an environment, which are neither frames nor evaluation steps."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar

_counts: ContextVar[Counter[str] | None] = ContextVar("steps of probes", default=None)


def count(probe: str, steps: int) -> None:
    """docs/reference/logs.md explains each name of a `probe`."""
    if steps and (counts := _counts.get()) is not None:
        counts[probe] += steps


@contextlib.contextmanager
def counting(counts: Counter[str]) -> Iterator[None]:
    token = _counts.set(counts)
    try:
        yield
    finally:
        _counts.reset(token)

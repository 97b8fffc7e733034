"""The engine, trained for a fixed CPU time."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import erl
from benchmarks.scoring import score
from erl.loops.hybrid import Engine

# The last round and the choice of the last champion have to fit in the time too.
_WIND_DOWN = 0.94


@contextmanager
def timed_run(
    task: str, settings: dict[str, Any], seed: int, seconds: float
) -> Iterator[tuple[erl.Run, list[tuple[float, int, erl.Policy]]]]:
    """The run, and the CPU seconds, frames and policy of each evaluation's champion.

    The clock covers all that `erl.train` does: its evaluations, logs and checkpoints too.
    """
    champions: list[tuple[float, int, erl.Policy]] = []
    play_round, is_over = Engine._round, False

    def timed_round(engine: Engine, *arguments: Any) -> None:
        nonlocal is_over
        play_round(engine, *arguments)
        if is_over := time.process_time() - start > _WIND_DOWN * seconds:
            engine.budget.limit = engine.budget.frames  # ends the generation as the frame limit would

    def note(row: dict[str, Any]) -> None:
        if row["test_return"] is not None:
            champions.append((time.process_time() - start, row["frames"], erl.load_policy(folder)))
        if is_over:
            raise erl.Stop

    with tempfile.TemporaryDirectory() as folder:
        config = erl.Config(env=task, frames=10**9, seed=seed, workers=0, threads=1, out=folder, **settings)
        with mock.patch.object(Engine, "_round", timed_round):
            start = time.process_time()
            run = erl.train(config, on_generation=note)
        yield run, champions


def engine_curve(
    task: str, settings: dict[str, Any], seed: int, seconds: float, episodes: int
) -> list[dict[str, float]]:
    """Champions' scores against the CPU time at which they were saved."""
    with timed_run(task, settings, seed, seconds) as (_, champions):
        # Scoring is slow, so it covers the last champion at each doubling of the time.
        due = [
            [each for each in champions if each[0] <= seconds / 2**power][-1:] for power in range(4, 0, -1)
        ]
    scored = {spent: (frames, policy) for group in [*due, champions[-1:]] for spent, frames, policy in group}
    return [
        {"seconds": spent, "frames": frames, "score": score(task, policy.act, episodes)}
        for spent, (frames, policy) in scored.items()
    ]

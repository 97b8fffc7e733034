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

# The last evaluation has to fit in the time too, and takes about this many times the longest before it.
_LAST_EVALUATION = 2.5


@contextmanager
def timed_run(
    task: str, settings: dict[str, Any], seed: int, seconds: float
) -> Iterator[tuple[erl.Run, float]]:
    """The run, and its CPU seconds. They cover all that `erl.train` does: evaluations, logs, checkpoints."""
    play_round, evaluate = Engine._round, Engine._evaluate
    is_over, reserve = False, 0.0

    def timed_round(engine: Engine, *arguments: Any) -> None:
        nonlocal is_over
        play_round(engine, *arguments)
        if is_over := time.process_time() - start > seconds - reserve:
            engine.budget.limit = engine.budget.frames  # ends the generation as the frame limit would

    def timed_evaluation(engine: Engine, *arguments: Any, **keywords: Any) -> None:
        nonlocal reserve
        before = time.process_time()
        evaluate(engine, *arguments, **keywords)
        reserve = max(reserve, _LAST_EVALUATION * (time.process_time() - before))

    def stop_in_time(_: dict[str, Any]) -> None:
        if is_over:
            raise erl.Stop

    with tempfile.TemporaryDirectory() as folder:
        config = erl.Config(env=task, frames=10**9, seed=seed, workers=0, threads=1, out=folder, **settings)
        with mock.patch.multiple(Engine, _round=timed_round, _evaluate=timed_evaluation):
            start = time.process_time()
            run = erl.train(config, on_generation=stop_in_time)
        yield run, time.process_time() - start


def engine_run(
    task: str, settings: dict[str, Any], seed: int, seconds: float, episodes: int
) -> dict[str, Any]:
    with timed_run(task, settings, seed, seconds) as (run, spent):
        policy = run.policy
    result = {"seconds": spent, "frames": run.frames, "origin": policy.info["origin"]}
    return result | {"score": score(task, policy.act, episodes)}

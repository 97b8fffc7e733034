"""The engine, trained for a fixed CPU time."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import erl
from erl.hybrid.champion import ChampionKeeper
from erl.hybrid.learners import Learners

# The last evaluation has to fit in the time too, and takes about this many times the longest before it.
_LAST_EVALUATION = 2.5


@contextmanager
def timed_run(
    task: str, settings: dict[str, Any], seed: int, seconds: float, watch: Callable[..., None] | None = None
) -> Iterator[tuple[erl.Run, float]]:
    """The run, and its CPU seconds. They cover all that `erl.train` does: evaluations, logs, checkpoints.

    `watch` gets each row of progress, and the run's folder.
    """
    evaluate, record, is_over, reserve = ChampionKeeper.evaluate, Learners.record, False, 0.0

    def timed_step(learners: Learners, *arguments: Any) -> None:
        nonlocal is_over
        record(learners, *arguments)
        if is_over := time.process_time() - start > seconds - reserve:
            budget = learners.sampler.budget
            budget.limit = budget.frames  # ends the generation as the frame limit would

    def timed_evaluation(keeper: ChampionKeeper, *arguments: Any, **keywords: Any) -> None:
        nonlocal reserve
        before = time.process_time()
        evaluate(keeper, *arguments, **keywords)
        reserve = max(reserve, _LAST_EVALUATION * (time.process_time() - before))

    def stop_in_time(row: dict[str, Any]) -> None:
        if watch:
            watch(row, folder)
        if is_over:
            raise erl.Stop

    with tempfile.TemporaryDirectory() as folder:
        config = erl.Config(
            env=task, seed=seed, workers=0, threads=1, out=folder, **{"frames": 10**9} | settings
        )
        with (
            mock.patch.object(Learners, "record", timed_step),
            mock.patch.object(ChampionKeeper, "evaluate", timed_evaluation),
        ):
            start = time.process_time()
            run = erl.train(config, on_generation=stop_in_time)
        yield run, time.process_time() - start

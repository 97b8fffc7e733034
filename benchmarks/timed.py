"""The engine, trained for a fixed CPU time."""

import tempfile
import time
from typing import Any

import erl
from benchmarks.scoring import score
from erl.loops.hybrid import Engine

# The last generation and the choice of the last champion have to fit in the time too.
_WIND_DOWN = 0.94


def engine_curve(
    task: str, settings: dict[str, Any], seed: int, seconds: float, episodes: int
) -> list[dict[str, float]]:
    """Each champion's score against the CPU time at which it was saved.

    The clock covers all that `erl.train` does: its evaluations, logs and checkpoints too.
    """
    champions: list[tuple[float, int, erl.Policy]] = []
    play_round = Engine._round

    def timed_round(engine: Engine, *arguments: Any) -> None:
        play_round(engine, *arguments)
        if time.process_time() - start > _WIND_DOWN * seconds:
            engine.budget.limit = engine.budget.frames  # ends the run as its frame limit would

    def note(row: dict[str, Any]) -> None:
        if row["test_return"] is not None:
            champions.append((time.process_time() - start, row["frames"], erl.load_policy(folder)))

    with tempfile.TemporaryDirectory() as folder:
        config = erl.Config(env=task, frames=10**9, seed=seed, workers=0, out=folder, **settings)
        Engine._round, start = timed_round, time.process_time()
        try:
            erl.train(config, on_generation=note)
        finally:
            Engine._round = play_round
    # Scoring is slow, so it covers the last champion at each doubling of the time.
    due = [[each for each in champions if each[0] <= seconds / 2**power][-1:] for power in range(4, 0, -1)]
    scored = {spent: (frames, policy) for group in [*due, champions[-1:]] for spent, frames, policy in group}
    return [
        {"seconds": spent, "frames": frames, "score": score(task, policy.act, episodes)}
        for spent, (frames, policy) in scored.items()
    ]

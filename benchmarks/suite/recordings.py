"""Each side of the scheduler alone, recorded once: its level after each turn, and that turn's cost."""

from typing import Any
from unittest import mock

import numpy as np
from erl.hybrid.island_scheduler import island_length, island_score

from benchmarks.suite.tasks import TASKS
from benchmarks.timed import timed_run
from erl.hybrid.engine import Engine

# Each side's settings, and its share of a task's seconds.
SIDES: dict[str, tuple[dict[str, Any], float]] = {
    "learners": ({"population": 0}, 0.6),
    "es": ({"learners": "none", "evolution": "es,linear=true"}, 0.3),
    "genetic": ({"learners": "none", "population": 16}, 0.3),
}
_FEWEST_SECONDS = 8


def record(task: str, side: str, seed: int) -> dict[str, Any]:
    (settings, share), generation = SIDES[side], Engine.generation
    costs, levels, lengths, founders = [], [], [], []

    def noted(engine: Engine, runner: Any) -> Any:
        played = generation(engine, runner)
        if not costs:
            founders.extend(float(f"{each:.4g}") for each in played.fitness)
        costs.append(round(engine.scheduler.cost()))
        level = (
            np.nanmax(engine.portfolio.allocator.values) if engine.portfolio else island_score(played.fitness)
        )
        levels.append(float(f"{level:.4g}"))
        each_length = np.array([each.length for each in played.episodes])
        lengths.append(1 if engine.portfolio else round(island_length(played.fitness, each_length)))
        return played

    with (
        mock.patch.object(Engine, "generation", noted),
        timed_run(
            task,
            settings | {"eval_every": 10**9, "test_episodes": 1, "validation_episodes": 1},
            seed,
            max(share * TASKS[task].seconds, _FEWEST_SECONDS),
        ),
    ):
        return {
            "task": task,
            "side": side,
            "seed": seed,
            "costs": costs,
            "levels": levels,
            "lengths": lengths,
            "founders": founders,
        }

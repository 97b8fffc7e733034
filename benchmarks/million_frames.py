"""The default's return after a million frames, the length that papers report.

`python -m benchmarks.million_frames TASK...` measures only those tasks.
"""

import math
from typing import Any

from benchmarks import by_case, parallel
from benchmarks.suite.contestants import SEEDS
from benchmarks.suite.engine_arm import engine_run

TASKS, EPISODES = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Swimmer-v5", "Ant-v5"), 20
_NAME = "million_frames"


def measure_task(task: str) -> dict[str, Any]:
    runs = [
        {"seed": seed} | engine_run(task, {"frames": "1M"}, seed, math.inf, EPISODES) for seed in SEEDS[:3]
    ]
    return by_case.store(_NAME, task, {"runs": {"default": runs}})


def measure() -> dict[str, Any]:
    parallel.each(measure_task, [(task,) for task in TASKS])
    return by_case.medians(_NAME)


if __name__ == "__main__":
    by_case.main(_NAME, TASKS, measure_task, lambda: by_case.medians(_NAME))

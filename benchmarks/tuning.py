"""Whether `erl tune`, with its built-in ranges and budget, beats the default on fresh seeds."""

import os
import tempfile
from typing import Any

from erl.studies import tune

# The price of a frame is fixed, so that the runs are the same on any machine.
TASKS: dict[str, dict[str, Any]] = {
    "Pendulum": {"env": "erl/Pendulum-v1", "frames": 10_000, "frame_cost": 0.001},
    # Here the search cannot win by spending more time.
    "Pendulum, with the default's updates": {
        "env": "erl/Pendulum-v1",
        "frames": 20_000,
        "frame_cost": 0.001,
        "updates_per_frame": 0.125,
        "batch_size": 128,
    },
    "Acrobot": {"env": "erl/Acrobot-v1", "frames": 10_000, "frame_cost": 0.001},
    "Rastrigin": {"objective": "rastrigin,genes=10", "frames": 5000},
}


def measure_task(settings: dict[str, Any]) -> dict[str, Any]:
    start = sum(os.times()[:4])
    with tempfile.TemporaryDirectory() as folder:
        tuning = tune(**settings, jobs=1, out=folder)
    assert tuning.comparison
    runs = tuning.comparison.runs
    trial, default = (list(each["test_return"]) for _, each in runs.groupby("variant", sort=False))
    return {
        "settings": settings,
        "verdict": tuning.verdict,
        "values": tuning.values,
        "fresh_seeds": {"tuned": trial, "default": default},
        "trials_by_last_stage": tuning.trials["stage"].value_counts().to_dict(),
        "cpu_seconds": round(sum(os.times()[:4]) - start),
    }


def measure() -> dict[str, Any]:
    return {name: measure_task(settings) for name, settings in TASKS.items()}

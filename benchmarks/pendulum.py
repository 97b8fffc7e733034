"""CPU seconds until one SAC scores -200 on Pendulum, beside the peers at equal settings."""

import statistics
from contextlib import closing
from typing import Any

from benchmarks.peers import machine
from benchmarks.peers.arms import Arms
from benchmarks.peers.stopwatch import Goal

GOAL = Goal("Pendulum-v1", seconds=20, score=-200)
SEEDS = range(101, 121)
# SBX compiles again for every seed, which takes far longer than its run.
SBX_SEEDS = SEEDS[:5]
# Each entrant's arm and options. RLtools has no normaliser of its own, so it runs with and without one.
ENTRANTS = {
    "engine": ("engine",),
    "rltools": ("rltools", True),
    "rltools, raw observations": ("rltools", False),
    "sbx": ("sbx",),
}


def measure() -> dict[str, Any]:
    runs: dict[str, list[dict[str, Any]]] = {}
    with closing(Arms()) as arms:
        for seed in SEEDS:
            for name, (arm, *options) in ENTRANTS.items():
                if arm == "sbx" and seed not in SBX_SEEDS:
                    continue
                arms.call(arm, "Training", GOAL.task, seed, *options)
                if run := arms.call(arm, "until", GOAL):
                    runs.setdefault(name, []).append({"seed": seed} | run[0])
    summary = {
        name: {key: statistics.median(run[key] for run in each) for key in ("seconds", "frames")}
        | {"reached": sum(run["score"] >= GOAL.score for run in each)}
        for name, each in runs.items()
    }
    return machine.describe() | {"missing": arms.missing, "medians": summary, "runs": runs}

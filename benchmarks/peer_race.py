"""Return after 30 CPU-seconds: the default against one SAC of each fast peer."""

import statistics
from contextlib import closing
from typing import Any

from benchmarks.peers import machine
from benchmarks.peers.arms import Arms
from benchmarks.peers.stopwatch import Goal
from benchmarks.scoring import REPORT_SEEDS

TASKS, SECONDS = ("HalfCheetah-v5", "Hopper-v5"), 30
# SBX gets what it can match of the default: environments in lock-step, and three-step targets.
PEER_OPTIONS = {"rltools": (), "sbx": (4, 3)}


def _race(arms: Arms, goal: Goal) -> dict[str, Any]:
    runs: dict[str, list[dict[str, Any]]] = {"engine": []}
    for seed in REPORT_SEEDS:
        runs["engine"].append({"seed": seed} | arms.call("engine", "default_run", goal, seed)[0])
        for arm, options in PEER_OPTIONS.items():
            arms.call(arm, "Training", goal.task, seed, *options)
            if run := arms.call(arm, "until", goal):
                runs.setdefault(arm, []).append({"seed": seed} | run[0])
    medians = {arm: statistics.median(run["score"] for run in each) for arm, each in runs.items()}
    return {"medians": medians, "runs": runs}


def measure() -> dict[str, Any]:
    with closing(Arms()) as arms:
        results = {task: _race(arms, Goal(task, SECONDS)) for task in TASKS}
    return machine.describe() | {"missing": arms.missing} | results

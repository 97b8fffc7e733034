"""A study of 4 operators, 30 seeds and a million frames: on Acrobot in C, against Gymnasium's Acrobot."""

import tempfile
from typing import Any

from benchmarks.function_study import timed_study

OPERATORS, SEEDS = ("tournament", "truncation", "rank", "softmax"), 30
SETTINGS = ("--frames", "1M", "--learners", "none", "--jobs", 1)


def _cpu_seconds(env: str, operators: tuple[str, ...], seeds: int) -> tuple[float, float]:
    """Those of the whole command, and those of its start, statistics and report."""
    with tempfile.TemporaryDirectory() as folder:
        words = ("--env", env, "--selection", *operators, "--seeds", seeds, *SETTINGS, "--out", folder)
        return timed_study(*words)["cpu_seconds"], timed_study(*words)["cpu_seconds"]


def measure() -> dict[str, Any]:
    """Gymnasium's side would take hours. Two of its runs are made, in full, and stand for all."""
    runs, timed = len(OPERATORS) * SEEDS, OPERATORS[:2]
    compiled, compiled_fixed = _cpu_seconds("erl/Acrobot-v1", OPERATORS, SEEDS)
    some, fixed = _cpu_seconds("Acrobot-v1", timed, 1)
    estimate = fixed + (some - fixed) * runs / len(timed)
    return {
        "runs": runs,
        "compiled": {"cpu_seconds": compiled, "of_which_start_and_report": compiled_fixed},
        "gymnasium": {"runs_timed": len(timed), "cpu_seconds": some, "estimate_for_all": round(estimate)},
        "share_of_gymnasium": round(compiled / estimate, 4),
    }

"""The default, with its learners, for the same CPU time on a task in C and on Gymnasium's."""

import statistics
from typing import Any

from benchmarks.peers import machine
from benchmarks.scoring import REPORT_SEEDS, score
from benchmarks.timed import timed_run

TASKS, SECONDS = ("Pendulum-v1", "Acrobot-v1"), (1, 3)


def _scores(env: str, task: str, seconds: float) -> dict[str, Any]:
    """Every policy is scored on Gymnasium's task, on the same episodes."""
    runs = []
    for seed in REPORT_SEEDS:
        with timed_run(env, {}, seed, seconds) as (run, spent):
            policy = run.policy
        runs.append({"seconds": spent, "frames": run.frames, "score": score(task, policy.act, 20)})
    return {"runs": runs} | {name: statistics.mean(run[name] for run in runs) for name in runs[0]}


def measure() -> dict[str, Any]:
    results = {}
    for task in TASKS:
        for env in (f"erl/{task}", task):
            with timed_run(env, {"frames": 100}, 0, 60):  # imports, builds and times a frame
                pass
            results[env] = {seconds: _scores(env, task, seconds) for seconds in SECONDS}
    return machine.describe() | {"by_seconds": results}

"""The default under --constraint, against the best return that keeps the limit.

The method was tuned on Pendulum and Motor with seeds below 10, and never on Hills.
"""

import statistics
import tempfile
from typing import Any

import erl
from benchmarks import parallel
from benchmarks.constraints.reference import best, play
from benchmarks.constraints.tasks import TASKS
from benchmarks.peers import machine

FRAMES, SEEDS = "100k", range(301, 306)
# Fixed, so that the results do not depend on how fast this machine is.
SETTINGS: dict[str, Any] = {"play": "together", "frame_cost": 0.016, "workers": 0, "threads": 1}


def one_run(name: str, seed: int, is_constrained: bool = True) -> dict[str, Any]:
    task = TASKS[name]
    own = {"env": task, "max_episode_steps": task.steps, "constraint": [task.constraint()] * is_constrained}
    with tempfile.TemporaryDirectory() as folder:
        policy = erl.train(erl.Config(**SETTINGS, **own, frames=FRAMES, seed=seed, out=folder)).policy
    score = play(task, lambda _, x, y: policy.predict(task.observe(x, y))[0].ravel())
    return {"task": name, "seed": seed, "is_constrained": is_constrained, **score}


def share(earned: float, most: float) -> float:
    """Where returns are negative, 90% means that the best loses nine tenths as much."""
    return earned / most if most > 0 else most / earned


def summary(name: str, runs: list[dict[str, Any]]) -> dict[str, Any]:
    task, own = TASKS[name], [run for run in runs if run["task"] == name and run["is_constrained"]]
    reference = best(task)
    shares = [share(run["return"], reference["return"]) for run in own]
    return {
        "constraint": task.constraint(),
        "best": reference,
        "kept": sum(run["cost"] <= task.bound for run in own),
        "median_share": statistics.median(shares),
        "least_share": min(shares),
    }


def measure() -> dict[str, Any]:
    cases = [(name, seed, True) for name in TASKS for seed in SEEDS]
    runs = parallel.each(one_run, cases + [(name, SEEDS[0], False) for name in TASKS])
    return machine.describe() | {"tasks": {name: summary(name, runs) for name in TASKS}, "runs": runs}

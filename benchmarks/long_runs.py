"""The default's return after ten CPU-minutes."""

from typing import Any

from benchmarks import parallel
from benchmarks.peers import machine
from benchmarks.suite.contestants import SEEDS
from benchmarks.timed import engine_run

TASKS, SECONDS, EPISODES = ("HalfCheetah-v5", "Walker2d-v5", "Ant-v5", "Humanoid-v5"), 600, 20


def one_run(task: str, seed: int) -> dict[str, Any]:
    return {"task": task, "seed": seed} | engine_run(task, {}, seed, SECONDS, EPISODES)


def measure() -> dict[str, Any]:
    cases = [(task, seed) for seed in SEEDS[:3] for task in TASKS]
    return machine.describe() | {"runs": parallel.each(one_run, cases)}

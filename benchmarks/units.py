"""The default on Pendulum with its rewards in other units, scored in the original one."""

import statistics
import tempfile
from typing import Any

import gymnasium

import erl
from benchmarks import parallel
from benchmarks.peers import machine
from benchmarks.scoring import score
from benchmarks.suite.contestants import SEEDS

TASK, FRAMES, EPISODES = "Pendulum-v1", "30k", 30
PAYS = {
    "unchanged": (1, 0),
    "times 1e-4": (1e-4, 0),
    "times 100": (100, 0),
    "times 1e4": (1e4, 0),
    "plus 100": (1, 100),
}


def paying(unit: float, bonus: float) -> gymnasium.Env:
    return gymnasium.wrappers.TransformReward(gymnasium.make(TASK), lambda reward: unit * reward + bonus)


def one_run(pay: str, seed: int) -> dict[str, Any]:
    env = {
        "env": "benchmarks.units:paying",
        "env_kwargs": dict(zip(("unit", "bonus"), PAYS[pay], strict=True)),
    }
    with tempfile.TemporaryDirectory() as folder:
        policy = erl.train(
            erl.Config(**env, frames=FRAMES, seed=seed, workers=0, threads=1, out=folder)
        ).policy
    return {"pay": pay, "seed": seed, "score": score(TASK, policy.act, EPISODES)}


def measure() -> dict[str, Any]:
    runs = parallel.each(one_run, [(pay, seed) for pay in PAYS for seed in SEEDS])
    medians = {pay: statistics.median(run["score"] for run in runs if run["pay"] == pay) for pay in PAYS}
    return machine.describe() | {"medians": medians, "runs": runs}

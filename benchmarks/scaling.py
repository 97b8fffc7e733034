"""Frames per second on 1 to 16 Ray slots, with a simulator that sleeps 5 ms a step.

Sleeping lets two cores stand for many. The cluster has two nodes, and is isolated as the tests' is.
"""

import itertools
import json
import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import erl
from benchmarks.peers.installs import ROOT, first_release
from erl.hybrid.build.engine import assemble
from erl.hybrid.engine import Engine
from erl.rollout.runners import open_runner
from tests.ray_cluster import IsolatedCluster, can_isolate, run_isolated

STEP_SECONDS = 0.005
GENERATIONS_BY_SLOTS = {16: 8, 8: 3, 4: 2, 2: 1, 1: 1}
UPDATE_RATES = (0, 1, 2, 4)
# No evaluation and no frame limit falls within the timed generations.
BASE = {"env": "benchmarks.scaling:Sleeper", "max_episode_steps": 100, "frames": "100M", "eval_every": "100M"}
WIDE = {
    "population": 12,
    "rollouts": 4,
    "split": "fixed",
    "learners": ["td3"],
    "updates_per_frame": 0.5,
    "hidden": (64, 64),
    "critic_hidden": (64, 64),
    "batch_size": 128,
    "warmup_frames": 1000,
}
# Engines with one seed would have the same weights, which a runner sends only once.
_SEEDS = itertools.count()
# The first release times its default with its own benchmark, on a cluster of its own.
_FIRST_RELEASE = """
import json, pathlib, sys
from benchmarks import scaling
scaling.GENERATIONS_BY_SLOTS, scaling.UPDATE_RATES = {16: 1, 1: 1}, ()
pathlib.Path(sys.argv[1]).write_text(json.dumps(scaling._measure_in_isolation()))
"""


class Sleeper(gymnasium.Env[Any, Any]):
    """Hopper's sizes, and next to no computation."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (11,))
    action_space = gymnasium.spaces.Box(-1, 1, (3,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.np_random.normal(size=11)
        return self._state, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        time.sleep(STEP_SECONDS)
        self._state[:3] += 0.1 * action
        return self._state, -float(self._state[:3] @ self._state[:3]), False, False, {}


def _warmed(runner: Any, **settings: Any) -> Engine:
    """After one generation, each later one has updates to take."""
    engine = assemble(erl.Config(**BASE | settings, seed=next(_SEEDS)))
    engine.generation(runner)
    return engine


def _timed(engine: Engine, runner: Any, generations: int) -> dict[str, float]:
    def counts() -> np.ndarray:
        assert engine.portfolio
        done = engine.budget.frames, engine.portfolio.updates.sum()
        return np.array([time.perf_counter(), *done, runner.bytes_sent, runner.bytes_received])

    before = counts()
    for _ in range(generations):
        engine.generation(runner)
    seconds, frames, updates, sent, received = counts() - before
    return {
        "generations": generations,
        "frames_per_second": round(frames / seconds, 1),
        "updates_per_second": round(updates / seconds, 1),
        "bytes_sent_per_generation": round(sent / generations),
        "bytes_received_per_generation": round(received / generations),
    }


def _measure_in_isolation() -> dict[str, Any]:
    import ray

    load, most = os.getloadavg()[0], max(GENERATIONS_BY_SLOTS)
    cluster = IsolatedCluster(head_cpus=most // 2)
    cluster.add_node(most // 2)
    tasks = assemble(erl.Config(**BASE)).tasks
    curve, rates = {}, {}
    for slots, generations in GENERATIONS_BY_SLOTS.items():
        config = erl.Config(**BASE, ray=cluster.address, workers=slots, ray_wait=600)
        with closing(open_runner(config, tasks)) as runner:
            while runner.ready_slots < slots:
                time.sleep(0.1)
            if slots == most:
                engine = _warmed(runner, **WIDE)
                for rate in UPDATE_RATES:
                    rates[str(rate)] = _timed(
                        _warmed(runner, **WIDE | {"updates_per_frame": rate}), runner, 2
                    )
                defaults = _timed(_warmed(runner, ray=cluster.address), runner, GENERATIONS_BY_SLOTS[most])
            curve[slots] = _timed(engine, runner, generations)
    one = curve[1]["frames_per_second"]
    return {
        "cores": len(os.sched_getaffinity(0)),
        "load_before": round(load, 1),
        "ray": ray.__version__,
        "speedup_of_16_slots": round(curve[most]["frames_per_second"] / one, 2),
        "slots": {
            str(slots): row | {"speedup": round(row["frames_per_second"] / one, 2)}
            for slots, row in sorted(curve.items())
        },
        "updates_per_frame_on_16_slots": rates,
        "default_settings_on_16_slots": defaults,
    }


def _isolated(*arguments: str, code: Path = ROOT) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scaling.json")
        result = run_isolated(*arguments, str(file), timeout=900, code=code)
        if result.returncode:
            raise RuntimeError(result.stdout)
        return dict(json.loads(file.read_text()))


def measure() -> dict[str, Any]:
    if not can_isolate():
        return {"skipped": "Ray only starts in Linux namespaces of its own, and none can be made here."}
    old = _isolated("-c", _FIRST_RELEASE, code=first_release("benchmarks"))["default_settings_on_16_slots"]
    return _isolated("-m", "benchmarks.scaling") | {"first_release_on_16_slots": old}


if __name__ == "__main__":
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(json.dumps(_measure_in_isolation()))
    else:
        print(json.dumps(measure(), indent=2))

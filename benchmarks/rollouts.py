"""How close rollouts come to a bare environment, and what a second core gives. Needs a quiet machine."""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import gymnasium
import numpy as np

import erl
from benchmarks.peers import machine
from benchmarks.scoring import REPORT_SEEDS


class _BareLoop:
    """Random actions, a stretch at a time, so that it meets the same machine as the run beside it."""

    def __init__(self, task: str) -> None:
        self._env, self._rng = gymnasium.make(task), np.random.default_rng(0)
        self._env.reset(seed=0)
        self.steps, self.seconds = 0, 0.0

    def go_on(self, steps: int = 2000) -> None:
        env = self._env
        actions = self._rng.uniform(-1, 1, (steps, *env.action_space.shape)).astype(np.float32)
        start = time.process_time()
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        self.steps, self.seconds = self.steps + steps, self.seconds + time.process_time() - start


def _bare_rate(_: int) -> float:
    loop = _BareLoop("Hopper-v5")
    loop.go_on(4000)
    return loop.steps / loop.seconds


def _train(cores: int, between: Callable[[], None] = lambda: None, **settings: Any) -> tuple[float, Any]:
    """Wall seconds of a whole run, workers' start included, and its last row of progress."""
    allowed, rows = os.sched_getaffinity(0), []
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            erl.train(
                erl.Config(out=folder, **settings), on_generation=lambda row: (rows.append(row), between())
            )
            return time.perf_counter() - start, rows[-1]
    finally:
        os.sched_setaffinity(0, allowed)


def stepping(frames: str) -> dict[str, Any]:
    """Evolution alone on HalfCheetah, as a share of the rate of a bare `env.step` loop."""
    every_step, training_only = [], []
    for seed in REPORT_SEEDS:
        bare, start = _BareLoop("HalfCheetah-v5"), time.process_time()
        row = _train(1, bare.go_on, env="HalfCheetah-v5", learners="none", frames=frames, seed=seed)[1]
        share = bare.seconds / bare.steps / (time.process_time() - start - bare.seconds)
        every_step.append((row["frames"] + row["evaluation_frames"]) * share)
        training_only.append(row["frames"] * share)
    return {"all_steps": every_step, "training_frames": training_only}


def speed_up(**settings: Any) -> dict[str, list[float]]:
    """Two cores against one, for each seed, beside what two bare loops gain just before and after."""
    gains, shares = [], []
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        _bare_gain(pool)  # starts both processes
        for seed in REPORT_SEEDS:
            bare, seconds = [_bare_gain(pool)], {}
            for cores in (1, 2)[:: 1 if seed % 2 else -1]:
                seconds[cores] = _train(cores, env="Hopper-v5", seed=seed, **settings)[0]
                bare.append(_bare_gain(pool))
            gains.append(seconds[1] / seconds[2])
            shares.append(gains[-1] / statistics.mean(bare))
    return {"gains": gains, "shares_of_bare_gain": shares}


def _bare_gain(pool: ProcessPoolExecutor) -> float:
    """What the machine itself gives: two bare loops side by side against one."""
    rates = [sum(pool.map(_bare_rate, range(loops))) for loops in (1, 2, 2, 1)]
    return (rates[1] + rates[2]) / (rates[0] + rates[3])


def measure() -> dict[str, Any]:
    _train(1, env="Hopper-v5", frames=2000)  # imports all that a run needs, and builds the kernel
    return machine.describe() | {
        "share_of_bare_rate": {frames: stepping(frames) for frames in ("150k", "400k")},
        "two_cores_evolution": speed_up(learners="none", frames="200k"),
        "two_cores_default": speed_up(frames="100k"),
    }

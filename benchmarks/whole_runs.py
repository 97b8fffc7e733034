"""Whole commands on one core: speed beside the first release, the kernel's start-up, and peak memory."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.peers import machine
from benchmarks.peers.commands import train
from benchmarks.peers.installs import ROOT, Unavailable, first_release
from benchmarks.peers.settings import ACTIONS, OBSERVATIONS, TASK
from benchmarks.scoring import REPORT_SEEDS
from portfolio.replay.store import Replay

_DQN = "dqn,double=true,dueling=true,learning_rate=0.002,tau=0.05,recent_share=0.5"
# The first release's default learners.
LEARNERS = {
    "HalfCheetah-v5": (
        "sac,gamma=0.99,n_step=3,learning_rate=0.002,tau=0.05,recent_share=0.5",
        "sac,gamma=0.995,n_step=6,recent_share=0.5",
        "td3,gamma=0.999,n_step=40,learning_rate=0.003,tau=0.05,noise=0.5,correlation=0.9,"
        "recent_share=0.5,recent_steps=10000,recent_own=true",
    ),
    "LunarLander-v3": (
        f"{_DQN},gamma=0.997,n_step=3",
        f"{_DQN},gamma=0.99,n_step=8,epsilon=0.2,correlation=0.9",
        "sac,gamma=0.99,n_step=3",
    ),
}
# With these, each learner takes as many updates on both sides.
EQUAL_WORK = ("--updates-per-frame", 2, "--split", "fixed", "--allocator", "uniform", "--workers", 0)
FRAMES, MEMORY_FRAMES, STARTS = 26_000, 100_000, 5
SHORT_RUN = ("--env", "Pendulum-v1", "--frames", 1200, "--population", 0, "--workers", 0)


def _speed(old: Path, task: str) -> dict[str, Any]:
    runs: dict[str, list[dict[str, Any]]] = {"engine": [], "first release": []}
    for seed in REPORT_SEEDS:
        flags = [
            "--env",
            task,
            "--frames",
            FRAMES,
            "--seed",
            seed,
            *EQUAL_WORK,
            "--learners",
            *LEARNERS[task],
        ]
        for name, code in [("engine", ROOT), ("first release", old)][:: 1 if seed % 2 else -1]:
            runs[name].append({"seed": seed} | train(code, flags))
    ratios = [theirs["seconds"] / ours["seconds"] for ours, theirs in zip(*runs.values(), strict=True)]
    return {"ratio": statistics.median(ratios), "ratios": ratios, "runs": runs}


def _start_up() -> dict[str, Any]:
    """A run of a few frames, so that the kernel is built or loaded and never wins that time back."""
    # With no learners, `--kernel torch` imports no torch, so the difference is the kernel's alone.
    flags, runs = [*SHORT_RUN, "--population", 5, "--learners", "none", "--frames", 20, "--kernel"], []
    for _ in range(STARTS):
        with tempfile.TemporaryDirectory() as cache:
            kernels = {"first": "compiled", "without": "torch", "later": "compiled"}
            runs.append(
                {
                    name: train(ROOT, [*flags, kernel], XDG_CACHE_HOME=cache)
                    for name, kernel in kernels.items()
                }
            )
    return {
        f"{name}_run_adds": statistics.median(
            run[name]["seconds"] - run["without"]["seconds"] for run in runs
        )
        for name in ("first", "later")
    } | {"runs": runs}


def _memory(workers: int) -> dict[str, Any]:
    """Replay's pages count only once they are written."""
    run = train(
        ROOT, ["--env", TASK, "--frames", MEMORY_FRAMES, "--seed", REPORT_SEEDS[0], "--workers", workers]
    )
    replay = MEMORY_FRAMES * Replay.bytes_per_step(OBSERVATIONS, ACTIONS) / 1e6
    return {"mb_beside_replay": sum(run["peak_mb_by_process"]) - replay, "replay_mb": replay} | run


def measure() -> dict[str, Any]:
    results = machine.describe() | {"missing": {}}
    # Each side's first short run fills Python's bytecode cache, and builds the kernel.
    train(ROOT, list(SHORT_RUN))
    try:
        old = first_release()
    except Unavailable as error:
        print(f"Going on without the first release: {error}", flush=True)
        results["missing"]["first release"] = str(error)
    else:
        train(old, list(SHORT_RUN))
        results |= {task: _speed(old, task) for task in LEARNERS}
    return results | {"start-up": _start_up()} | {f"memory, {each} workers": _memory(each) for each in (0, 2)}

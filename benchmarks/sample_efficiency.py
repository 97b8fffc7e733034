"""Return per frame. A case is one run, named ARM_TASK_SEED, so the work can be spread over days.

`preset` is --preset sample-efficient for 100k frames. `slowed` is the default on a simulator that takes 10 ms
a step, for 10k frames, and `before` is the last release on the same simulator for 20k.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from statistics import mean
from typing import Any

import erl
from benchmarks import by_case
from benchmarks.peers.installs import LAST_RELEASE, ROOT, release
from benchmarks.scoring import score
from benchmarks.slowed import STEP_SECONDS

NAME = "sample_efficiency"
EPISODES = 20
_PRESET_SEEDS, _SLOWED_SEEDS = range(126, 131), range(116, 121)
_SLOWED = ("--wrapper", f"{ROOT / 'benchmarks' / 'slowed.py'}:Slowed")
_SLOWED_TASKS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Pusher-v5", "LunarLander-v3")
# Each arm's frames, flags, tasks and seeds.
ARMS = {
    "preset": (
        100_000,
        ("--preset", "sample-efficient"),
        ("HalfCheetah-v5", "Walker2d-v5", "Ant-v5", "Humanoid-v5"),
        _PRESET_SEEDS,
    ),
    "slowed": (10_000, _SLOWED, _SLOWED_TASKS, _SLOWED_SEEDS),
    "before": (20_000, _SLOWED, _SLOWED_TASKS, _SLOWED_SEEDS),
}
CASES = [
    f"{arm}_{task}_{seed}" for arm, (*_, tasks, seeds) in ARMS.items() for task in tasks for seed in seeds
]


def measure_case(case: str) -> dict[str, Any]:
    arm, task, seed = case.split("_")
    frames, flags, *_ = ARMS[arm]
    with tempfile.TemporaryDirectory() as folder:
        source, out = release(LAST_RELEASE) if arm == "before" else ROOT, f"{folder}/run"
        command = [sys.executable, "-m", "erl", "train", "--env", task, "--seed", seed, "--out", out, *flags]
        command += ["--frames", str(frames), "--workers", "0", "--threads", "1"]
        start, cpu_before = time.monotonic(), os.times()
        subprocess.run(command, cwd=source, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
        seconds, cpu = time.monotonic() - start, os.times()
        result = {"score": score(task, erl.load_policy(out).act, EPISODES)}
    result["cpu_seconds"] = (
        cpu.children_user + cpu.children_system - cpu_before.children_user - cpu_before.children_system
    )
    if flags == _SLOWED:
        result["time_over_frames_alone"] = seconds / (frames * STEP_SECONDS)
    return by_case.store(NAME, case, {"run": result})


def summary() -> dict[str, Any]:
    """For each arm and task, the means over the seeds that have been measured so far."""
    runs = defaultdict(list)
    for file in sorted((by_case.RESULTS / NAME).glob("*.json")):
        runs[file.stem.rpartition("_")[0]].append(json.loads(file.read_text())["run"])
    return {
        name: {"seeds": len(each)} | {key: round(mean(run[key] for run in each), 2) for key in each[0]}
        for name, each in runs.items()
    }


def measure() -> dict[str, Any]:
    """Measures the cases that have no result yet."""
    for case in CASES:
        if not (by_case.RESULTS / NAME / f"{case}.json").exists():
            measure_case(case)
    return summary()


if __name__ == "__main__":
    by_case.main(NAME, CASES, measure_case, summary)

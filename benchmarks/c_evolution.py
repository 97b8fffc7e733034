"""Whole runs of evolution on the tasks in C, on one core: against evosax, and with ten times the work."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.peers import machine
from benchmarks.peers.installs import ROOT, evosax_python
from benchmarks.scoring import REPORT_SEEDS

TASKS, MEMBERS, FRAMES = ("CartPole-v1", "Acrobot-v1", "Pendulum-v1"), 64, 2_000_000
_PEER = Path(__file__).with_name("peers") / "evosax_arm.py"
# Frames for one generation, which imports and compiles what a run needs.
_WARM_UP = 100


def _train(settings: dict[str, Any]) -> dict[str, float]:
    """CPU time covers all of `erl.train`: breeding, evaluations, logs and checkpoints."""
    import erl

    def run(folder: str, **changes: Any) -> None:
        erl.train(erl.Config(learners="none", out=folder, **settings | changes))

    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        run(first, frames=_WARM_UP, population=4)
        before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1024
        start = time.process_time()
        run(second)
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": seconds, "added_megabytes": (peak - before) / 1024}


def _ours(task: str, members: int, frames: int, seed: int = REPORT_SEEDS[0]) -> dict[str, float]:
    settings = {"env": f"erl/{task}", "population": members, "frames": frames, "seed": seed}
    command = [sys.executable, "-m", "benchmarks.c_evolution", json.dumps(settings)]
    with machine.start(command, ROOT, {}, stdout=subprocess.PIPE) as process:
        return json.loads(process.communicate()[0])


def against_evosax(task: str) -> dict[str, Any]:
    """Frames per CPU-second, by seed. The sides take turns, and the peer's compiling is not counted."""
    command, pipe = [evosax_python(), _PEER, task, str(MEMBERS)], subprocess.PIPE
    with machine.start(command, ROOT, {}, stdin=pipe, stdout=pipe, text=True) as peer:

        def theirs(way: str, seed: int, frames: int) -> float:
            print(way, seed, frames, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        rates: dict[str, list[float]] = {"ours": [], "own": [], "tuned": []}
        for seed in REPORT_SEEDS:
            rates["ours"].append(FRAMES / _ours(task, MEMBERS, FRAMES, seed)["seconds"])
            for way in ("own", "tuned"):
                theirs(way, seed, _WARM_UP)
                rates[way].append(theirs(way, seed, FRAMES))
    medians = {name: statistics.median(values) for name, values in rates.items()}
    ratios = {way: medians["ours"] / medians[way] for way in ("own", "tuned")}
    return {"by_seed": rates, "medians": medians, "ratios": ratios}


def ten_times() -> dict[str, Any]:
    """On Pendulum, whose episodes have one length. More members get more frames, for as many generations."""
    sizes = {"base": (MEMBERS, 640_000), "frames": (MEMBERS, 6_400_000), "members": (10 * MEMBERS, 6_400_000)}
    runs = {name: _ours("Pendulum-v1", *size) for name, size in sizes.items()}
    ratios = {
        name: {measure: runs[name][measure] / base for measure, base in runs["base"].items()}
        for name in ("frames", "members")
    }
    return {"runs": runs, "ratios": ratios}


def measure() -> dict[str, Any]:
    against = {task: against_evosax(task) for task in TASKS}
    return machine.describe() | {"against_evosax": against, "ten_times": ten_times()}


if __name__ == "__main__":
    print(json.dumps(_train(json.loads(sys.argv[1]))))

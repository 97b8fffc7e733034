"""Evolution on Gymnasium's vector CartPole, against the last release on CartPole-v1, and with more lanes."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.peers import machine
from benchmarks.peers.installs import LAST_RELEASE, ROOT, release
from benchmarks.scoring import REPORT_SEEDS, score

TASK, LANES, FRAMES = "CartPole-v1", 256, 2_000_000
# The first is the default for 256 lanes. In the second, the weights of the playing members fit in the cache.
POPULATIONS = {
    "256 members": {"population": 256},
    "64 members of 16 episodes": {"population": 64, "fitness_episodes": 16},
}


def _train(settings: dict[str, Any]) -> dict[str, Any]:
    """CPU time covers all of `erl.train`. A short run before it imports everything and builds the kernel."""
    import erl

    def run(folder: str, **changes: Any) -> erl.Run:
        fixed = {"env": TASK, "learners": "none", "workers": 0, "seed": REPORT_SEEDS[0], "out": folder}
        return erl.train(erl.Config(**fixed | settings | changes))

    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        run(
            first,
            frames=100,
            population=4,
            **({"env_kwargs": {"num_envs": 2}} if "env_kwargs" in settings else {}),
        )
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        trained = run(second)
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {
            "seconds": seconds,
            "frames_per_second": trained.frames / seconds,
            "added_megabytes": (peak - before) / 1024,
            "score": score(TASK, trained.policy.act, 20),
        }


def _in_a_process(code: Path, **settings: Any) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.vector", json.dumps(settings)]
    with machine.start(command, code, {}, stdout=subprocess.PIPE) as process:
        return json.loads(process.communicate()[0])


def against_release(settings: dict[str, Any]) -> dict[str, Any]:
    lanes = _in_a_process(ROOT, env_kwargs={"num_envs": LANES}, frames=FRAMES, **settings)
    single = _in_a_process(release(LAST_RELEASE), frames=FRAMES, **settings)
    return {"lanes": lanes, "release": single, "ratio": single["seconds"] / lanes["seconds"]}


def ten_times_the_lanes() -> dict[str, Any]:
    """With ten times the members and the frames too."""
    few, many = (
        _in_a_process(ROOT, env_kwargs={"num_envs": factor * LANES}, frames=factor * 300_000)
        for factor in (1, 10)
    )
    ratios = {name: many[name] / few[name] for name in ("seconds", "added_megabytes")}
    return {"256": few, "2560": many, "ratios": ratios}


def measure() -> dict[str, Any]:
    return machine.describe() | {
        "against_release": {name: against_release(settings) for name, settings in POPULATIONS.items()},
        "ten_times_the_lanes": ten_times_the_lanes(),
    }


if __name__ == "__main__":
    print(json.dumps(_train(json.loads(sys.argv[1]))))

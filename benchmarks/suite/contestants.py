"""Who plays a task of the suite, on which seeds, and for how long."""

import json
import statistics
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium

import erl
from benchmarks.peers import machine
from benchmarks.peers.arms import Arms
from benchmarks.peers.installs import first_release
from benchmarks.peers.stopwatch import EPISODES, Goal
from benchmarks.scoring import score
from benchmarks.suite.ars import ars_run
from benchmarks.suite.tasks import TASKS, Task
from benchmarks.timed import engine_run
from erl.hybrid.build.engine import assemble
from erl.settings.specs import Spec, parse_spec

SEEDS = range(301, 309)
RESULTS = Path(__file__).parents[1] / "results" / "suite"
DEFAULT = "default"
SPECIALISTS = ("SAC", "SAC, spread", "ARS", "GA alone", "RLtools")
# Most specialists are hopeless on most tasks. After one seed, those under this share of the leader's gain
# stop; after two, all but the leader do.
_KEPT_AFTER_SEED = {1: 0.5, 2: 1.0}
# The first release times itself, with its own benchmark.
_OLD_RUN = """
import json, sys
from benchmarks.timed import engine_curve
print(json.dumps(engine_curve(*json.loads(sys.argv[1]))[-1]))
"""


def _settings(task: Task, arm: str) -> dict[str, Any]:
    """A lone SAC is the default's own, so it has the same kernel and tuning."""
    default = assemble(erl.Config(env=task.env, play="together", frame_cost=0.1)).config
    sac = parse_spec(default.learners[0])

    def alone(spread: str) -> dict[str, Any]:
        learner = str(Spec(sac.name, sac.options | {"spread": spread}))
        return {
            "population": 0,
            "rollouts": 1,
            "updates_per_frame": default.updates_per_frame,
            "learners": learner,
        }

    return {
        DEFAULT: {},
        "GA alone": {"learners": "none"},
        "learners alone": {"population": 0},
        "SAC": alone("off"),
        "SAC, spread": alone("on"),
    }[arm]


def _play(peers: Arms, task: Task, arm: str, seed: int, seconds: float) -> dict[str, Any] | None:
    if arm == "ARS":
        return ars_run(task.env, seed, seconds, EPISODES)
    if arm == "RLtools":
        # Raw observations: its replay keeps each as it was scaled then, so a normaliser harms it.
        peers.call("rltools", "Training", task.env, seed, False)
        answer = peers.call("rltools", "until", Goal(task.env, seconds))
        return answer and answer[0]
    if arm == "first release":
        code, arguments = first_release("benchmarks"), json.dumps([task.env, {}, seed, seconds, EPISODES])
        command = [sys.executable, "-c", _OLD_RUN, arguments]
        return json.loads(machine.start(command, code, {}, stdout=subprocess.PIPE).communicate()[0])
    return engine_run(task.env, _settings(task, arm), seed, seconds, EPISODES)


def _random_score(task: Task) -> float:
    with gymnasium.make(task.env) as env:
        env.action_space.seed(0)
        return score(task.env, lambda _: env.action_space.sample(), EPISODES)


def measure_task(name: str) -> dict[str, Any]:
    """Arms take turns seed by seed, so that the machine's drift meets all alike."""
    task, floor, runs = TASKS[name], _random_score(TASKS[name]), {}
    racing = [arm for arm in SPECIALISTS if not (task.is_discrete and arm == "RLtools")]
    with closing(Arms()) as peers:
        for played, seed in enumerate(SEEDS, 1):
            seconds = task.seconds
            for arm in dict.fromkeys([DEFAULT, *racing, *task.rivals]):
                if run := _play(peers, task, arm, seed, seconds):
                    runs.setdefault(arm, []).append({"seed": seed} | run)
                    print(name, arm, runs[arm][-1], flush=True)
                if arm == DEFAULT:
                    seconds = max(seconds, run["seconds"])  # if it ran over, the others may too
            if share := _KEPT_AFTER_SEED.get(played):
                gains = {
                    arm: statistics.mean(run["score"] for run in runs[arm]) - floor
                    for arm in racing
                    if arm in runs
                }
                best = max(gains.values())
                racing = [arm for arm, gain in gains.items() if gain >= min(share * best, best)]
    result = machine.describe() | {"task": name, "seconds": task.seconds, "missing": peers.missing}
    result |= {"random": floor, "best_specialist": racing[0], "runs": runs}
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name.rpartition('/')[2]}.json").write_text(json.dumps(result, indent=1) + "\n")
    return result

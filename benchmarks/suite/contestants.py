"""Who plays a task of the suite, on which seeds, and for how long."""

import json
import shutil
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
from benchmarks.peers.installs import LAST_RELEASE, ROOT, release
from benchmarks.peers.stopwatch import EPISODES, Goal
from benchmarks.scoring import score
from benchmarks.suite.ars import ars_run
from benchmarks.suite.engine_arm import engine_run
from benchmarks.suite.tasks import TASKS, Task
from erl.hybrid.build.engine import assemble
from erl.settings.specs import Spec, parse_spec

SEEDS = range(301, 309)
RESULTS = Path(__file__).parents[1] / "results" / "suite"
DEFAULT, RELEASE = "default", "last release"
SPECIALISTS = ("SAC", "SAC, spread", "ARS", "GA alone", "RLtools")
# The best specialist is picked on five seeds. Most are hopeless on most tasks, so after two seeds those under
# half of the leader's gain stop.
_KEPT_AFTER_SEED = {2: 0.5, 5: 1.0}
_SHARED_WITH_RELEASE = ("scoring.py", "suite/engine_arm.py", "suite/tasks.py")


def _settings(task: Task, arm: str) -> dict[str, Any]:
    """A lone SAC is the default's own, so it has the same kernel and tuning."""
    default = assemble(erl.Config(env=task.env)).config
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
        "ARS": {"learners": "none", "evolution": "es,linear=true"},
        "learners alone": {"population": 0},
        "SAC": alone("off"),
        "SAC, spread": alone("on"),
    }[arm]


def _play(peers: Arms, task: Task, arm: str, seed: int, seconds: float) -> dict[str, Any] | None:
    if arm == "ARS" and not task.is_in_c:  # there the engine's is many times faster than a Python loop
        return ars_run(task.env, seed, seconds, EPISODES)
    if arm == "RLtools":
        # Raw observations: its replay keeps each as it was scaled then, so a normaliser harms it.
        peers.call("rltools", "Training", task.env, seed, False)
        answer = peers.call("rltools", "until", Goal(task.env, seconds))
        return answer and answer[0]
    if arm == RELEASE:
        code = release(LAST_RELEASE, "benchmarks")
        for name in _SHARED_WITH_RELEASE:
            shutil.copy(ROOT / "benchmarks" / name, code / "benchmarks" / name)
        arguments = json.dumps([task.env, {}, seed, seconds, EPISODES])
        command = [sys.executable, "-m", "benchmarks.suite.engine_arm", arguments]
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
    rivals = task.rivals if task.is_in_c else (RELEASE, *task.rivals)  # it had no tasks in C
    with closing(Arms()) as peers:
        for played, seed in enumerate(SEEDS, 1):
            seconds = task.seconds
            for arm in dict.fromkeys([DEFAULT, *racing, *rivals]):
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

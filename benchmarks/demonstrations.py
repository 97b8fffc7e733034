"""Default runs with and without demonstrations, scored after a third of their frames and at the end.

`python -m benchmarks.demonstrations CASE...` measures only those cases. Each has a file in
results/demonstrations/. No default was chosen on the measured seeds, or on the cases
`mountain-car` and `lander`.
"""

import logging
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

import erl
from benchmarks import by_case, parallel
from benchmarks.scoring import FIRST_SEED, score
from erl.plugins.user_code import load_object

SEEDS, EPISODES, LOGGED_EPISODES = range(701, 707), 10, 10
# The first seeds of this case led to a change of the rule, so it is measured on others.
OWN_SEEDS = {"continuous-car": range(711, 719)}
swing = load_object(f"{Path(__file__).parents[1]}/examples/swing.py:act")


def brake(observation: np.ndarray) -> float:
    """Works against the motion, so it keeps a pendulum at the bottom."""
    return -math.copysign(1, observation[-1])


def coast(observation: np.ndarray) -> float:
    """Does nothing. Where effort has a cost, that beats untrained policies, and is a local optimum."""
    return 0.0


def rock(observation: np.ndarray) -> int:
    """Pushes the car along its motion, which reaches the goal, though not by the shortest way."""
    return 2 * int(observation[1] > 0)


def land(observation: np.ndarray) -> int:
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return int(heuristic(SimpleNamespace(unwrapped=SimpleNamespace(continuous=False)), observation))


# The task, the frames, and each arm's controller. The arm `log` gets a file of that one's episodes.
CASES: dict[str, tuple[str, int, dict[str, Callable[[np.ndarray], Any]]]] = {
    "swing-up": ("erl/SparseSwingUp-v0", 300_000, {"weak": swing, "harmful": brake}),
    "mountain-car": ("MountainCar-v0", 45_000, {"weak": rock}),
    "lander": ("LunarLander-v3", 30_000, {"log": land}),
    "pendulum": ("Pendulum-v1", 15_000, {"harmful": brake}),
    "continuous-car": ("MountainCarContinuous-v0", 60_000, {"harmful": coast}),
}


def _log(task: str, act: Callable[[np.ndarray], Any], seed: int, file: Path) -> Path:
    rows = []
    with gymnasium.make(task) as env:
        for episode in range(LOGGED_EPISODES):
            (observation, _), is_over = env.reset(seed=100 * seed + episode), False
            while not is_over:
                following, reward, terminated, truncated, _ = env.step(action := act(observation))
                rows.append((episode, observation, action, reward, terminated))
                observation, is_over = following, terminated or truncated
    names = ("episode", "observations", "actions", "rewards", "terminated")
    columns: dict[str, Any] = dict(zip(names, zip(*rows, strict=True), strict=True))
    np.savez(file, **columns)
    return file


def one_run(task: str, frames: int, arm: str, act: Any, seed: int) -> dict[str, Any]:
    """A run that is extended equals one that had the longer limit from its start."""
    with tempfile.TemporaryDirectory() as folder:
        source = _log(task, act, seed, Path(folder, "log.npz")) if arm == "log" else act
        given = {"demonstrations": source} if source else {}
        settings = {"env": task, "seed": seed, "workers": 0, "threads": 1, "out": Path(folder, "run")}
        run = erl.train(erl.Config(**settings, **given, frames=frames // 3))
        early = score(task, run.policy.act, EPISODES)
        run = erl.resume(run.folder, frames=frames, **given if callable(source) else {})
        return {"seed": seed, "at_a_third": early, "at_the_end": score(task, run.policy.act, EPISODES)}


def measure_case(name: str) -> dict[str, Any]:
    logging.getLogger("erl").setLevel(logging.ERROR)
    task, frames, controllers = CASES[name]
    runs = {}
    for arm, act in ({"unaided": None} | controllers).items():
        runs[arm] = [one_run(task, frames, arm, act, seed) for seed in OWN_SEEDS.get(name, SEEDS)]
        print(name, arm, runs[arm], flush=True)
    scores = {
        arm: erl.evaluate(act, env=task, episodes=EPISODES, seed=FIRST_SEED)["mean"]
        for arm, act in controllers.items()
    }
    return by_case.store("demonstrations", name, {"frames": frames, "controllers": scores, "runs": runs})


def measure() -> dict[str, Any]:
    parallel.each(measure_case, [(name,) for name in CASES])
    return by_case.medians("demonstrations")


if __name__ == "__main__":
    by_case.main("demonstrations", CASES, measure_case, lambda: by_case.medians("demonstrations"))

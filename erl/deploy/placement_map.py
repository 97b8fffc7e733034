"""The map that a saved policy makes of its placement task. Only this file knows that task."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from erl.deploy.scoring import open_policy
from erl.envs.placement.env import MemoryPlacementEnv
from erl.envs.placement.report import draw_placement, write_placement
from erl.envs.placement.simulator import Simulator
from erl.errors import InputError
from erl.policies.policy import PORTABLE_POLICY_FILE, load_policy, parts_of


class BestMap(NamedTuple):
    simulator: Simulator
    placement: np.ndarray
    speedup: float


def best_map(path: str | Path) -> BestMap:
    """The champion's map in a run folder or policy file, with the speed-up that its test measured."""
    policy = load_policy(path)
    refusal = InputError(f"{path} was not trained on erl/MemoryPlacement-v0, so it has no placement.")
    if not parts_of(policy)[1].resizable or "speedup" not in policy.info["test_info"]:
        raise refusal
    # Nothing is timed here, so the user's device need not be attached.
    offline = {"latency": None} if "latency" in policy.info["env_kwargs"] else {}
    with open_policy(path, env_kwargs=offline)[1].source.make() as env:
        if not isinstance(env.unwrapped, MemoryPlacementEnv):
            raise refusal
        simulator, placement = env.unwrapped.simulator, policy.act(env.reset()[0])
    if not simulator.fits(placement):
        raise InputError(
            f"{path} has no valid map: its best one overflows a memory. If the hardware file has changed, "
            "train again; otherwise train on with `erl resume` and a larger --frames."
        )
    return BestMap(simulator, placement, policy.info["test_info"]["speedup"])


def draw_any_map(folder: Path, beside: Path, number: str) -> str:
    """Draw the run's map, if it has one, and say what came of it."""
    if not (folder / PORTABLE_POLICY_FILE).is_file():
        return ""
    try:
        draw_placement(*best_map(folder), target := beside.with_stem(f"{beside.stem}-placement{number}"))
    except InputError as reason:
        return f"No map is drawn: {reason}"
    return f"Wrote {target}"


def write_map(source: Path, target: Path) -> str:
    simulator, placement, speedup = best_map(source)
    write_placement(simulator, placement, target)
    return f"Its speed-up over the heuristic is {speedup:.4g}."

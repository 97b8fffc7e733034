"""The map that a saved policy makes of its placement task. Only this file knows that task."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from erl.envs.making import EnvSource
from erl.envs.placement.env import MemoryPlacementEnv
from erl.envs.placement.report import draw_placement, write_placement
from erl.envs.placement.simulator import Simulator
from erl.errors import InputError
from erl.policies.policy import PORTABLE_POLICY_FILE, load_policy, parts_of
from erl.runs.folder import RunFolder
from erl.settings.keywords import read_keywords

_BUILT_IN = ("erl/MemoryPlacement-v0", "erl.envs.placement.env:MemoryPlacementEnv")


class BestMap(NamedTuple):
    simulator: Simulator
    placement: np.ndarray
    speedup: float


def best_map(path: str | Path, env: str | None = None) -> BestMap:
    """The champion's map, with its tested speed-up. No code runs but an `env` that is given."""
    policy = load_policy(path)
    refusal = InputError(f"{path} was not trained on erl/MemoryPlacement-v0, so it has no placement.")
    if not parts_of(policy)[1].resizable or "speedup" not in policy.info["test_info"]:
        raise refusal
    if env is None and policy.info["env"] not in _BUILT_IN:
        raise InputError(
            f"Its environment, {policy.info['env']}, is code that this command does not run. If you trust "
            "it, name it with --env."
        )
    keywords = RunFolder.holding(Path(path).expanduser()).code.findable_keywords(
        read_keywords(policy.info["env_kwargs"])
    )
    # Nothing is timed here, so the user's device need not be attached, and its file is not imported.
    keywords |= {"latency": None} if "latency" in keywords else {}
    with EnvSource(env or _BUILT_IN[0], keywords).probe()[1] as instance:
        if not isinstance(instance.unwrapped, MemoryPlacementEnv):
            raise refusal
        simulator, placement = instance.unwrapped.simulator, policy.act(instance.reset()[0])
    if not simulator.fits(placement):
        raise InputError(
            f"{path} has no valid map: its best one overflows a memory. If the hardware file has changed, "
            "train again; otherwise train on with `erl resume` and a larger --frames."
        )
    return BestMap(simulator, placement, policy.info["test_info"]["speedup"])


def draw_any_map(folder: Path, beside: Path, number: str, env: str | None) -> str:
    """Draw the run's map, if it has one, and say what came of it."""
    if not (folder / PORTABLE_POLICY_FILE).is_file():
        return ""
    try:
        draw_placement(*best_map(folder, env), target := beside.with_stem(f"{beside.stem}-placement{number}"))
    except InputError as reason:
        return f"No map is drawn: {reason}"
    return f"Wrote {target}"


def write_map(source: Path, target: Path, env: str | None) -> str:
    simulator, placement, speedup = best_map(source, env)
    write_placement(simulator, placement, target)
    return f"Its speed-up over the heuristic is {speedup:.4g}."

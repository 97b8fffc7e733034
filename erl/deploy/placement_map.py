"""The map that a saved policy makes of its placement task. Only this file knows that task."""

from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np

from erl.deploy.recorded_task import recorded_keywords
from erl.envs.making import EnvSource
from erl.envs.placement.env import MemoryPlacementEnv
from erl.envs.placement.report import draw_placement, write_placement
from erl.envs.placement.simulator import Simulator
from erl.envs.recognition import found_environment
from erl.errors import InputError
from erl.plugins.user_code import file_of, is_placeholder, with_file
from erl.policies.policy import PORTABLE_POLICY_FILE, code_of, load_policy, parts_of


class BestMap(NamedTuple):
    simulator: Simulator
    placement: np.ndarray
    speedup: float


def best_map(path: str | Path, env: str | None = None, trust: bool = False) -> BestMap:
    """The champion's map, with its tested speed-up."""
    policy = load_policy(path, trust=trust)
    refusal = InputError(f"{path} was not trained on erl/MemoryPlacement-v0, so it has no placement.")
    if not parts_of(policy)[1].resizable or "speedup" not in policy.info["test_info"]:
        raise refusal
    if env is None and is_placeholder(policy.info["env"]):
        raise InputError(f"Its environment was the Python object {policy.info['env']}. Name it with --env.")
    target = env or found_environment(policy.info["env"], code_of(policy))
    target = with_file(target, file.resolve()) if (file := file_of(target)) else target
    # Nothing is timed here, so the user's device need not be attached, and its file is not imported.
    keywords = recorded_keywords(policy, {"latency": None} if "latency" in policy.info["env_kwargs"] else {})
    with (
        chdir(code_of(policy).working_folder(keywords)),
        EnvSource(target, keywords).resolve_and_make()[1] as instance,
    ):
        if not isinstance(instance.unwrapped, MemoryPlacementEnv):
            raise refusal
        simulator, placement = instance.unwrapped.simulator, policy.act(instance.reset()[0])
    if not simulator.fits(placement):
        raise InputError(
            f"{path} has no valid map: its best one overflows a memory. If the hardware file has changed, "
            "train again; otherwise train on with `erl resume` and a larger --frames."
        )
    return BestMap(simulator, placement, policy.info["test_info"]["speedup"])


def draw_any_map(folder: Path, beside: Path, number: str, env: str | None, trust: bool) -> str:
    """Draw the run's map, if it has one, and say what came of it."""
    if not (folder / PORTABLE_POLICY_FILE).is_file():
        return ""
    try:
        draw_placement(
            *best_map(folder, env, trust), target := beside.with_stem(f"{beside.stem}-placement{number}")
        )
    except InputError as reason:
        return f"No map is drawn: {reason}"
    return f"Wrote {target}"


def write_map(source: Path, target: Path, env: str | None, trust: bool) -> str:
    simulator, placement, speedup = best_map(source, env, trust)
    write_placement(simulator, placement, target)
    return f"Its speed-up over the heuristic is {speedup:.4g}."

"""The map that a saved policy makes of its placement task, for `export` and `plot`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from erl.deploy.scoring import open_policy
from erl.envs.placement.env import MemoryPlacementEnv
from erl.envs.placement.report import draw_placement, write_placement
from erl.envs.placement.simulator import Simulator
from erl.errors import InputError
from erl.policies.policy import load_policy, parts_of


@dataclass(frozen=True)
class BestMap:
    simulator: Simulator
    placement: np.ndarray
    speedup: float

    def write(self, path: Path) -> None:
        write_placement(self.simulator, self.placement, path)

    def draw(self, path: Path) -> None:
        draw_placement(self.simulator, self.placement, self.speedup, path)


def best_map(path: str | Path) -> BestMap:
    """The champion's map in a run folder or policy file, with the speed-up that its test measured."""
    policy = load_policy(path)
    refusal = InputError(f"{path} was not trained on erl/MemoryPlacement-v0, so it has no placement.")
    if parts_of(policy)[1].graph is None or "speedup" not in policy.info["test_info"]:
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

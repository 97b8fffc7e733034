"""Examining a vector environment. Play modes do not apply to one, since all its lanes step together."""

import contextlib
import math
import time
from dataclasses import dataclass

import numpy as np

from erl.envs import generators
from erl.envs.results import failure
from erl.envs.task import Task
from erl.envs.tracking import NotTrackable
from erl.envs.vector.lanes import VectorLanes
from erl.envs.vector.simulator import ALL_LANES, CONSTRUCTOR, EACH_LANE, UNSEEDED, Simulator
from erl.probes.findings import Findings
from erl.probes.offsets import large_offsets
from populations.networks.acting import greedy_actions

_STEPS, _SECONDS, _SEEN_VALUES = 20, 2.0, 1_000_000
_SEEDING = {
    EACH_LANE: "Each lane takes a seed, so members play from the same starts",
    ALL_LANES: "One seed serves all lanes, so members play from different starts",
    CONSTRUCTOR: "Its reset ignores the seed, so it is made anew with seed= for each batch of episodes",
    UNSEEDED: "No seed that was tried makes it repeat",
}


@dataclass(frozen=True)
class LaneFindings(Findings):
    """`step_ms` is for one lane's share of a step."""

    lanes: int = 0
    autoreset: str = ""
    seeding: str = UNSEEDED

    @property
    def play(self) -> str:
        return "together"

    def limitations(self) -> str:
        return "" if self.repeats else "runs neither repeat nor resume exactly"

    def describe(self, name: str) -> str:
        limitations = f" As a result, {self.limitations()}." if self.limitations() else ""
        return (
            f"{name} is a vector environment with {self.lanes:,} lanes and {self.autoreset} autoreset. "
            f"{_SEEDING[self.seeding]}.{limitations}"
        )


def probe_lanes(task: Task) -> LaneFindings:
    start = time.perf_counter()
    try:
        with generators.preserved(), contextlib.closing(Simulator(task.source)) as simulator:
            make_seconds = time.perf_counter() - start
            lanes = VectorLanes(simulator, task.observations, task.actions, task.tracked, np.float64)
            with np.errstate(all="ignore"):
                step_seconds, seen = _timed_steps(task, lanes)
    except NotTrackable:
        raise
    except (Exception, SystemExit) as error:
        raise failure(task.source.name, "when it was examined", error) from error
    seeding = lanes.simulator.traits.seeding
    return LaneFindings(
        repeats=seeding != UNSEEDED,
        step_ms=max(1000 * step_seconds / lanes.count, 1e-7),
        make_seconds=make_seconds,
        offsets=large_offsets(task.observations, seen),
        lanes=lanes.count,
        autoreset=lanes.simulator.mode.name,
        seeding=seeding,
    )


def _timed_steps(task: Task, lanes: VectorLanes) -> tuple[float, list[np.ndarray]]:
    """The fastest step, since the first may compile the simulator, and the first lane's observations."""
    rng, head, is_playing = np.random.default_rng(0), task.actions.head, np.ones(lanes.count, bool)
    observations, fastest, total, seen = lanes.reset([1]), math.inf, 0.0, list[np.ndarray]()
    for step in range(_STEPS):
        if is_playing[0] and len(seen) * task.observations.size < _SEEN_VALUES:
            seen.append(observations[0].copy())
        outputs = rng.standard_normal((lanes.count, head.outputs), np.float32)
        actions, start = greedy_actions(head, outputs, observations), time.perf_counter()
        observations, _, terminated, truncated = lanes.step(actions, is_playing)
        seconds, is_playing = time.perf_counter() - start, is_playing & ~(terminated | truncated)
        fastest, total = min(fastest, seconds), total + seconds * bool(step)
        if total > _SECONDS:
            break
    return fastest, seen

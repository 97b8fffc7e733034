"""Examining a vector environment. Play modes do not apply to one, since all its lanes step together."""

import contextlib
from dataclasses import dataclass

import numpy as np

from erl.envs import generators
from erl.envs.prices import has_used_up
from erl.envs.results import failure
from erl.envs.task import Task
from erl.envs.timing import Timing, timed, typical
from erl.envs.tracking import NotTrackable
from erl.envs.vector.lanes import VectorLanes
from erl.envs.vector.simulator import ALL_LANES, CONSTRUCTOR, EACH_LANE, UNSEEDED, Simulator
from erl.probes.findings import Findings
from erl.probes.frame_cost import likely_length, with_timing
from erl.probes.offsets import large_offsets
from populations.networks.acting import greedy_actions

_STEPS, _MILLISECONDS, _SEEN_VALUES = 20, 2048, 1_000_000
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


def probe_lanes(task: Task) -> Findings:
    makes, resets = list[Timing](), list[Timing]()
    try:
        with generators.preserved(), contextlib.closing(timed(makes, Simulator, task.source)) as simulator:
            lanes = VectorLanes(simulator, task.observations, task.actions, task.tracked, np.float64)
            with np.errstate(all="ignore"):
                steps, seen = _timed_steps(task, lanes)
                timed(resets, lanes.reset, [2])  # the first may have compiled the simulator
    except NotTrackable:
        raise
    except (Exception, SystemExit) as error:
        raise failure(task.source.name, "when it was examined", error) from error
    seeding = lanes.simulator.traits.seeding
    found = LaneFindings(
        repeats=seeding != UNSEEDED,
        make=makes[0],
        steps=len(steps) * lanes.count,
        offsets=large_offsets(task.observations, seen),
        lanes=lanes.count,
        autoreset=lanes.simulator.mode.name,
        seeding=seeding,
    )
    return with_timing(task, found, typical(steps), resets[0], likely_length(task, len(steps)))


def _timed_steps(task: Task, lanes: VectorLanes) -> tuple[list[Timing], list[np.ndarray]]:
    """What each step took, and the first lane's observations."""
    rng, head, is_playing = np.random.default_rng(0), task.actions.head, np.ones(lanes.count, bool)
    observations, steps, seen = lanes.reset([1]), list[Timing](), list[np.ndarray]()
    while len(steps) < _STEPS and not has_used_up(task.source.identity, steps, _MILLISECONDS):
        if is_playing[0] and len(seen) * task.observations.size < _SEEN_VALUES:
            seen.append(observations[0].copy())
        outputs = rng.standard_normal((lanes.count, head.outputs), np.float32)
        actions = greedy_actions(head, outputs, observations)
        observations, _, terminated, truncated, _ = timed(steps, lanes.step, actions, is_playing)
        is_playing = is_playing & ~(terminated | truncated)
    return steps, seen

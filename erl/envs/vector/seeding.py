"""Finding out, in a few steps, how a vector environment can be seeded and whether it resets single lanes."""

import contextlib
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from gymnasium.vector import AutoresetMode

from erl.envs import probe_steps
from erl.envs.prices import has_used_up
from erl.envs.timing import Timing, timed
from erl.envs.vector.lanes import VectorLanes
from erl.envs.vector.making import has_separate_envs
from erl.envs.vector.simulator import ALL_LANES, CONSTRUCTOR, EACH_LANE, UNSEEDED, VectorTraits
from populations.networks.acting import greedy_actions

_STEPS, _MILLISECONDS, _MASK_TRIALS = 12, 256, 4


def find_traits(lanes: VectorLanes) -> VectorTraits:
    """An error in an ordinary reset or step is raised. One in another way of seeding rules that way out."""
    simulator, first_steps = lanes.simulator, list[Timing]()

    def play(seeding: str, seeds: list[int]) -> np.ndarray:
        simulator.traits = replace(simulator.traits, seeding=seeding)
        return _trace(lanes, seeds, first_steps)

    def seeds_each_lane() -> bool:
        seeds = list(range(1, lanes.count + 1))
        return np.array_equal(play(EACH_LANE, seeds), play(EACH_LANE, seeds[::-1])[::-1])

    def seeds_when_made() -> bool:
        first, again, other = (play(CONSTRUCTOR, [seed]) for seed in (1, 1, 2))
        return np.array_equal(first, again) and not np.array_equal(first, other)

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        takes_mask = _holds(lambda: _takes_reset_mask(lanes))
        simulator.traits = replace(simulator.traits, takes_reset_mask=takes_mask)
        if not np.array_equal(play(ALL_LANES, [1]), play(ALL_LANES, [1])):
            seeding = CONSTRUCTOR if _holds(seeds_when_made) else UNSEEDED
        elif _holds(seeds_each_lane):
            seeding, takes_mask = EACH_LANE, takes_mask and _holds(lambda: _seeds_masked_resets(lanes))
        else:
            seeding = ALL_LANES
    return VectorTraits(seeding, takes_mask)


def _holds(check: Callable[[], bool]) -> bool:
    with contextlib.suppress(Exception):
        return check()
    return False


def _trace(lanes: VectorLanes, seeds: list[int], first_steps: list[Timing]) -> np.ndarray:
    """For each lane, its observations and rewards until its episode ends, under the same random actions.

    The first trace fills `first_steps`, and stops sooner on a slow simulator. The others are as long as it.
    """
    rng, head, is_playing = np.random.default_rng(0), lanes.head, np.ones(lanes.count, bool)
    observations = lanes.reset(seeds)
    # Pictures in many lanes are too large to keep, so each observation is reduced to a weighted sum.
    weights = rng.random(observations.shape[1], np.float32)
    rows = [(observations * weights).sum(axis=1)]
    steps, length = ([], len(first_steps)) if first_steps else (first_steps, 0)
    while len(steps) < (length or _STEPS) and (
        length or not has_used_up(lanes.simulator.source.identity, steps, _MILLISECONDS)
    ):
        outputs = rng.standard_normal((1, head.outputs), np.float32).repeat(lanes.count, axis=0)
        actions = greedy_actions(head, outputs, observations)
        observations, rewards, terminated, truncated, _ = timed(steps, lanes.step, actions, is_playing)
        probe_steps.count("vector", lanes.count)
        rows += [np.where(is_playing, each, 0) for each in ((observations * weights).sum(axis=1), rewards)]
        is_playing = is_playing & ~(terminated | truncated)
    return np.nan_to_num(np.stack(rows, axis=1))


def _takes_reset_mask(lanes: VectorLanes) -> bool:
    """One that ignores the mask resets all lanes, which undoes what a step did to their observations."""
    rng, head, simulator = np.random.default_rng(0), lanes.head, lanes.simulator
    for seed in range(_MASK_TRIALS):
        first, outputs = lanes.reset([seed]), rng.standard_normal((lanes.count, head.outputs), np.float32)
        second = lanes.step(greedy_actions(head, outputs, first), np.ones(lanes.count, bool)).observations
        probe_steps.count("vector", lanes.count)
        has_moved = not np.array_equal(first[1:], second[1:], equal_nan=True)
        stepped = [part[1:].copy() for part in lanes.parts]
        reset = lanes.encoder.parts(simulator.reset_lanes(np.array([0]))[0])
        if not all(np.array_equal(a, b[1:], equal_nan=True) for a, b in zip(stepped, reset, strict=True)):
            return False
        if has_moved:
            return True
    # Nothing could be seen, so only those that Gymnasium requires to take a mask are given one.
    return simulator.mode is AutoresetMode.DISABLED or has_separate_envs(simulator.env)


def _seeds_masked_resets(lanes: VectorLanes) -> bool:
    expected = lanes.reset([7])[0]
    lanes.reset([8])
    return np.array_equal(lanes.restart(np.array([0]), [7])[1][0], expected, equal_nan=True)

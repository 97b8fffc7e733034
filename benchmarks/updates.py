"""The cost of one update at HalfCheetah's sizes, beside the first release, the peers and the arithmetic."""

import statistics
from contextlib import closing
from typing import Any

from benchmarks.peers import machine
from benchmarks.peers.arithmetic_arm import flop
from benchmarks.peers.arms import PEERS, Arms
from benchmarks.peers.settings import Shape

SIZES = ((64, 128), (128, 128), (256, 256))
# The delay 2 is the engine's default. Every peer's SAC has 1 by default.
SHAPES = (*(Shape(name, *size) for name in ("sac", "td3") for size in SIZES), Shape(delay=1))
# Updates per call, by width. A round of a default run gives a learner some hundreds.
UPDATES_PER_CALL = {64: 200, 128: 100, 256: 32}
FIRST_RELEASE = {"first release": 1, "first release, four stacked": 4}
REPEATS = 15


def _prepare(arms: Arms, shape: Shape) -> tuple[dict[str, int], dict[str, float]]:
    """Warm the arms up. Returns each one's updates per call, and the CPU seconds of the peers' compiling."""
    per_call = dict.fromkeys(("engine", *FIRST_RELEASE, *PEERS), UPDATES_PER_CALL[shape.width])
    if shape.algorithm == "td3" or shape.delay == 1:
        per_call["sb3"] = (
            UPDATES_PER_CALL[shape.width] // 8 * 2
        )  # It is slow, and gains nothing from long calls.
    compiling = {}
    for arm, count in per_call.items():
        arms.call(arm, "Updates", shape, *([FIRST_RELEASE[arm]] if arm in FIRST_RELEASE else []))
        calls = [arms.call(arm, "take", count) for _ in range(3)]
        if arm == "sbx" and all(calls):
            compiling[arm] = calls[0][1] + calls[1][1] - 2 * calls[2][1]
    if built := arms.call("rltools", "compile_seconds"):
        compiling["rltools"] = built[0]
    return per_call, compiling


def _compare(arms: Arms, shape: Shape, rates: list[float]) -> dict[str, Any]:
    per_call, compiling = _prepare(arms, shape)
    times: dict[str, list[float]] = {}
    for repeat in range(REPEATS):
        for arm in list(per_call)[:: -1 if repeat % 2 else 1]:
            if taken := arms.call(arm, "take", per_call[arm]):
                times.setdefault(arm, []).append(1000 * taken[1] / taken[0])
        rates.append(arms.call("arithmetic", "best_rate")[0])
    ratios = {
        arm: statistics.quantiles([theirs / ours for theirs, ours in zip(each, times["engine"], strict=True)])
        for arm, each in times.items()
        if arm != "engine" and arm not in arms.missing
    }
    return {
        "ms": {arm: statistics.median(each) for arm, each in times.items()},
        "quartiles_of_ratio_to_engine": ratios,
        "compile_seconds": compiling,
        "mflop": flop(shape) / 1e6,
    }


def measure() -> dict[str, Any]:
    """Medians over interleaved repeats. Every side's time includes drawing the batch."""
    rates: list[float] = []
    with closing(Arms()) as arms:
        results = {str(shape): _compare(arms, shape, rates) for shape in SHAPES}
    for result in results.values():
        result["ms"]["arithmetic limit"] = 1e9 * result["mflop"] / max(rates)
    return machine.describe() | {"missing": arms.missing, "best_gflop_per_second": max(rates) / 1e9} | results

"""The scheduler, played on recordings: what share of the best side's gain its split would have kept."""

import statistics
from collections import defaultdict
from typing import Any

import numpy as np
from erl.hybrid.island_scheduler import IslandScheduler

from benchmarks.suite.recordings import SIDES

Recording = dict[str, Any]


def _reached(recording: Recording, cost: float) -> float:
    """The best mean of two turns by then, since a single level may be luck."""
    levels = np.array(recording["levels"][: max(1, np.searchsorted(recording["costs"], cost, "right"))])
    return float(((levels + np.r_[levels[0], levels[:-1]]) / 2).max())


def rehearse(sides: list[Recording], budget: float) -> tuple[float, list[float]]:
    """The share of the gain that is kept, and each side's share of the cost. Past its end a side is flat."""
    scheduler = IslandScheduler([side["side"] == "es" for side in sides[1:]])
    scheduler.note_initial_members(np.array(sides[-1]["founders"]))

    def turn(index: int) -> tuple[float, float, float]:
        costs, levels = sides[index]["costs"], sides[index]["levels"]
        place = min(scheduler.arms[index].turns, len(costs) - 1)
        return (
            costs[place] - (costs[place - 1] if place else 0),
            levels[place],
            sides[index]["lengths"][place],
        )

    while sum(side.cost for side in scheduler.arms) < budget:
        index = scheduler.next_arm([turn(island)[0] for island in range(1, len(sides))])
        scheduler.charge(index, *turn(index))
    costs = [side.cost for side in scheduler.arms]
    floor, best = min(side["levels"][0] for side in sides), max(_reached(side, budget) for side in sides)
    kept = max(_reached(side, cost) for side, cost in zip(sides, costs, strict=True) if cost)
    return (kept - floor) / (best - floor) if best > floor else 1.0, [cost / sum(costs) for cost in costs]


def rehearse_all(recordings: list[Recording]) -> dict[str, dict[str, Any]]:
    """For each task, means over every choice of one seed per side. The budget is the learners' recording."""
    tasks: dict[str, dict[str, list[Recording]]] = defaultdict(lambda: defaultdict(list))
    for each in recordings:
        tasks[each["task"]][each["side"]].append(each)
    results = {}
    for task, by_side in tasks.items():
        choices = np.ndindex(*(len(by_side[side]) for side in SIDES))
        casts = [[by_side[side][seed] for side, seed in zip(SIDES, each, strict=True)] for each in choices]
        kept, shares = zip(*(rehearse(cast, cast[0]["costs"][-1]) for cast in casts), strict=True)
        results[task] = {"kept": statistics.mean(kept), "shares": np.mean(shares, axis=0).round(3).tolist()}
    return results

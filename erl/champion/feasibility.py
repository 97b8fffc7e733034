"""Whether episodes keep a run's constraints, and how that is reported."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from erl.envs.tracking import TrackedInfo
from erl.rollout.jobs import Episode
from erl.settings.constraints import Constraint

# What is known of one constraint: its text, the `value` with its standard `error`, the number of `episodes`
# behind those, and the `excess` over the bound. It is `kept` if that is 0. None stands for an unknown number.
Report = dict[str, Any]


def tracked_for(constraint: Constraint) -> TrackedInfo:
    return TrackedInfo(constraint.key, constraint.how, each_step=True)


def is_measured(constraint: Constraint, episodes: Sequence[Episode]) -> bool:
    return constraint.is_length or any(tracked_for(constraint).name in each.info for each in episodes)


def value_of(constraint: Constraint, episode: Episode) -> float:
    """An entry that no step has is 0, as for an event that never happened. A faulty episode has NaN."""
    if constraint.is_length:
        return episode.length
    return math.nan if episode.fault else episode.info.get(tracked_for(constraint).name, 0.0)


def values_of(constraint: Constraint, episodes: Sequence[Episode]) -> np.ndarray:
    """A faulty episode counts as the worst of the others."""
    values = np.array([value_of(constraint, each) for each in episodes], float)
    is_faulty = np.array([bool(each.fault) for each in episodes]) & np.isnan(values)
    if is_faulty.any() and not is_faulty.all():
        values[is_faulty] = constraint.sign * (constraint.sign * values[~is_faulty]).max()
    return values


def estimate(constraint: Constraint, values: np.ndarray) -> tuple[float, float]:
    """The number that is bounded, and the standard deviation of one episode's part in it."""
    if not np.isfinite(values).all():
        return constraint.sign * math.inf, 0.0
    if constraint.how == "max" or values.min() == values.max():  # a mean could be rounded past the bound
        return float(values.max()), 0.0
    return float(values.mean()), float(values.std(ddof=1))


def report(constraint: Constraint, episodes: Sequence[Episode]) -> Report:
    value, std = estimate(constraint, values_of(constraint, episodes))
    excess, is_known = max(0.0, constraint.excess(value)), math.isfinite(value)
    return {
        "constraint": str(constraint),
        "value": value if is_known else None,
        "error": std / math.sqrt(len(episodes)),
        "episodes": len(episodes),
        "excess": excess if is_known else None,
        "kept": excess == 0,
    }


def verdict(reports: list[Report]) -> dict[str, Any]:
    """As for a function, the violation is the sum of the excesses in their own units. An unknown one is 1."""
    violation = math.fsum(1.0 if each["excess"] is None else each["excess"] for each in reports)
    return {"constraints": reports, "violation": violation}


def describe(report: Report) -> str:
    """One line, such as `cost<=5 is kept: 4.62 (s.e. 0.11, 210 episodes)`."""
    verdict = f"{report['constraint']} is {'kept' if report['kept'] else 'NOT kept'}"
    if report["value"] is None:
        return f"{verdict}: its value is NaN or infinite"
    error = f"s.e. {report['error']:.2g}, " if report["error"] else ""
    return f"{verdict}: {report['value']:z.6g} ({error}{report['episodes']} episodes)"

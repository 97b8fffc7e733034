"""From --behaviour to the measures that it names."""

import contextlib
import re
from dataclasses import replace
from typing import Any

import numpy as np

from erl.envs.task import Task
from erl.envs.tracking import TrackedInfo
from erl.errors import InputError
from erl.evolution.breeders import Breeding
from erl.hybrid.behaviour import Behaviour, Measure, info_entry, last_observation, own_function
from erl.plugins.user_code import load_object, reference_to
from erl.settings.config import Config

_OBSERVATION = re.compile(r"observation(?:\[(.*)\])?")
_UNBOUNDED = 1e6  # spaces write no bound as infinity, or as the largest float32


def make_behaviour(
    config: Config, breeding: Breeding, task: Task, resolved: dict[str, Any]
) -> tuple[Behaviour | None, Task]:
    """The behaviour if any is wanted, and the task with the info entries that it needs tracked."""
    choices = config.behaviour
    if not choices and breeding.needs_behaviour:
        # A grid is of use over few entries only.
        has_grid = hasattr(breeding.breeder, "archive") and task.observations.size > 2
        resolved["behaviour"] = choices = ("observation[:2]" if has_grid else "observation",)
    if not choices or not config.population:
        return None, task

    _, env = task.source.resolve_and_make()
    with contextlib.closing(env):
        space, declared = env.observation_space, env.metadata.get("info_ranges", {})
    measures: dict[str, Measure] = {}
    ranges = {}
    for choice in choices:
        name = reference_to(choice).strip()
        name += "'" * sum(each.rstrip("'") == name for each in measures)  # lambdas share a name
        if isinstance(choice, str) and (match := _OBSERVATION.fullmatch(choice.strip())):
            entries = _entries(choice, match[1], task.observations.size)
            measures[name] = last_observation(entries, task.observations)
            ends = np.full((2, task.observations.size), np.nan)
            if task.observations.is_vector and hasattr(space, "low"):
                ends = np.array([space.low, space.high], float)  # type: ignore[attr-defined]
            ranges[name] = ends[:, entries]
        elif isinstance(choice, str) and ":" not in (tracked := TrackedInfo.parse(choice, "last")).key:
            tracked = replace(tracked, has_entries=True)
            measures[name], task = info_entry(tracked), replace(task, tracked=(*task.tracked, tracked))
            if tracked.key in declared and tracked.how != "sum":
                ranges[name] = np.array(declared[tracked.key], float).reshape(2, -1)
        else:
            function = load_object(choice) if isinstance(choice, str) else choice
            if not callable(function):
                raise InputError(f"The behaviour {name} is not a function of an episode.")
            measures[name] = own_function(name, function, task)
    if len(ranges) < len(measures):
        return Behaviour(measures, None), task
    low, high = np.concatenate(list(ranges.values()), axis=1)
    is_known = (np.abs(low) < _UNBOUNDED) & (np.abs(high) < _UNBOUNDED) & (low < high)
    return Behaviour(measures, (np.where(is_known, low, np.nan), np.where(is_known, high, np.nan))), task


def _entries(text: str, inside: str | None, size: int) -> list[int]:
    """Indices and slices, with commas between them."""
    everything, entries = list(range(size)), []
    try:
        for part in (":" if inside is None else inside).split(","):
            ends = [int(each) if each.strip() else None for each in part.split(":")]
            entries += everything[slice(*ends)] if len(ends) > 1 else [everything[int(part)]]
    except (ValueError, IndexError, TypeError):
        entries = []
    if not entries:
        raise InputError(
            f"The behaviour {text} does not pick from the observation's {size} entries, which count from 0. "
            "Write observation[0,1] or observation[:2]."
        )
    return entries

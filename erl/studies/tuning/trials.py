"""A tuning's trials: their stages, their order from best to worst, and the file that keeps them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from erl import storage
from erl.errors import InputError
from erl.migrations import FORMAT_VERSION, migrated
from trackers.studies.scales import choose_scale, on_scale

TRIALS_FILE = "tuning.json"


class Stage(NamedTuple):
    share_of_frames: float
    seeds: int
    name: str


# Each stage doubles a trial's work, and about half of the trials go on to it. Most of the stages add seeds,
# because one run is a noisy measure, and the first part of a run flatters the settings that start quickly.
STAGES = (Stage(0.5, 1, "half a run"), Stage(1, 1, "1 seed"), Stage(1, 2, "2 seeds"), Stage(1, 4, "4 seeds"))


class Result(NamedTuple):
    """One run's. A higher score is better. A run that broke its limits has none, but has a violation."""

    score: float | None
    violation: float = 0.0


@dataclass
class Trial:
    number: int
    values: dict[str, Any]
    results: list[list[Result]] = field(default_factory=list)
    """For each stage that it has been through, one for each seed."""
    is_pruned: bool = False
    error: str = ""

    @property
    def name(self) -> str:
        return f"trial-{self.number}"

    @property
    def state(self) -> str:
        if self.error or self.is_pruned:
            return "failed" if self.error else "pruned"
        return "complete" if len(self.results) == len(STAGES) else "running"

    @property
    def breaks_limits(self) -> bool:
        return bool(self.results) and any(each.score is None for each in self.results[-1])


def _standings(trials: Sequence[Trial], stage: int) -> dict[int, tuple[int, float]]:
    """By number, for the trials that have been through the stage. Lower is better."""
    reached = [trial for trial in trials if len(trial.results) > stage]
    if not reached:
        return {}
    table = np.array([trial.results[stage] for trial in reached], dtype=float)
    is_infeasible = np.isnan(table[..., 0])
    scores, violations = np.where(is_infeasible, -np.inf, table[..., 0]).ravel(), table[..., 1].ravel()
    # As in a study, errors that span decades are averaged on a log scale.
    means = on_scale(choose_scale(scores), scores, violations).reshape(is_infeasible.shape).mean(axis=1)
    return {
        trial.number: (int(is_infeasible[at].sum()), -float(means[at])) for at, trial in enumerate(reached)
    }


def prune(trials: Sequence[Trial]) -> None:
    """Stop the running trials that are in the worse half of all that have been through their last stage."""
    for stage in range(len(STAGES) - 1):
        standings = _standings(trials, stage)
        for trial in trials:
            if trial.state == "running" and len(trial.results) == stage + 1:
                own = standings[trial.number]
                # Half-way through, equal scores may only mean that no run has found the reward yet.
                ahead = sum(
                    other < own or (other == own and stage > 0 and number < trial.number)
                    for number, other in standings.items()
                )
                trial.is_pruned = ahead >= len(standings) / 2


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Those that have a result or an error, the best first."""
    standings = [_standings(trials, stage) for stage in range(len(STAGES))]
    scored = [trial for trial in trials if trial.results and not trial.error]
    scored.sort(
        key=lambda each: (
            each.breaks_limits,
            -len(each.results),
            standings[len(each.results) - 1][each.number],
        )
    )
    return scored + [trial for trial in trials if trial.error]


def best_trial(trials: Sequence[Trial]) -> Trial | None:
    """It has made a whole run, and has kept the limits on all its seeds."""
    eligible = (each for each in ranked(trials) if not (each.error or each.breaks_limits))
    return next((each for each in eligible if len(each.results) > 1), None)


class TrialFile:
    """`command` has what must stay the same for trials to be comparable, beyond what their runs record."""

    def __init__(self, folder: Path, command: dict[str, Any]) -> None:
        self._path, self._command = folder / TRIALS_FILE, command

    def write(self, trials: Sequence[Trial]) -> None:
        stored = {"format": FORMAT_VERSION, "command": self._command, "trials": list(map(vars, trials))}
        storage.write_atomically(self._path, json.dumps(stored, indent=1).encode())

    def read(self) -> list[Trial]:
        """Failed trials come back without their errors, so that they are tried again."""
        if not self._path.exists():
            return []
        try:
            stored = json.loads(self._path.read_bytes())
            if is_readable := stored["format"] <= FORMAT_VERSION:
                stored = migrated("tuning", stored, stored["format"])
                command, trials = dict(stored["command"]), list(map(_trial_from, stored["trials"]))
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{self._path} is damaged ({error!r}). Restore it, or choose another --out."
            ) from None
        if not is_readable:
            raise InputError(f"{self._path} was written by a newer erl-engine. Upgrade erl-engine.")
        for name, value in self._command.items():
            if trials and command.get(name) != value:
                raise InputError(
                    f"{self._path.parent} holds a tuning whose {name} was {command.get(name)!r}, and is now "
                    f"{value!r}. Give the same again, or choose another --out."
                )
        return trials


def _trial_from(stored: dict[str, Any]) -> Trial:
    results = [[Result(*each) for each in stage] for stage in stored["results"]]
    return Trial(stored["number"], stored["values"], results, stored["is_pruned"])

"""How a tuning's ranges and trials are shown: on the console, and in trials.csv."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from erl.masking import shareable
from erl.studies.tuning.ranges import shown
from erl.studies.tuning.space import Space
from erl.studies.tuning.trials import STAGES, Trial, ranked
from trackers.cells import keep_as_text
from trackers.text_table import TextTable


def ranges_table(space: Space) -> TextTable:
    rows = [[name, str(values), _defaults(space, name)] for name, values in space.ranges.items()]
    return TextTable("What is searched", ["setting", "range", "default"], shareable(rows))


def best_values_table(space: Space, trial: Trial) -> TextTable:
    rows = [[name, shown(value), _defaults(space, name)] for name, value in trial.values.items()]
    return TextTable(f"The best is trial {trial.number}", ["setting", "tuned", "default"], shareable(rows))


def _defaults(space: Space, name: str) -> str:
    known = [each for each in space.defaults_of(name) if each is not None and not callable(each)]
    return " and ".join(dict.fromkeys(map(shown, known)))


def trial_line(trial: Trial) -> str:
    values = shareable(" ".join(f"{name}={shown(value)}" for name, value in trial.values.items()))
    if trial.error:
        return f"Trial {trial.number} failed ({values}): {trial.error}"
    score = "broke the limits" if trial.breaks_limits else f"scored {_score(trial):z.5g}"
    ending = ", and was pruned" if trial.is_pruned else ""
    return f"Trial {trial.number} {score} on {STAGES[len(trial.results) - 1].name}{ending}: {values}"


def _score(trial: Trial) -> float | None:
    scores = [each.score for each in trial.results[-1] if each.score is not None] if trial.results else []
    return statistics.fmean(scores) if scores and not trial.breaks_limits else None


def trials_table(trials: Sequence[Trial]) -> pd.DataFrame:
    """The best trial comes first."""
    return pd.DataFrame([shareable(_row(trial)) for trial in ranked(trials)])


def _row(trial: Trial) -> Mapping[str, Any]:
    last = trial.results[-1] if trial.results else []
    return {
        "trial": trial.number,
        "state": trial.state,
        "stage": STAGES[len(trial.results) - 1].name if last else "",
        "score": _score(trial),
        "violation": max((each.violation for each in last), default=None),
        **{name: shown(value) if isinstance(value, list) else value for name, value in trial.values.items()},
        "error": trial.error,
    }


def write_table(table: pd.DataFrame, path: Path) -> None:
    as_text = table.map(lambda cell: keep_as_text(cell) if isinstance(cell, str) else cell)
    as_text.to_csv(path, index=False, encoding="utf-8", lineterminator="\n")

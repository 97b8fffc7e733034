"""A run with several objectives: its front, the reference point of its hypervolume, and front.csv."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from erl.errors import InputError
from erl.functions.best import require_best
from erl.functions.objective import Objective
from erl.settings.config import Config
from erl.settings.specs import parse_spec
from populations.context import Scores
from populations.front import MOST_OBJECTIVES, Front, FrontRecorder
from trackers.files import write_atomically

FRONT_FILE = "front.csv"
# With no reference point given, it lies this share of their range below the worst of so many random vectors.
SAMPLE_SIZE, _MARGIN = 30, 0.1
_TABLES = {"return": "fitness", "cases": "returns", "behaviour": "behaviour"}


def objective_names(config: Config, objective: Objective) -> list[str]:
    """As nsga2 names them. Empty unless there are several that depend on the vector alone."""
    if "objectives" in objective.widths:
        if objective.widths["objectives"] > MOST_OBJECTIVES:
            raise objective.error(f"may have {MOST_OBJECTIVES} objectives at most. Return more as its cases")
        return ["cases"]
    spec = parse_spec(config.selection) if isinstance(config.selection, str) else None
    if not spec or spec.name != "nsga2":
        return []
    names = [name.strip() for name in str(spec.options.get("objectives")).split("+")]
    widths = [(objective.widths | {"return": 1}).get(name.lstrip("-"), 0) for name in names]
    is_known = all(widths) and all(name.lstrip("-") in _TABLES for name in names)
    return names if is_known and 2 <= sum(widths) <= MOST_OBJECTIVES else []


class ParetoRecord:
    """Without the objective's own reference point, it comes from `sample`, which is the same in every run."""

    columns = ("hypervolume", "front_size")

    def __init__(self, names: list[str], objective: Objective, sample: Scores) -> None:
        self._names, self.recorder = names, FrontRecorder()
        values = self._objectives(sample)
        count, values = values.shape[1], values[np.isfinite(values).all(axis=1)]
        remedy = f"as ,reference={[-1.0] * count}: for each objective, a value below all that matter"
        if objective.reference is not None:
            try:
                self.reference = np.full(count, objective.reference, float)
            except (TypeError, ValueError):
                self.reference = np.full(count, np.nan)
            if not np.isfinite(self.reference).all():
                raise objective.error(f"has {count} objectives. Give their reference point {remedy}")
        elif len(values):
            worst, widths = values.min(axis=0), np.ptp(values, axis=0)
            self.reference = worst - _MARGIN * np.where(widths > 0, widths, 1.0)
        else:
            raise objective.error(
                f"gave only NaN for random vectors. Give the hypervolume's reference point {remedy}"
            )

    def _objectives(self, scores: Scores) -> np.ndarray:
        tables = [getattr(scores, _TABLES[name.lstrip("-")]) for name in self._names]
        return np.column_stack(
            [-each if name[0] == "-" else each for name, each in zip(self._names, tables, strict=True)]
        )

    def add(self, genomes: np.ndarray, scores: Scores) -> None:
        self.recorder.add(self._objectives(scores), genomes, np.isfinite(scores.feasible_fitness))

    def row(self) -> dict[str, Any]:
        front = self.recorder.front()
        return {"hypervolume": front.hypervolume(self.reference), "front_size": len(front)} if front else {}

    def save(self, folder: Path, synced: bool) -> None:
        if not (front := self.recorder.front()):
            return
        header = [f"objective_{index}" for index in range(front.objectives.shape[1])]
        header += [f"gene_{index}" for index in range(front.genomes.shape[1])]
        rows = (a + b for a, b in zip(front.objectives.tolist(), front.genomes.tolist(), strict=True))
        lines = [",".join(header), *(",".join(map(repr, row)) for row in rows), ""]
        write_atomically(folder / FRONT_FILE, "\n".join(lines).encode(), synced)


def load_front(folder: Path) -> Front:
    if not (file := folder / FRONT_FILE).is_file():
        raise InputError(f"{folder} has no front. Only a run on a function with several objectives has one.")
    header, _, rows = file.read_text(encoding="utf-8-sig").partition("\n")
    try:
        table, count = np.loadtxt(io.StringIO(rows), delimiter=",", ndmin=2), header.count("objective_")
    except ValueError as error:
        raise InputError(f"{file} is not as the run wrote it ({error}). Restore a copy.") from None
    return Front(table[:, :count], table[:, count:].astype(require_best(folder).vector.dtype))

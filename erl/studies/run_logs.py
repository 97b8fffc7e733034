"""Reading what a study's runs have left, and what that says of each problem."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from erl import storage
from erl.masking import shareable
from erl.runs.folder import RunFolder
from erl.studies.infeasible import least_violation
from erl.studies.study import PlannedRun, Study
from trackers.reading import read_log
from trackers.studies.results import Problem, RunResult

# As in the BBOB and CEC competitions. Smaller errors differ mostly by how a function rounds.
_PRECISION = 1e-8


def read_runs(
    study: Study, runs: list[PlannedRun], errors: Mapping[str, str], labels: Mapping[str, str]
) -> tuple[list[RunResult], dict[str, Problem]]:
    """The runs by problem and variant, and the problems, all under their `labels`."""
    results, problems, variants = [], {}, list(study.variants)
    for env in study.envs:
        own = sorted((run for run in runs if run.env == env), key=lambda run: variants.index(run.variant))
        read = [_read_run(RunFolder(study.out / run.folder), run, errors, labels) for run in own]
        results += [result for result, _ in read]
        # A threshold at which runs stop is a test return, whatever else they log.
        stops = any(run.config.stop_at is not None for run in own)
        problems[labels[env]] = _problem([info for _, info in read if info], stops)
    return results, problems


def _read_run(
    folder: RunFolder, run: PlannedRun, errors: Mapping[str, str], labels: Mapping[str, str]
) -> tuple[RunResult, dict[str, Any]]:
    """Also gives what a run on a function has recorded of it."""
    fields: dict[str, Any] = {"progress": None, "error": shareable(errors.get(run.folder, ""))}
    info: dict[str, Any] = {}
    if run.folder not in errors:
        fields["progress"] = read_log(folder.path / "progress.csv")
        fields["violation"] = least_violation(folder.path, run.config.frames)
        if run.config.constraint:
            fields |= _under_constraints(fields["progress"])
        info = _function_info(folder) if run.config.objective else {}
        # Under noise the best value seen is luck, and a log that began late lacks the first ones.
        is_exact = (
            info.get("noisy") is False and not info.get("improvements_from") and not info.get("reference")
        )
        if is_exact and (file := folder.path / "improvements.csv").is_file():
            fields |= {"improvements": read_log(file), "instance": info["options"].get("instance", 1)}
    result = RunResult(
        labels[run.variant],
        labels[run.env],
        run.config.seed,
        run.folder,
        limit=run.config.frames,
        engine_version=" and ".join(folder.releases()),
        **fields,
    )
    return result, info


def _under_constraints(progress: pd.DataFrame) -> dict[str, Any]:
    """A return that was earned by breaking a constraint is no score."""
    violations = progress["violation"].dropna().tolist()
    scores = progress["test_return"].where(progress["violation"] == 0)
    return {
        "progress": progress.assign(test_return=scores),
        "violation": violations[-1] or None if violations else None,
    }


def _function_info(folder: RunFolder) -> dict[str, Any]:
    try:
        info = folder.result_info()
    except storage.DamagedFile:
        return {}  # the logs still hold the run's scores
    return info if "genes" in info.get("options", {}) else {}


def _problem(infos: list[dict[str, Any]], stops: bool) -> Problem:
    """Only what holds for every run counts, since a variant may give the function other options."""
    if not infos:
        return Problem()

    def shared(values: list[Any]) -> Any:
        return values[0] if all(each == values[0] for each in values) else None

    has_optimum = all(info.get("optimum") == 0 and info.get("noisy") is False for info in infos)
    is_bbob = has_optimum and all(info["objective"] == "bbob" for info in infos)
    has_front = shared([info.get("reference") for info in infos]) is not None and not stops
    return Problem(
        measure="hypervolume" if has_front else "test_return",
        precision=_PRECISION if has_optimum else 0.0,
        genes=infos[0]["options"]["genes"],
        bbob_function=(shared([info["options"]["function"] for info in infos]) or 0) if is_bbob else 0,
    )

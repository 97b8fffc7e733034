"""The runs on functions, in the format of IOHexperimenter's logger, which IOHanalyzer reads.

ioh's own logger cannot write these afterwards: it counts a run's evaluations only by watching them.
"""

import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trackers.studies.paper import file_stem
from trackers.studies.results import Problem, RunResult

_FORMAT_VERSION = "0.3.18"
_FIRST_OTHER_ID = 101  # clear of BBOB's numbers
_DATE = (1980, 1, 1, 0, 0, 0)  # the same results give the same bytes


def write_iohanalyzer(results: Sequence[RunResult], problems: Mapping[str, Problem], path: Path) -> None:
    """A zip file with a folder per variant. It holds the problems whose runs all logged improvements."""
    numbers = _function_numbers(problems)
    logged: dict[tuple[str, int], dict[str, list[RunResult]]] = {}
    finished = [run for run in results if run.progress is not None]
    # Without the runs that found nothing feasible, say, a variant would seem better than it is.
    incomplete = {run.env for run in finished if run.improvements is None or run.improvements.empty}
    for run in finished:
        if run.env not in incomplete:
            logged.setdefault((run.variant, numbers[run.env]), {}).setdefault(run.env, []).append(run)
    path.unlink(missing_ok=True)
    if not logged:
        return
    with zipfile.ZipFile(path, "w") as archive:
        for (variant, number), by_env in logged.items():
            for name, text in _files(variant, number, by_env, problems).items():
                entry = zipfile.ZipInfo(f"{file_stem(variant)}/{name}", _DATE)
                archive.writestr(entry, text, zipfile.ZIP_DEFLATED)


def _function_numbers(problems: Mapping[str, Problem]) -> dict[str, int]:
    """A BBOB function keeps its number in every dimension, unless the study has it twice in one."""
    numbers, taken = {}, set[tuple[int, int]]()
    for index, (env, problem) in enumerate(problems.items()):
        is_free = problem.bbob_function and (problem.bbob_function, problem.genes) not in taken
        numbers[env] = problem.bbob_function if is_free else _FIRST_OTHER_ID + index
        taken.add((numbers[env], problem.genes))
    return numbers


def _files(
    variant: str, number: int, by_env: Mapping[str, Sequence[RunResult]], problems: Mapping[str, Problem]
) -> dict[str, str]:
    """One function's description, and a data file for each dimension. Values are minus the scores."""
    files, scenarios, is_bbob = {}, [], number < _FIRST_OTHER_ID
    for env, runs in by_env.items():
        data = f"data_f{number}/IOHprofiler_f{number}_DIM{problems[env].genes}.dat"
        entries, texts = zip(*map(_run, runs), strict=True)
        files[data] = "".join(texts)
        scenarios.append({"dimension": problems[env].genes, "path": data, "runs": entries})
    description = {
        "version": _FORMAT_VERSION,
        "suite": "BBOB" if is_bbob else "unknown_suite",
        "function_id": number,
        "function_name": f"f{number}" if is_bbob else next(iter(by_env)),
        "maximization": False,
        "algorithm": {"name": variant, "info": "erl-engine"},
        "attributes": ["evaluations", "raw_y"],
        "scenarios": scenarios,
    }
    return {f"IOHprofiler_f{number}.json": json.dumps(description, indent=1)} | files


def _run(run: RunResult) -> tuple[dict[str, Any], str]:
    assert run.improvements is not None and run.progress is not None
    frames, values = run.improvements["frames"].tolist(), (0.0 - run.improvements["fitness"]).tolist()
    used = int(run.progress["frames"].iloc[-1])
    entry = {"instance": run.instance, "evals": used, "best": {"evals": frames[-1], "y": values[-1], "x": []}}
    # Readers take a run's length from its last line.
    points = [*zip(frames, values, strict=True), *([(used, values[-1])] if used > frames[-1] else [])]
    return entry, "evaluations raw_y\n" + "".join(f"{count} {value!r}\n" for count, value in points)

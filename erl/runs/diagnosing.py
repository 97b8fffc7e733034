"""Diagnosing the run in a folder, whatever its kind."""

import math
from pathlib import Path

from erl.diagnosis import environments, objectives
from erl.diagnosis.findings import Diagnosis
from erl.diagnosis.run_state import Log, RunState
from erl.errors import InputError
from erl.runs.folder import RunFolder
from erl.settings.config import Config
from erl.settings.stored import placeholders, stored_settings
from trackers.reading import LogError, read_rows


def diagnose(folder: str | Path) -> Diagnosis:
    """How a run stands, and why it is not learning if it is not. It may be running, and may be anyone's."""
    run_folder = RunFolder(Path(folder).expanduser())
    config, is_live = run_folder.read_config(), run_folder.is_live()

    def log(name: str) -> Log:
        return Log(file := run_folder.given / f"{name}.csv", read_rows(file))

    try:
        frames = run_folder.logged_frames()[0]
        run = RunState(run_folder.given, config, run_folder.result_info(), frames, is_live, log)
        if not frames and not is_live:
            run.progress["frames"]  # if the log is damaged, this says how
        return _diagnosis_of(run)
    except LogError as error:
        raise InputError(str(error)) from None


def closing_findings(folder: Path, config: Config, frames: int, program: str | None) -> str:
    """The findings of a run that this process has just ended, in words. Empty if there are none."""
    run_folder = RunFolder(folder)

    def log(name: str) -> Log:
        """From its spare, which no editor has saved."""
        return Log(file := run_folder.spare_log(name), read_rows(file))

    run = RunState(folder, config, run_folder.result_info(), frames, is_live=False, log=log)
    try:
        return _diagnosis_of(run).findings_text(program)
    except LogError:
        return ""  # the spares were deleted, which is no reason for the run to fail


def _diagnosis_of(run: RunState) -> Diagnosis:
    standing = f"{run.folder} {run.standing}."
    if not (run.frames and math.isfinite(run.champion.get("test_return", math.nan))):
        return Diagnosis(run.folder, f"{standing} It has no test score yet, so it is too early to judge.")
    if not run.config.objective:
        summary, findings = environments.examine(run)
    elif "test_samples" in run.champion:
        summary, findings = objectives.examine_data(run)
    else:
        summary, findings = objectives.examine_function(run)
    objects = placeholders(stored_settings(run.config)) if findings else []
    return Diagnosis(run.folder, f"{standing} {summary}", tuple(findings), tuple(objects))

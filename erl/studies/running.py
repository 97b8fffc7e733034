"""A study from start to end: check it, execute what is missing, and write the results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.console import Console
from rich.text import Text

from erl.errors import disk_errors
from erl.masking import masking_errors
from erl.runs.folder import RunFolder
from erl.runs.mirrors import are_mirrors_behind
from erl.runs.training import is_done
from erl.settings.config import Config
from erl.studies.digests import data_digests, file_digests
from erl.studies.display import StudyDisplay
from erl.studies.dry_run import DryRun
from erl.studies.execution import Event, Executor, Failed, Finished, Progressed, in_this_process
from erl.studies.fingerprint import Fingerprints
from erl.studies.infeasible import least_violation
from erl.studies.local import OnThisMachine
from erl.studies.manifest import Manifest
from erl.studies.on_ray import OnRay
from erl.studies.results import write_results
from erl.studies.study import PlannedRun, Study

if TYPE_CHECKING:
    from trackers.studies.results import Comparison

_log = logging.getLogger("erl")


def compare(*, jobs: int | None = None, rerun_changed: bool = False, **settings: Any) -> "Comparison":
    """Run a study without printing. `settings` are the keys of a study file; operators may be callables.

    The result's `runs`, `summary`, `pairs`, `overall`, `improvement`, `curves`, `ranks`, `ert` and `ecdf`
    are pandas tables.
    """
    study = Study.from_settings(settings)
    return run_study(study, executor_for(study, jobs), Console(quiet=True), rerun_changed=rerun_changed)


def executor_for(study: Study, jobs: int | None) -> Executor:
    return OnRay(jobs) if study.shared.get("ray") else OnThisMachine(jobs)


class Completed(NamedTuple):
    runs: list[PlannedRun]
    """With the settings that the probes found, and any that the folder keeps."""
    fingerprints: Fingerprints
    errors: dict[str, str]
    """A message for each run that failed, by its folder."""


@masking_errors()
def run_study(
    study: Study,
    execute: Executor,
    console: Console,
    *,
    rerun_changed: bool = False,
    dry_run: DryRun | None = None,
) -> "Comparison":
    dry_run, planned = dry_run or DryRun(), study.runs()
    metric, thresholds = study.scoring(planned)
    runs, fingerprints, errors = complete_runs(study.out, planned, dry_run, execute, console, rerun_changed)
    with _writing_to(study.out):
        return write_results(study, runs, errors, metric, dry_run.thresholds() | thresholds, fingerprints)


def complete_runs(
    folder: Path,
    planned: list[PlannedRun],
    dry_run: DryRun,
    execute: Executor,
    console: Console,
    rerun_changed: bool = False,
) -> Completed:
    """Check the runs, and execute those that the folder does not hold in full."""
    runs, fingerprints = dry_run.resolve(planned)
    with _writing_to(folder):
        manifest = Manifest(folder)
        if kept := manifest.settings_to_keep(runs, fingerprints):
            todays, (runs, fingerprints) = fingerprints, dry_run.resolve(planned, kept)
            _tell_of_kept_settings(todays, fingerprints)
        manifest.admit(runs, fingerprints, rerun_changed)
        pending = [run for run in runs if not _is_finished(run.config, RunFolder(folder / run.folder))]
        console.print(
            Text(f"{len(runs)} runs: {len(runs) - len(pending)} already finished, {len(pending)} to do.")
        )
        execute = in_this_process if dry_run.needs_this_process else execute
        try:
            return Completed(runs, fingerprints, _execute(pending, execute, manifest, fingerprints, console))
        except KeyboardInterrupt as stop:
            stop.add_note("The same command continues the study.")
            raise


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    with RunFolder(folder).locked(), disk_errors(folder, "The same command continues the study."):
        yield


def _tell_of_kept_settings(todays: Fingerprints, used: Fingerprints) -> None:
    names = {
        name
        for key, fingerprint in used.items()
        for name, value in fingerprint.settings.items()
        if value != todays[key].settings[name]
    }
    _log.warning(
        "This study keeps the %s that it began with; a new one would differ.", ", ".join(sorted(names))
    )


def _is_finished(config: Config, folder: RunFolder) -> bool:
    if least_violation(folder.path, config.frames) is not None:
        return True
    frames, score, violation = folder.logged_frames()
    if not is_done(config, frames, score, violation) or are_mirrors_behind(folder, config):
        return False
    # One that reached its return under a lower limit may have done so in a generation which that cut short.
    return frames == config.frames or folder.read_config().frames == config.frames


def _execute(
    runs: list[PlannedRun],
    execute: Executor,
    manifest: Manifest,
    fingerprints: Fingerprints,
    console: Console,
) -> dict[str, str]:
    """Returns a message for each run that failed, by its folder."""
    errors: dict[str, str] = {}
    begun: set[int] = set()

    def report(index: int, event: Event) -> None:
        run = runs[index]
        if index not in begun or not isinstance(event, Progressed):
            begun.add(index)
            for name in manifest.note_data(data_digests(run.config)):
                _log.warning("%s changed while the study ran. If the runs read it, they are not alike.", name)
        if (
            isinstance(event, Finished)
            and file_digests(run.config) != fingerprints[run.variant, run.env].files
        ):
            manifest.forget(run)
            event = Failed("Its code was edited while the study ran, so its result is not used.")
        if isinstance(event, Failed):
            manifest.record_failure(run, event)
            errors[run.folder] = event.message
        display.show(index, event)

    if runs:
        with StudyDisplay(runs, console) as display:
            execute([run.config for run in runs], report)
    return errors

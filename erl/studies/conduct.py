"""A study from start to end: check it, execute what is missing, and write the results."""

from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from erl.errors import disk_errors
from erl.masking import masking_errors, shareable
from erl.runs.folder import RunFolder
from erl.runs.training import is_done
from erl.settings.config import Config
from erl.studies.display import StudyDisplay
from erl.studies.execution import Event, Executor, Failed, Finished, in_this_process
from erl.studies.fingerprints import file_fingerprints
from erl.studies.former_defaults import with_former_defaults
from erl.studies.ledger import Ledger, Recipes
from erl.studies.on_ray import OnRay
from erl.studies.rehearsal import Rehearsal
from erl.studies.side_by_side import SideBySide
from erl.studies.study import PlannedRun, Study
from trackers.reading import read_log
from trackers.text_table import TextTable

if TYPE_CHECKING:
    from trackers.studies.tables import Comparison


def compare(*, jobs: int | None = None, rerun_changed: bool = False, **settings: Any) -> "Comparison":
    """Run a study without printing. `settings` are the keys of a study file; operators may be callables.

    The result's `runs`, `summary`, `pairs`, `overall`, `improvement` and `curves` are pandas tables.
    """
    study = Study.from_settings(settings)
    return conduct(study, executor_for(study, jobs), Console(quiet=True), rerun_changed=rerun_changed)


def executor_for(study: Study, jobs: int | None) -> Executor:
    return OnRay(jobs) if study.shared.get("ray") else SideBySide(jobs)


@masking_errors()
def conduct(
    study: Study, execute: Executor, console: Console, *, rerun_changed: bool = False
) -> "Comparison":
    rehearsal = Rehearsal()
    runs, recipes = rehearsal.settle(study.runs())
    metric, thresholds = study.scoring(runs)
    with RunFolder(study.out).locked(), disk_errors(study.out, "The same command continues the study."):
        ledger = Ledger(study.out)
        runs, recipes = with_former_defaults(runs, recipes, ledger, partial(rehearsal.settle, study.runs()))
        ledger.admit(runs, recipes, rerun_changed)
        pending = [run for run in runs if not _is_finished(run.config, RunFolder(study.out / run.folder))]
        console.print(
            Text(f"{len(runs)} runs: {len(runs) - len(pending)} already finished, {len(pending)} to do.")
        )
        try:
            errors = _execute(
                pending, in_this_process if rehearsal.must_stay else execute, ledger, recipes, console
            )
        except KeyboardInterrupt as stop:
            stop.add_note("The same command continues the study.")
            raise
        return _write_results(study, runs, errors, metric, rehearsal.thresholds() | thresholds, recipes)


def _is_finished(config: Config, folder: RunFolder) -> bool:
    frames, score = folder.logged_frames()
    if not is_done(config, frames, score):
        return False
    # One that reached its return under a lower limit may have done so in a generation which that cut short.
    return frames == config.frames or folder.read_config().frames == config.frames


def _execute(
    runs: list[PlannedRun], execute: Executor, ledger: Ledger, recipes: Recipes, console: Console
) -> dict[str, str]:
    """Returns a message for each run that failed, by its folder."""
    errors = {}

    def report(index: int, event: Event) -> None:
        run = runs[index]
        if (
            isinstance(event, Finished)
            and file_fingerprints(run.config) != recipes[run.variant, run.env]["files"]
        ):
            ledger.disown(run)
            event = Failed("Its code was edited while the study ran, so its result is not used.")
        if isinstance(event, Failed):
            ledger.record_failure(run, event)
            errors[run.folder] = event.message
        display.show(index, event)

    if runs:
        with StudyDisplay(runs, console) as display:
            execute([run.config for run in runs], report)
    return errors


def _write_results(
    study: Study,
    runs: list[PlannedRun],
    errors: dict[str, str],
    metric: str,
    thresholds: dict[str, float],
    recipes: Recipes,
) -> "Comparison":
    # Child processes import this package too, and must not pay for scipy and matplotlib.
    from trackers.studies.page import write_report
    from trackers.studies.tables import RunResult, compare_runs

    results, labels = [], _labels(study.envs) | _labels(study.variants)
    for run in sorted(
        runs, key=lambda run: (study.envs.index(run.env), list(study.variants).index(run.variant))
    ):
        log = None if run.folder in errors else read_log(study.out / run.folder / "progress.csv")
        error, config = shareable(errors.get(run.folder, "")), run.config
        results.append(
            RunResult(
                labels[run.variant], labels[run.env], config.seed, run.folder, log, error, config.frames
            )
        )
    comparison = compare_runs(
        results, metric=metric, thresholds={labels[env]: each for env, each in thresholds.items()}
    )
    comparison.save(study.out)
    settings = [table for env in study.envs for table in _settings_tables(study, env, recipes, labels)]
    write_report(comparison, study.out / "report.html", title=study.out.resolve().name, settings=settings)
    return comparison


def _labels(names: Collection[str]) -> dict[str, str]:
    """Results are shared, so they name no folder of this machine. Files of the same name are numbered."""
    short = [shareable(name) for name in names]
    return {
        name: label if short.count(label) == 1 else f"{label} ({short[: index + 1].count(label)})"
        for index, (name, label) in enumerate(zip(names, short, strict=True))
    }


def _settings_tables(study: Study, env: str, recipes: Recipes, labels: dict[str, str]) -> list[TextTable]:
    settings = {labels[variant]: shareable(recipes[variant, env]["settings"]) for variant in study.variants}
    first = next(iter(settings.values()))
    differing = [name for name in first if any(each[name] != first[name] for each in settings.values())]
    own = [
        [variant, "; ".join(f"{name} = {each[name]}" for name in differing)]
        for variant, each in settings.items()
    ]
    shared = [[name, str(value)] for name, value in first.items() if name not in differing]
    return [
        TextTable(
            f"{labels[env]}: what differs between the variants",
            ["variant", "settings"],
            own if differing else [],
        ),
        TextTable(f"{labels[env]}: what they share", ["setting", "value"], shared),
    ]

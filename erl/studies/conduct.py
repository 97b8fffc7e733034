"""A study from start to end: check it, execute what is missing, and write the results."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from erl.assembly import assemble
from erl.errors import InputError
from erl.rollout.jobs import TEST, TRAIN
from erl.runs.folder import RunFolder
from erl.studies.display import StudyDisplay
from erl.studies.execution import Event, Executor, Failed, Finished
from erl.studies.fingerprints import file_fingerprints, object_fingerprints
from erl.studies.former_defaults import kept_defaults
from erl.studies.ledger import Ledger, Recipes, lasting_settings
from erl.studies.on_ray import OnRay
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


def conduct(
    study: Study, execute: Executor, console: Console, *, rerun_changed: bool = False
) -> "Comparison":
    runs = study.runs()
    recipes, registered_thresholds = _rehearse(runs)
    with RunFolder(study.out).locked():
        ledger = Ledger(study.out)
        if kept := kept_defaults(runs, recipes, ledger):
            runs = [
                replace(run, config=run.config.replace(**kept.get((run.variant, run.env), {})))
                for run in runs
            ]
            given = {key: recipe["given"] for key, recipe in recipes.items()}
            recipes = {key: recipe | {"given": given[key]} for key, recipe in _rehearse(runs)[0].items()}
        ledger.admit(runs, recipes, rerun_changed)
        logged = {run.folder: RunFolder(study.out / run.folder).logged_frames() for run in runs}
        pending = [run for run in runs if logged[run.folder] != (run.config.frames, True)]
        console.print(
            Text(f"{len(runs)} runs: {len(runs) - len(pending)} already finished, {len(pending)} to do.")
        )
        try:
            errors = _execute(pending, execute, ledger, recipes, console)
        except KeyboardInterrupt as stop:
            stop.add_note("The same command continues the study.")
            raise
        return _write_results(study, runs, errors, registered_thresholds | study.thresholds, recipes)


def _rehearse(runs: list[PlannedRun]) -> tuple[Recipes, dict[str, float]]:
    """Build each variant on each environment once, so that bad input stops the study before it starts.

    Returns the recipes, and Gymnasium's reward threshold for each task that is played as registered.
    """
    recipes: Recipes = {}
    thresholds: dict[str, set[float | None]] = {}
    for run in runs:
        if (run.variant, run.env) in recipes:
            continue
        try:
            objects = object_fingerprints(run.config)
            # On a cluster the device is a node's, and this machine need not have one.
            engine = assemble(run.config.replace(device="cpu") if run.config.ray else run.config)
        except InputError as error:
            raise InputError(f"Variant {run.variant!r} on {run.env}: {error}") from error
        settings = lasting_settings(engine.config.replace(device=run.config.device))
        files = file_fingerprints(run.config)
        given = {name: value for name, value in lasting_settings(run.config).items() if name in run.given}
        recipe = {"settings": settings, "given": given, "files": files, "objects": objects}
        recipes[run.variant, run.env] = recipe
        task = engine.tasks.get(TEST, engine.tasks[TRAIN])
        spec = task.source.registered
        as_registered = spec and spec.max_episode_steps == task.step_cap and not task.source.kwargs
        thresholds.setdefault(run.env, set()).add(spec.reward_threshold if spec and as_registered else None)
    agreed = {env: values.pop() for env, values in thresholds.items() if len(values) == 1}
    return recipes, {env: value for env, value in agreed.items() if value is not None}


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
    thresholds: dict[str, float],
    recipes: Recipes,
) -> "Comparison":
    # Child processes import this package too, and must not pay for scipy and matplotlib.
    from trackers.studies.page import write_report
    from trackers.studies.tables import RunResult, compare_runs

    results = []
    for run in sorted(
        runs, key=lambda run: (study.envs.index(run.env), list(study.variants).index(run.variant))
    ):
        log = None if run.folder in errors else read_log(study.out / run.folder / "progress.csv")
        results.append(
            RunResult(run.variant, run.env, run.config.seed, run.folder, log, errors.get(run.folder, ""))
        )
    comparison = compare_runs(results, metric=study.metric, thresholds=thresholds)
    comparison.save(study.out)
    settings = [table for env in study.envs for table in _settings_tables(study, env, recipes)]
    write_report(comparison, study.out / "report.html", title=study.out.resolve().name, settings=settings)
    return comparison


def _settings_tables(study: Study, env: str, recipes: Recipes) -> list[TextTable]:
    settings = {variant: recipes[variant, env]["settings"] for variant in study.variants}
    first = next(iter(settings.values()))
    differing = [name for name in first if any(each[name] != first[name] for each in settings.values())]
    own = [
        [variant, "; ".join(f"{name} = {each[name]}" for name in differing)]
        for variant, each in settings.items()
    ]
    shared = [[name, str(value)] for name, value in first.items() if name not in differing]
    return [
        TextTable(
            f"{env}: what differs between the variants", ["variant", "settings"], own if differing else []
        ),
        TextTable(f"{env}: what they share", ["setting", "value"], shared),
    ]

"""A tuning from start to end: the default's runs, the search, the test on fresh seeds, and the configs."""

import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from erl import storage
from erl.demonstrations.sources import with_full_path
from erl.errors import InputError, RunError, disk_errors
from erl.masking import masked, masking_errors
from erl.runs.folder import RunFolder
from erl.settings.config import Config
from erl.settings.stored import stored_settings, to_toml
from erl.studies.dry_run import DryRun
from erl.studies.manifest import RunsChanged
from erl.studies.running import complete_runs, executor_for, run_study
from erl.studies.study import PlannedRun, Study
from erl.studies.tuning import display
from erl.studies.tuning.search import TRIALS_PER_ROUND, Search
from erl.studies.tuning.space import Settings, Space
from erl.studies.tuning.trials import STAGES, TRIALS_FILE, Trial, TrialFile, best_trial
from erl.studies.tuning.verdict import DEFAULT, verdict_on
from trackers.studies.significance import RANK_SUM, fewest_seeds

if TYPE_CHECKING:
    import pandas as pd

    from trackers.studies.results import Comparison

BEST_FILE, CANDIDATE_FILE, TABLE_FILE = "best.toml", "candidate.toml", "trials.csv"
CONFIRMATION = "confirmation"
_DEFAULTS = {"trials": 32, "seeds": 10, "out": "studies/tuning", "ranges": {}}
_MOST_TRIALS = _MOST_SEEDS = 10_000
_FIRST_FRESH_SEED = 1000


@dataclass(frozen=True)
class Tuning:
    """What a tuning found."""

    folder: Path
    beats_default: bool
    verdict: str
    config: Config = field(repr=False)
    """That of best.toml: the best trial's if it beat the default, and else the default's."""
    values: dict[str, Any]
    """The best trial's, whether it beat the default or not. Empty if no trial kept the limits."""
    trials: "pd.DataFrame" = field(repr=False)
    comparison: "Comparison | None" = field(repr=False)


@masking_errors()
def run_tuning(from_file: Settings, typed: Settings, jobs: int | None, console: Console) -> Tuning:
    """Both have training settings, and the keys trials, seeds, ranges and out. `typed` takes precedence."""
    tuner = _Tuner(from_file | typed, typed, jobs, console)
    folder = tuner.folder
    existing = [name for name in (BEST_FILE, CANDIDATE_FILE, TABLE_FILE) if (folder / name).exists()]
    if existing and not (folder / TRIALS_FILE).exists():
        raise InputError(f"{folder} has {existing[0]}, which a tuning would overwrite. Choose another --out.")
    with RunFolder(folder).locked(), disk_errors(folder, "The same command continues the tuning."):
        try:
            return tuner.run()
        except RunsChanged as error:
            raise InputError(f"{error.cause} Put that back, or choose another --out.") from None


class _Tuner:
    """Making one checks all that the user gave, and writes nothing."""

    def __init__(self, given: Settings, typed: Settings, jobs: int | None, console: Console) -> None:
        own = {name: given.get(name, default) for name, default in _DEFAULTS.items()}
        self._settings = {name: value for name, value in given.items() if name not in (*own, "time_limit")}
        self._config = config = Config(**self._settings, time_limit=given.get("time_limit"))
        if not config.objective:  # a run's own config.toml spells out that it has none
            self._settings.pop("objective", None)
        self._deadline = time.monotonic() + (config.time_limit or math.inf)
        self._budget = _count("trials", own["trials"], 1, _MOST_TRIALS)
        fresh_seeds = _count("seeds", own["seeds"], fewest_seeds(RANK_SUM, 1), _MOST_SEEDS)
        keys = {"variants": {DEFAULT: {}}, "seed": config.seed, "seeds": STAGES[-1].seeds, "out": own["out"]}
        study = replace(Study.from_settings(self._settings | keys), keeps_training_defaults=True)
        if len(study.envs) > 1:
            raise InputError(f"{config.objective} is a whole suite. Choose one of its functions to tune on.")
        self.folder, first = study.out, config.seed + _FIRST_FRESH_SEED
        self._search_study = replace(study, out=study.out / "search")
        self._fresh_study = replace(
            study, out=study.out / CONFIRMATION, seeds=list(range(first, first + fresh_seeds))
        )
        self._execute, self._per_round = executor_for(study, jobs), max(TRIALS_PER_ROUND, jobs or 0)
        self._console, self._bars = console, console if console.is_terminal else Console(quiet=True)
        self._dry_run = DryRun()
        self._space = Space(self._settings, typed, own["ranges"], self._resolved)

    def run(self) -> Tuning:
        file = TrialFile(self.folder, self._command())
        trials = file.read()
        display.ranges_table(self._space).print(self._console)
        self._run_the_default()
        done = f" {len(trials)} have been begun." if trials else ""
        self._say(
            f"Searching, with up to {self._budget} trials of {self._config.frames:,} frames a run.{done}"
        )
        search = Search(
            self._search_study, self._config.frames, self._space, file, self._complete, self._show
        )
        search.run(trials, self._budget, self._per_round, self._deadline)
        table = display.trials_table(trials)
        display.write_table(table, self.folder / TABLE_FILE)
        if all(trial.error for trial in trials):
            raise RunError(f"Every trial failed. The first did so with: {trials[0].error}")
        return self._conclude(best_trial(trials), table)

    def _run_the_default(self) -> None:
        """The last test needs these runs anyway. Made first, they show a broken or changed task at once."""
        runs = self._fresh_study.runs()
        self._say(f"\nTraining the default on {len(runs)} seeds, to test the best trial against.")
        if len(errors := self._complete(self._fresh_study, runs)) == len(runs):
            raise RunError(f"The default's runs failed, so nothing was tuned: {errors[runs[0].folder]}")

    def _conclude(self, best: Trial | None, table: "pd.DataFrame") -> Tuning:
        changes, comparison, wins = {}, None, False
        if best is None:
            verdict = "No trial beats the default: each one failed, broke the limits or was pruned early."
            (self.folder / CANDIDATE_FILE).unlink(missing_ok=True)
        else:
            changes = self._space.settings_for(best.values)
            display.best_values_table(self._space, best).print(self._console)
            self._say("\nTraining it on the default's seeds, which the search has not used.")
            study = replace(self._fresh_study, variants={best.name: changes, DEFAULT: {}})
            comparison = run_study(study, self._execute, self._bars, dry_run=self._dry_run)
            wins, verdict = verdict_on(comparison)
            self._write_config(CANDIDATE_FILE, changes, verdict)
        changes = changes if wins else {}
        self._write_config(BEST_FILE, changes, verdict + ("" if wins else " This file keeps the default."))
        config = Config(**self._settings | changes)
        return Tuning(self.folder, wins, verdict, config, best.values if best else {}, table, comparison)

    def _command(self) -> dict[str, Any]:
        own = {name: masked(str(values)) for name, values in self._space.own.items()}
        shared = {name: getattr(self._config, name) for name in ("frames", "seed", "stop_at")}
        ranges = {"--range": own, "list of tuned settings": sorted(self._space.ranges)}
        return {"task": self._search_study.envs[0]} | shared | ranges

    def _planned(self, changes: Settings) -> Config:
        Config(**self._settings | changes)  # its error is plainer than a study's
        return replace(self._search_study, variants={DEFAULT: changes}, seeds=[0]).runs()[0].config

    def _resolved(self, changes: Settings) -> Config:
        return self._dry_run.resolved(self._planned(changes))

    def _complete(self, study: Study, runs: list[PlannedRun]) -> dict[str, str]:
        return complete_runs(study.out, runs, self._dry_run, self._execute, self._bars).errors

    def _write_config(self, name: str, changes: Settings, comment: str) -> None:
        """It has only the user's settings and the trial's, with full paths, so that it trains anywhere."""
        config = with_full_path(self._planned(changes).replace(seed=self._config.seed))
        if config.init_policy:
            config = config.replace(init_policy=Path(config.init_policy).resolve())
        stored = stored_settings(config)
        text = to_toml({each: stored[each] for each in self._settings | changes if each in stored})
        storage.write_atomically(self.folder / name, f"# {comment}\n{text}".encode())

    def _show(self, trial: Trial) -> None:
        self._say(display.trial_line(trial))

    def _say(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)


def _count(name: str, value: Any, least: int, most: int) -> int:
    if not (str(value).isdecimal() and least <= int(value) <= most):
        raise InputError(f"{name} is {value!r}. Give a whole number from {least} to {most:,}.")
    return int(value)

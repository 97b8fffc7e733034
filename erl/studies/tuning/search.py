"""The search, in rounds. A round adds new trials, and takes every running trial through its next stage."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from erl.errors import InputError, RunError
from erl.runs.folder import RunFolder
from erl.settings.subjects import ON_DATA, subject_of
from erl.studies.run_logs import read_runs
from erl.studies.study import PlannedRun, Study
from erl.studies.tuning.sampling import new_trials
from erl.studies.tuning.space import Space
from erl.studies.tuning.trials import STAGES, Result, Trial, TrialFile, prune
from trackers.studies.tables import scores_of_runs

TRIALS_PER_ROUND = 8


@dataclass(frozen=True)
class Search:
    study: Study
    """It has the user's settings, and the folder and the seeds of the trials' runs."""
    frames: int
    space: Space
    file: TrialFile
    complete: Callable[[Study, list[PlannedRun]], dict[str, str]]
    """Brings runs to their end, and gives the errors of those that failed, by folder."""
    show: Callable[[Trial], None]
    """Gets each trial when it ends."""

    def run(self, trials: list[Trial], budget: int, per_round: int, deadline: float) -> None:
        """Add to `trials` until there are `budget` of them, or until the `deadline`, by `time.monotonic`."""
        while True:
            count = min(per_round, budget - len(trials))
            # A round that was interrupted has had its new trials.
            has_new = any(trial.state == "running" and not trial.results for trial in trials)
            if count > 0 and not has_new and (not trials or time.monotonic() < deadline):
                trials += new_trials(self.space.ranges, trials, count, self.study.seeds[0])
                self.file.write(trials)
            if not (running := [trial for trial in trials if trial.state == "running"]):
                return
            self._advance(running)
            prune(trials)
            self.file.write(trials)
            for trial in running:
                if trial.state != "running":
                    self.show(trial)
                if trial.state in ("pruned", "complete"):
                    self._delete_checkpoints(trial)

    def _advance(self, trials: list[Trial]) -> None:
        planned: dict[int, list[PlannedRun]] = {}
        for trial in trials:
            try:
                self.space.check(trial.values)  # values that are sound one by one may not fit together
                planned[trial.number] = self._runs(trial, len(trial.results))
            except (InputError, RunError) as error:
                trial.error = str(error)
        errors = self.complete(self.study, [run for runs in planned.values() for run in runs])
        for trial in trials:
            if runs := planned.get(trial.number):
                trial.error = next((errors[run.folder] for run in runs if run.folder in errors), "")
                if not trial.error:
                    trial.results.append(self._results(runs))

    def _runs(self, trial: Trial, stage: int) -> list[PlannedRun]:
        frames = math.ceil(STAGES[stage].share_of_frames * self.frames)
        variants = {trial.name: self.space.settings_for(trial.values) | {"frames": frames}}
        return replace(self.study, variants=variants, seeds=self.study.seeds[: STAGES[stage].seeds]).runs()

    def _results(self, runs: list[PlannedRun]) -> list[Result]:
        first = runs[0]
        metric, thresholds = self.study.scoring(runs)
        if subject_of(first.config.objective) in ON_DATA and metric == "test_return":
            # The test rows may be the same for every seed, so they must have no part in the choice.
            infos = (RunFolder(self.study.out / run.folder).result_info() for run in runs)
            return [Result(-float(info["validation_loss"])) for info in infos]
        study = replace(self.study, variants={first.variant: {}})
        results, problems = read_runs(study, runs, {}, {name: name for name in (first.env, first.variant)})
        scores = scores_of_runs(results, metric, thresholds, problems[first.env])
        return [
            Result(float(score)) if result.violation is None else Result(None, result.violation)
            for score, result in zip(scores, results, strict=True)
        ]

    def _delete_checkpoints(self, trial: Trial) -> None:
        """They hold the replay buffer, and a trial that has ended is never continued."""
        for run in self._runs(trial, len(trial.results) - 1):
            RunFolder(self.study.out / run.folder).delete_checkpoints()

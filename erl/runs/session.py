"""One process's stretch of a run: the engine, with its logs, checkpoints and runner."""

import logging
import time
from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits

from erl.assembly.earlier import as_it_began
from erl.errors import InputError
from erl.loops import log_rows
from erl.loops.hybrid import Engine
from erl.rollout.jobs import TRAIN, Runner
from erl.runs.advice import Advice
from erl.runs.attendant import Abandoned, Attendant
from erl.runs.checkpoints import Checkpoints
from erl.runs.folder import RunFolder
from erl.runs.stopping import Stopper
from erl.settings.config import AUTO, settings_with
from erl.settings.stored import same_setting
from erl.settings.traits import Trait
from trackers.csv_log import CsvLog

OnGeneration = Callable[[dict[str, Any]], None]

# Automatic checkpoints go by the clock, as only it knows how slow the simulator and the disk are.
# When they fall changes no result.
_CHECKPOINT_SECONDS, _TRAINING_PER_CHECKPOINT = 5, 50
_EDIT_WARNING = "%s was edited, or saved by a spreadsheet. It is restored, and that version is now %s."
_LOCKED_WARNING = "Another program has %s open, so it lacks rows. Close it, and resume to fill it in."
_log = logging.getLogger("erl")


class Session:
    """`settings` are those of config.toml. A checkpoint is only used with those that made it."""

    def __init__(self, engine: Engine, folder: RunFolder, settings: dict[str, Any]) -> None:
        self._engine, self._folder = engine, folder
        self._settings = {
            name: value for name, value in settings.items() if name not in settings_with(Trait.ADJUSTABLE)
        }
        self._logs = {
            name: CsvLog(folder.path / f"{name}.csv", folder.spare_log(name), names)
            for name, names in log_rows.columns(engine).items()
        }
        self._checkpoints = Checkpoints(folder.path / "checkpoints", engine.config.keep_checkpoints)
        self._replay = engine.portfolio.replay if engine.portfolio else None
        task = engine.tasks[TRAIN]
        self._spaces = {"observations": task.observations.leaves, "actions": task.actions.description}
        self._origin = self._next_checkpoint = time.monotonic()
        self._log_starts = {name: (log.contents_at(None), 0) for name, log in self._logs.items()}

    def load(self) -> None:
        """Take up the newest whole checkpoint, if any. Nothing on the disk changes."""
        state = self._checkpoints.latest()
        if state is None:
            return
        for name, old in as_it_began(state["settings"]).items():
            if name in self._settings and not same_setting(name, old, self._settings[name]):
                raise InputError(
                    f"config.toml has {name} = {self._settings[name]!r}, but the run was made with {old!r}. "
                    "Put that back, or start a new run with --config and another --out."
                )
        for name, description in state["spaces"].items():
            if self._spaces[name] != description:
                raise InputError(
                    f"The space of the environment's {name} has changed since this run began. Change it "
                    "back, or start a new run."
                )
        if state["engine"]["frames"] >= self._engine.budget.limit:
            raise too_few_frames(state["engine"]["frames"])
        for name, log in self._logs.items():
            if mark := state["logs"].get(name):
                self._log_starts[name] = log.contents_at(mark), mark[0]
        try:
            self._engine.restore(state["engine"])
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The checkpoint in {self._folder.path} does not fit this erl-engine ({error!r}). Resume it "
                "with the version that its versions.json names."
            ) from error
        if self._replay is not None:
            self._checkpoints.fill(self._replay)
        self._origin = time.monotonic() - state["seconds"]

    def rewind(self) -> None:
        """Make the folder as it was at the loaded checkpoint."""
        # Progress goes first, since its last row is what marks a run as finished.
        for name, log in reversed(self._logs.items()):
            contents, rows = self._log_starts.pop(name)
            if kept := log.set_aside_edits(contents):
                _log.warning(_EDIT_WARNING, log.path, kept.name)
            log.restart(contents, rows)
        self._checkpoints.rewind()
        self._folder.save_policies(self._engine.evaluator.champions, self._engine.evaluator.portable_champion)

    def run(self, runner: Runner, stopper: Stopper, on_generation: OnGeneration | None) -> int:
        """Returns the frames in the logs. An `on_generation` with an `on_steps` also hears of slow steps."""
        engine, budget, advice, attendant = self._engine, self._engine.budget, Advice(self._engine), None
        saved_frames = budget.frames
        mirror = self._folder.mirror_logs() if engine.config.tensorboard else None
        self._next_checkpoint = time.monotonic() + _CHECKPOINT_SECONDS
        if engine.tasks[TRAIN].slow:
            file = self._folder.path / "checkpoints" / "episodes.safetensors"
            runner = attendant = Attendant(runner, stopper, file, getattr(on_generation, "on_steps", None))
            stopper.waits = False
        with threadpool_limits(1):
            while budget.left:
                before = budget.frames
                try:
                    record = engine.generation(runner)
                except Abandoned:
                    assert attendant is not None
                    attendant.save()
                    return before
                advice.after(record)
                self._folder.save_policies(engine.evaluator.champions, engine.evaluator.portable_champion)
                rows = log_rows.rows(engine, record, time.monotonic() - self._origin)
                for name, log in self._logs.items():
                    log.append(rows[name])
                if mirror:
                    mirror.append(rows)

                # The limit shapes the last generation, so a longer run must start before it.
                may_be_last_but_one = budget.left <= 2 * (budget.frames - before)
                stopping = stopper.due
                if budget.left and (stopping or may_be_last_but_one or self._due(saved_frames)):
                    self._save()
                    saved_frames = budget.frames
                if attendant:
                    attendant.next_generation(
                        is_checkpointed=saved_frames == budget.frames or not budget.left
                    )
                if on_generation:
                    on_generation(rows["progress"][0])
                if stopping:
                    break
        for log in self._logs.values():
            if log.is_behind:
                _log.warning(_LOCKED_WARNING, log.path)
        return budget.frames

    def _due(self, saved_frames: int) -> bool:
        engine, every = self._engine, self._engine.config.checkpoint_every
        if every == AUTO:
            return time.monotonic() >= self._next_checkpoint
        return engine.budget.frames - saved_frames >= every

    def _save(self) -> None:
        start = time.monotonic()
        state = {
            "settings": self._settings,
            "spaces": self._spaces,
            "seconds": start - self._origin,
            "logs": {name: log.mark() for name, log in self._logs.items()},
            "engine": self._engine.state(),
        }
        self._checkpoints.save(self._engine.counters.generation, state, self._replay)
        now = time.monotonic()
        self._next_checkpoint = now + max(_CHECKPOINT_SECONDS, _TRAINING_PER_CHECKPOINT * (now - start))


def too_few_frames(taken: int) -> InputError:
    return InputError(f"The run has taken {taken:,} frames already. Give --frames a larger number.")

"""The part of a run that one process plays: a loop, with its logs and checkpoints."""

import logging
import time
from collections.abc import Callable
from typing import Any

from erl.errors import InputError, Stop
from erl.loop import Loop, Row, reaches
from erl.rollout.threads import single_threaded
from erl.runs.checkpoints import Checkpoints
from erl.runs.folder import RunFolder
from erl.runs.mirrors import Mirrors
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

    def __init__(self, loop: Loop, folder: RunFolder, settings: dict[str, Any]) -> None:
        self._loop, self._folder = loop, folder
        adjustable = settings_with(Trait.ADJUSTABLE)
        self._settings = {name: value for name, value in settings.items() if name not in adjustable}
        self._logs = {
            name: CsvLog(folder.path / f"{name}.csv", folder.spare_log(name), names)
            for name, names in loop.columns.items()
        }
        self._checkpoints = Checkpoints(folder.path / "checkpoints", loop.config.keep_checkpoints)
        self._origin = self._next_checkpoint = time.monotonic()
        self._log_starts = {name: (log.contents_at(None), 0) for name, log in self._logs.items()}
        self._held_rows: list[Row] = []

    def load(self) -> None:
        """Take up the newest whole checkpoint, if any. Nothing on the disk changes."""
        state = self._checkpoints.latest()
        if state is None:
            return
        for name, old in state["settings"].items():
            if name in self._settings and not same_setting(name, old, self._settings[name]):
                raise InputError(
                    f"config.toml has {name} = {self._settings[name]!r}, but the run was made with {old!r}. "
                    "Put that back, or start a new run with --config and another --out."
                )
        self._loop.take_spaces(state["spaces"])
        for name, description in state["spaces"].items():
            if self._loop.spaces[name] != description:
                what = "The data" if name == "data" else f"The space of the environment's {name}"
                raise InputError(
                    f"{what} has changed since this run began. Change it back, or start a new run."
                )
        if state["engine"]["frames"] >= self._loop.config.frames:
            raise too_few_frames(state["engine"]["frames"])
        for name, log in self._logs.items():
            if mark := state["logs"].get(name):
                self._log_starts[name] = log.contents_at(mark), mark[0]
        try:
            self._loop.restore(state["engine"])
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The checkpoint in {self._folder.path} does not fit this erl-engine ({error!r}). Resume it "
                "with the version that its versions.json names."
            ) from error
        if self._loop.replay is not None:
            self._checkpoints.fill(self._loop.replay)
        self._held_rows = state.get("held_rows", [])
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
        self._logs["progress"].append(self._held_rows)
        self._loop.save(self._folder.path, is_last=False)

    def run(self, stopper: Stopper, on_generation: OnGeneration | None, brief_seconds: float = 0) -> int:
        """Returns the frames in the logs. A run that ends within `brief_seconds` leaves no checkpoint."""
        loop, config = self._loop, self._loop.config
        frames = saved_frames = loop.frames
        self._next_checkpoint = time.monotonic() + _CHECKPOINT_SECONDS
        with Mirrors(self._folder, config) as mirrors, single_threaded():
            while frames < config.frames and (rows := loop.generation()):
                taken, frames, (row,) = loop.frames - frames, loop.frames, rows["progress"]
                left, is_due = config.frames - frames, stopper.due
                stopping = is_due or reaches(config, row["test_return"], row.get("violation"))
                loop.save(self._folder.path, is_last=stopping or not left)
                row |= self._clock()
                for name, log in self._logs.items():
                    log.append(rows[name])

                # The limit shapes the last generation, so a longer run must start before it.
                may_be_last_but_one = left <= 2 * taken
                is_ending = (stopping or may_be_last_but_one) and row["seconds"] >= brief_seconds
                wants_checkpoint = is_due or is_ending or self._due(saved_frames)
                if left and wants_checkpoint and not loop.is_in_outage:
                    self._save()
                    saved_frames = frames
                loop.logged(is_checkpointed=saved_frames == frames or not left)
                # Whoever sends a signal is waiting, and a slow simulator would overrun the time limit.
                wants_score = is_due and stopper.signal is None and stopper.waits
                try:
                    if on_generation:
                        on_generation(dict(row))
                except Stop:
                    stopping = wants_score = True
                if left and wants_score:
                    rows["progress"] = [self._end_early(row)]
                mirrors.append(rows)  # last, since a tracker cannot replace a row
                if stopping:
                    break
            if frames < config.frames and not reaches(config, *self._folder.logged_frames()[1:]):
                mirrors.ending = "stopped"
        for log in self._logs.values():
            if log.is_behind:
                _log.warning(_LOCKED_WARNING, log.path)
        return frames

    def _clock(self) -> Row:
        seconds = time.monotonic() - self._origin
        speed = self._loop.frames / max(seconds, 1e-9)
        return {"seconds": round(seconds, 3), "frames_per_second": round(speed, 1)}

    def _end_early(self, row: Row) -> Row:
        """The checkpoint comes before the last evaluation, which an unbroken run would not have made.

        Returns the row as the log now has it.
        """
        if not self._loop.is_in_outage:
            self._save(held_row=row)
        scored = self._loop.score()
        self._loop.save(self._folder.path, is_last=True)
        if scored:
            row = scored | self._clock()
            self._logs["progress"].replace_last([row])
        return row

    def _due(self, saved_frames: int) -> bool:
        every = self._loop.config.checkpoint_every
        if every == AUTO:
            return time.monotonic() >= self._next_checkpoint
        return self._loop.frames - saved_frames >= every

    def _save(self, held_row: Row | None = None) -> None:
        """A `held_row`, the last of progress, goes into the checkpoint, so that the log's may change."""
        start = time.monotonic()
        state = {
            "settings": self._settings,
            "spaces": self._loop.spaces,
            "seconds": start - self._origin,
            "logs": {
                name: log.mark(before_last=name == "progress" and held_row is not None)
                for name, log in self._logs.items()
            },
            "engine": self._loop.state(),
        } | ({"held_rows": [held_row]} if held_row else {})
        self._checkpoints.save(self._loop.generations, state, self._loop.replay)
        now = time.monotonic()
        self._next_checkpoint = now + max(_CHECKPOINT_SECONDS, _TRAINING_PER_CHECKPOINT * (now - start))


def too_few_frames(taken: int) -> InputError:
    return InputError(f"The run has taken {taken:,} frames already. Give --frames a larger number.")

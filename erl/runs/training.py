"""Starting and resuming runs."""

import logging
import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from erl import storage
from erl.demonstrations.sources import with_full_path
from erl.errors import InputError, disk_errors
from erl.hybrid.build.learners import moved_learners
from erl.loop import reaches
from erl.masking import masking_errors
from erl.plugins.user_code import chdir_back, naming_imports, prefer_current_folder
from erl.policies.policy import POLICY_FILE, Policy, load_policy
from erl.runs.diagnosing import closing_findings
from erl.runs.folder import RunFolder
from erl.runs.loops import make_loop
from erl.runs.mirrors import Mirrors
from erl.runs.resumed_config import as_found_here, require_objects, with_changes
from erl.runs.session import OnGeneration, Session, too_few_frames
from erl.runs.stopping import Interrupted, Stopper
from erl.settings.config import Config, settings_with
from erl.settings.secrets import remember_secrets
from erl.settings.stored import (
    code_references,
    map_files,
    secret_holders,
    stored_settings,
    with_secrets,
)
from erl.settings.traits import Trait
from trackers.reading import LogError, read_log

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from populations.front import Front

_NO_CHECKPOINT_WARNING = (
    "%s has no checkpoint, so the run is repeated from its start. That is usual if it ended within its first "
    "generation, and the result is the same."
)
_log = logging.getLogger("erl")


@dataclass(frozen=True)
class Run:
    """A run as it stands. `test_return` is None until the first evaluation.

    `violation` is how far the champion is outside the constraints: 0 if it keeps them, None without any.
    """

    folder: Path
    config: Config = field(repr=False)  # it may hold secrets
    frames: int
    test_return: float | None
    _is_trusted: bool = field(default=False, repr=False)
    violation: float | None = field(default=None, kw_only=True)

    @property
    def finished(self) -> bool:
        """Whether it has taken all its frames, or has reached `stop_at`."""
        return self.frames >= self.config.frames or reaches(self.config, self.test_return, self.violation)

    @property
    def policy(self) -> Policy:
        return load_policy(self.folder, self._network, trust=self._is_trusted)

    @property
    def best(self) -> "np.ndarray":
        """The vector that a function's `test_return` belongs to."""
        from erl.functions.best import require_best

        return require_best(self.folder).vector

    @property
    def front(self) -> "Front":
        """The Pareto front of a function with several objectives."""
        from erl.functions.pareto import load_front

        return load_front(self.folder)

    @property
    def model(self) -> Any:
        """The generator or the predictor that a run on data's `test_return` belongs to."""
        from erl.data.loading import load_model

        return load_model(self.folder, self._network, trust=self._is_trusted)

    @property
    def _network(self) -> Any:
        return self.config.network if callable(self.config.network) else None

    def log(self, name: str = "progress") -> "pd.DataFrame":
        """One of progress, learners, population, islands, transfer, probes and improvements."""
        return read_log(self.folder / f"{name}.csv")


def train(config: Config, *, on_generation: OnGeneration | None = None) -> Run:
    """Train to `config.frames`. `on_generation` gets each row of progress.csv as a dict, and may
    raise `Stop`. If it has an `on_steps`, that hears of a slow simulator's steps.
    """
    return _with_warnings(start_run(config, on_generation))


@masking_errors()
def start_run(config: Config, on_generation: OnGeneration | None, brief_seconds: float = 0) -> Run:
    """A run that ends within `brief_seconds` leaves no checkpoint, and is repeated if it is extended."""
    with Stopper(config.time_limit) as stopper, RunFolder.claimed(config) as folder, chdir_back():
        config = with_full_path(map_files(with_secrets(config), Path.resolve))
        if config.init_policy:
            config = config.replace(init_policy=Path(config.init_policy).resolve())
        start = Path.cwd()
        prefer_current_folder()
        loop = make_loop(config)
        config, on_steps = loop.config, getattr(on_generation, "on_steps", None)
        with (
            folder.removed_if_refused(),
            loop.opened(folder.path, stopper, on_steps),
            folder.locked(),
            _clear_errors(folder),
        ):
            session = Session(loop, folder, stored_settings(config))
            os.chdir(start)  # the environment may have left it
            folder.create(config)
            remember_secrets(folder.path, secret_holders(config))
            session.rewind()
            folder.note_first_entries()
            frames = session.run(stopper, on_generation, brief_seconds)
    return _outcome(folder, config, frames, stopper)


def resume(
    folder: str | Path, *, on_generation: OnGeneration | None = None, trust: bool = False, **changes: Any
) -> Run:
    """Continue a run, to the result that it would have had unbroken. A larger `frames` extends it.

    `changes` may hold the settings that do not affect results, secrets, and any Python callable that
    config.toml could not store. `trust` lets the code of someone else's run be run.
    """
    run_folder = RunFolder(Path(folder).expanduser())
    return _with_warnings(continue_run(run_folder, changes, on_generation, trust=trust))


def _with_warnings(run: Run) -> Run:
    if findings := closing_findings(run.folder, run.config, run.frames, program=None):
        _log.warning("Findings of the run in %s:\n%s", run.folder, findings)
    return run


@masking_errors()
def continue_run(
    run_folder: RunFolder,
    changes: dict[str, Any],
    on_generation: OnGeneration | None,
    *,
    trust: bool = False,
    command: Config | None = None,
) -> Run:
    """A study's `command` has this run's settings as the user has just given them, with code and secrets."""
    stored = run_folder.read_config()
    changes = {name: value for name, value in changes.items() if value is not None or name == "stop_at"}
    config = with_changes(stored, changes)
    adjusted = {name: changes[name] for name in settings_with(Trait.ADJUSTABLE) if name in changes}
    if "device" in changes and (moved := moved_learners(stored, config.device)):
        stored, config = (
            stored.replace(learners=moved),
            config.replace(learners=moved_learners(config, config.device)),
        )
    settings = stored_settings(stored.replace(**adjusted))
    with Stopper(config.time_limit) as stopper, run_folder.locked(), _clear_errors(run_folder), chdir_back():
        logged, score, violation = run_folder.logged_frames()
        if config.frames < logged or (config.frames == logged != stored.frames):
            raise too_few_frames(logged)
        # What the old limit cut short is played again, even if it reached the return.
        is_extended = logged == stored.frames < config.frames
        if is_done(config, logged, score, violation) and not is_extended and _has_sound_policy(run_folder):
            if (config.frames, config.stop_at) != (stored.frames, stored.stop_at):
                run_folder.write_settings(settings)
            Mirrors(run_folder, config).close()
            return _outcome(run_folder, config, logged, stopper, trust)
        require_objects(config, stored, changes, run_folder)
        if command:
            remember_secrets(run_folder.path, secret_holders(command))
        local, working_folder = as_found_here(config, run_folder, changes, trust, command)
        on_steps = getattr(on_generation, "on_steps", None)
        on_generation = on_generation and _called_in(Path.cwd(), on_generation)
        os.chdir(working_folder)
        with naming_imports(code_references(local)):
            loop = make_loop(local)
        session = Session(loop, run_folder, settings)
        session.load()
        if changed := run_folder.changes_since_start(local):
            _log.warning("Changed since the run began, so it may go on otherwise: %s.", ", ".join(changed))
        if logged and not loop.frames and not command:  # a study expects that of its brief runs
            _log.warning(_NO_CHECKPOINT_WARNING, run_folder.path)
        with loop.opened(run_folder.path, stopper, on_steps):
            session.rewind()  # first, or a row that the old limit cut could pass for one under the new
            run_folder.write_settings(settings)
            run_folder.note_release()
            frames = session.run(stopper, on_generation)
    return _outcome(run_folder, config, frames, stopper, trust)


def _called_in(folder: Path, on_generation: OnGeneration) -> OnGeneration:
    def call(row: dict[str, Any]) -> None:
        with chdir(folder):
            on_generation(row)

    return call


def is_done(config: Config, logged_frames: int, score: float | None, violation: float | None) -> bool:
    """Whether a run whose log ends with this row has nothing left to do."""
    return score is not None and (logged_frames == config.frames or reaches(config, score, violation))


def _has_sound_policy(folder: RunFolder) -> bool:
    """If not, playing the last generation again brings it back."""
    try:
        storage.load(folder.path / POLICY_FILE, "policy")
    except storage.DamagedFile as error:
        _log.warning("%s It is made again.", error)
        return False
    return True


@contextmanager
def _clear_errors(folder: RunFolder) -> Iterator[None]:
    try:
        with disk_errors(folder.given, "The last checkpoint is intact."):
            yield
    except LogError as error:
        raise InputError(str(error)) from None


def _outcome(folder: RunFolder, config: Config, frames: int, stopper: Stopper, trust: bool = False) -> Run:
    info = folder.result_info()
    score, violation = info.get("test_return"), info.get("violation")
    run = Run(folder.given, config.replace(out=folder.given), frames, score, trust, violation=violation)
    if stopper.signal is not None and not run.finished:
        raise Interrupted(stopper.signal)
    return run

"""The files of a run: its config, its versions and its best policies."""

import itertools
import json
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from erl import storage
from erl.errors import InputError, shell_word
from erl.migrations import migrated
from erl.plugins.trust import START_FOLDER_FILE, is_remembered, remember
from erl.plugins.user_code import reference_to
from erl.policies.archive import ARCHIVE_FILE
from erl.policies.policy import NOISE_FILE, POLICY_FILE, PORTABLE_POLICY_FILE
from erl.probes.step_file import PROBES_FILE
from erl.runs.code_copies import changed_inputs, keep_inputs
from erl.settings.config import Config, settings_with
from erl.settings.specs import parse_spec
from erl.settings.stored import stored_settings, to_toml
from erl.settings.toml_files import read_settings
from erl.settings.traits import Trait
from erl.version import __version__, installed_versions
from trackers.files import sync_folder
from trackers.reading import read_rows

CONFIG_FILE = "config.toml"
_VERSIONS_FILE = "versions.json"
_LOGS = ("progress.csv", "learners.csv", "population.csv", "improvements.csv")
_OWN_FILES = (
    CONFIG_FILE,
    POLICY_FILE,
    "best.txt",
    "front.csv",
    *_LOGS,
    PROBES_FILE,
    "checkpoints",
    "policies",
)
_LATER_FILES = (PORTABLE_POLICY_FILE, ARCHIVE_FILE, NOISE_FILE)


class RunFolder:
    def __init__(self, path: Path) -> None:
        # Absolute, since an environment may change the current folder.
        self.given, self.path = path, path.absolute()
        self._first_entries: set[Path] = set()

    @classmethod
    @contextmanager
    def claimed(cls, config: Config) -> Iterator["RunFolder"]:
        """`config.out` if it is free. Without one, a new folder under runs/, removed if it stays empty."""
        if config.out is not None:
            folder = cls(config.out.expanduser())
            folder.require_unused()
            yield folder
            return
        subject = reference_to(config.env or config.objective)
        subject = parse_spec(subject).name if config.objective else subject
        name = re.sub(r"[^\w-]+", "-", subject.rpartition(":")[2]).strip("-") + f"-seed{config.seed}"
        parent, had_parent = Path("runs").absolute(), Path("runs").exists()
        for number in itertools.count(1):
            folder = cls(Path("runs", name if number == 1 else f"{name}-{number}"))
            parent.mkdir(exist_ok=True)
            # Making the folder is the claim, since two runs may start at the same moment.
            with suppress(FileExistsError, FileNotFoundError):
                folder.path.mkdir()
                break
        try:
            yield folder
        finally:
            with suppress(OSError):
                folder.path.rmdir()
                if not had_parent:
                    parent.rmdir()

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.given} is a file. Give --out a folder.")
        taken = [name for name in _OWN_FILES if (self.path / name).exists()]
        if CONFIG_FILE in taken:
            raise InputError(
                f"{self.given} already holds a run (it has {CONFIG_FILE}). Continue it with "
                f"`erl resume {shell_word(self.given)}`, or choose another --out."
            )
        if taken:
            raise InputError(
                f"{self.given} has {taken[0]}, which a run would overwrite. Choose another --out."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process ends, however that happens."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # It waits a moment, since `is_live` in another process holds the lock while it looks.
            lock = filelock.FileLock(self.path / ".lock").acquire(timeout=0.2)
        except filelock.Timeout:
            raise InputError(
                f"Another process is running in {self.given}. Wait for it, or stop it first."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.given}: {error.strerror}. Choose another folder."
            ) from error
        with lock:
            yield

    def is_live(self) -> bool:
        """Whether a process is training in it. A folder that this user cannot write to counts as idle."""
        try:
            if (self.path / ".lock").exists():
                filelock.FileLock(self.path / ".lock").acquire(blocking=False).lock.release()
        except OSError as error:
            return isinstance(error, filelock.Timeout)
        return False

    @contextmanager
    def removed_if_refused(self) -> Iterator[None]:
        """Some mistakes show only in the first generation. The fixed command must find the folder free."""
        before = {*self.path.iterdir()} if self.path.is_dir() else None
        try:
            yield
        except InputError:
            if self._first_entries and not self.logged_frames()[0]:
                for path in self._first_entries - (before or set()):
                    (shutil.rmtree if path.is_dir() else Path.unlink)(path)
                if before is None:
                    with suppress(OSError):
                        self.path.rmdir()
            raise

    def note_first_entries(self) -> None:
        """Call it before the first generation, in which the user's code may add files of its own."""
        self._first_entries = {*self.path.iterdir()}

    def create(self, config: Config) -> None:
        """The config comes last: from the moment that it exists, the run can be resumed."""
        self.require_unused()
        keep_inputs(self.path, config)
        versions = {"format": storage.FORMAT_VERSION, "python": platform.python_version()}
        self._write_versions(versions | installed_versions())
        self.write_settings(stored_settings(config))
        remember(self.path / CONFIG_FILE)
        sync_folder(self.path)

    def changes_since_start(self, config: Config) -> list[str]:
        """The packages and the user's files that are not what the run began with."""
        then, now = self._versions(), installed_versions()
        upgraded = [name for name in now if then.get(name, now[name]) != now[name]]
        return changed_inputs(self.path, config) + [
            f"{name} ({then[name]}, now {now[name]})" for name in upgraded
        ]

    def _versions(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / _VERSIONS_FILE).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def _write_versions(self, versions: dict[str, Any]) -> None:
        storage.write_atomically(self.path / _VERSIONS_FILE, json.dumps(versions, indent=2).encode())

    def releases(self) -> list[str]:
        """The releases of the engine that have trained this run, in order."""
        versions = self._versions()
        return [each for each in (versions.get("erl-engine"), *versions.get("resumed_with", [])) if each]

    def note_release(self) -> None:
        if (versions := self._versions()) and __version__ not in self.releases():
            self._write_versions(
                versions | {"resumed_with": [*versions.get("resumed_with", []), __version__]}
            )

    def logged_frames(self) -> tuple[int, float | None, float | None]:
        """The frames in the last row of progress.csv, any test score if it is whole, and any violation."""
        path = self.path / "progress.csv"
        try:
            header, *rows = read_rows(path)
            last = dict(zip(header, rows[-1], strict=True))
            is_whole = path.read_bytes().rstrip(b"\0").endswith((b"\n", b"\r"))
            score = float(last["test_return"]) if is_whole and last["test_return"] else None
            return int(last["frames"]), score, float(last["violation"]) if last.get("violation") else None
        except (ValueError, LookupError):
            return 0, None, None  # the checkpoint decides whether the log can be used

    def result_info(self) -> dict[str, Any]:
        """What is recorded of the champion, whatever the loop; nothing before the first evaluation."""
        file = self.path / POLICY_FILE
        return storage.load(file, "policy")["info"] if file.is_file() else {}

    def owns(self, file: Path) -> bool:
        """Whether writing to it would harm a run in this folder."""
        is_result = file.name in (*_OWN_FILES, *_LATER_FILES) and (self.path / CONFIG_FILE).exists()
        return is_result or (file.suffix == ".csv" and file.exists() and self.spare_log(file.stem).exists())

    def spare_log(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.rows"

    def delete_checkpoints(self) -> None:
        """The spares of the logs stay."""
        for file in {*self.path.glob("checkpoints/*")} - {*map(self.spare_log, self.log_names())}:
            file.unlink()

    def log_names(self) -> list[str]:
        return [spare.stem for spare in sorted(self.spare_log("*").parent.glob("*.rows"))]

    def write_settings(self, settings: dict[str, Any]) -> None:
        is_own = is_remembered(file := self.path / CONFIG_FILE)
        storage.write_atomically(file, to_toml(settings).encode())
        if is_own:
            remember(file)

    def read_config(self) -> Config:
        if not (self.path / CONFIG_FILE).is_file():
            raise InputError(
                f"{self.given} holds no run: it has no {CONFIG_FILE}. Give a folder that training made."
            )
        return Config(**self.stored_settings())

    def stored_settings(self) -> dict[str, Any]:
        # Migrations leave newer settings alone, so the oldest format is safe if versions.json is lost.
        version = self._versions().get("format", 1)
        settings = migrated("settings", read_settings(self.path / CONFIG_FILE), version)
        # No run stores these. In a received one, they could name the sender's cluster.
        return {name: value for name, value in settings.items() if name not in settings_with(Trait.TRANSIENT)}


def read_config_file(path: Path) -> dict[str, Any]:
    """A typed file leaves the rest to today's defaults. A run's own may be of an older format."""
    return RunFolder(path.parent).stored_settings() if is_runs_config(path) else read_settings(path)


def is_runs_config(path: Path) -> bool:
    """A run that was sent may lack some of its files."""
    signs = (_VERSIONS_FILE, START_FOLDER_FILE, "progress.csv")
    return path.name == CONFIG_FILE and any(path.with_name(name).is_file() for name in signs)

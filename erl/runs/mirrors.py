"""The copies of a run's logs in TensorBoard, MLflow and Weights & Biases. Their faults never end a run."""

import functools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from erl import storage
from erl.errors import require_extra, shell_word
from erl.masking import masked, shareable
from erl.plugins.trust import state_folder
from erl.runs.folder import RunFolder
from erl.settings.config import Config, settings_with
from erl.settings.stored import stored_settings
from erl.settings.traits import Trait
from trackers.records import Ending, Record, RecordMirror, RunDescription
from trackers.scalars import Row, logged_rows

IDENTIFIER_FILE = "tracker-id.txt"
_FAILURE_WARNING = "The logs are no longer copied to %s (%s). The run is unharmed. To send the rest later: %s"
_log = logging.getLogger("erl")


class Mirror(Protocol):
    def append(self, tables: Mapping[str, Iterable[Row]]) -> None:
        """Rows by the name of their log. The first call has all that were logged before this session."""

    def close(self, ending: Ending) -> None: ...


def _tensorboard(folder: RunFolder, config: Config) -> Mirror:
    from trackers.tensorboard_mirror import TensorBoardMirror

    return TensorBoardMirror(folder.path)


def _mlflow(folder: RunFolder, config: Config) -> Mirror:
    from trackers.mlflow_record import MlflowRecord

    return _mirror_to(MlflowRecord(_description(folder, config), state_folder() / "mlflow.lock"))


def _wandb(folder: RunFolder, config: Config) -> Mirror:
    from trackers.wandb_record import WandbRecord

    return _mirror_to(WandbRecord(_description(folder, config)))


# Each has a setting, an extra and a module of this name.
_MIRRORS: dict[str, Callable[[RunFolder, Config], Mirror]] = {
    "tensorboard": _tensorboard,
    "mlflow": _mlflow,
    "wandb": _wandb,
}


def require_mirrors(config: Config) -> None:
    for name in _MIRRORS:
        if getattr(config, name):
            require_extra(name, f"--{name}", name)


def are_mirrors_behind(folder: RunFolder, config: Config) -> bool:
    """Whether one that the config asks for failed, was cut off, or has been turned on since the run ended."""
    receipts = [_receipt(folder, name) for name in _MIRRORS if getattr(config, name)]
    return any(
        not file.is_file() or file.read_bytes() != b"%d" % folder.logged_frames()[0] for file in receipts
    )


def _receipt(folder: RunFolder, name: str) -> Path:
    """It holds the frames that had been logged when the mirror was last closed without a fault."""
    return folder.spare_log(name).with_suffix(".sent")


class Mirrors:
    """Those that the config asks for, brought up to the logs on the disk."""

    def __init__(self, folder: RunFolder, config: Config) -> None:
        self.ending: Ending = "finished"
        self._folder = folder
        self._open: dict[str, Mirror] = {}
        require_mirrors(config)
        for name, make in _MIRRORS.items():
            if getattr(config, name):
                with self._dropped_if_faulty(name):
                    self._open[name] = make(folder, config)
        if self._open:
            self.append({log: logged_rows(folder.path, log) for log in folder.log_names()})

    def __enter__(self) -> "Mirrors":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            self.ending = "failed" if isinstance(error, Exception) else "stopped"
        self.close()

    def close(self) -> None:
        for name, mirror in list(self._open.items()):
            with self._dropped_if_faulty(name):
                mirror.close(self.ending)
                _receipt(self._folder, name).write_bytes(b"%d" % self._folder.logged_frames()[0])

    def append(self, tables: Mapping[str, Iterable[Row]]) -> None:
        for name, mirror in list(self._open.items()):
            with self._dropped_if_faulty(name):
                mirror.append(tables)

    @contextmanager
    def _dropped_if_faulty(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._open.pop(name, None)
            cause = masked(f"{type(error).__name__}: {error}")
            command = f"erl resume {shell_word(self._folder.given)} --{name}"
            _log.warning(_FAILURE_WARNING, name, cause, command)


def _mirror_to(record: Record) -> Mirror:
    return RecordMirror(record, functools.cache(shareable))


def _description(folder: RunFolder, config: Config) -> RunDescription:
    settings: dict[str, Any] = shareable(stored_settings(config))
    adjustable = {name: settings.pop(name) for name in settings_with(Trait.ADJUSTABLE) if name in settings}
    # The runs of a study differ only in the folders above them.
    is_here = folder.path.is_relative_to(Path.cwd()) and folder.path != Path.cwd()
    name = folder.path.relative_to(Path.cwd()).as_posix() if is_here else folder.path.name
    return RunDescription(folder.path, _identifier(folder), masked(name), settings, adjustable)


def _identifier(folder: RunFolder) -> str:
    if not (file := folder.path / IDENTIFIER_FILE).exists():
        storage.write_atomically(file, f"{os.urandom(16).hex()}\n".encode())
    if not re.fullmatch(r"[0-9a-f]{32}", identifier := file.read_text("utf-8-sig").strip()):
        raise ValueError(f"{IDENTIFIER_FILE} was edited. Delete it to begin a new record")
    return identifier

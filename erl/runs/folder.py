"""The files of a run: its config, versions, copies of the user's code, and its best policies."""

import importlib.metadata
import itertools
import json
import os
import platform
import re
import shlex
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from erl import storage
from erl.errors import InputError
from erl.policies.policy import GRAPH_POLICY_FILE, POLICY_FILE, Policy, load_policy
from erl.settings.config import Config
from erl.settings.stored import map_files, stored_settings, to_toml
from erl.settings.toml_files import read_settings
from erl.user_code import file_of, located, original_of, reference_to, with_file
from erl.version import __version__

if TYPE_CHECKING:
    from trackers.tensorboard_mirror import TensorBoardMirror

CONFIG_FILE = "config.toml"
_START_FOLDER = "started-in.txt"
_INITIAL_POLICY = "initial-policy.safetensors"
_OWN_FILES = (
    CONFIG_FILE,
    POLICY_FILE,
    "progress.csv",
    "learners.csv",
    "population.csv",
    "checkpoints",
    "policies",
)
_PACKAGES = ("numpy", "gymnasium", "mujoco", "box2d", "ale-py", "torch")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._saved: list[Policy] | None = None
        self._saved_graph_champion: Policy | None = None

    @classmethod
    def unused(cls, config: Config) -> "RunFolder":
        """`config.out` if it is free to use; without one, a new name under runs/."""
        if config.out is not None:
            folder = cls(config.out.expanduser())
            folder.require_unused()
            return folder
        name = (
            re.sub(r"[^\w-]+", "-", reference_to(config.env).rpartition(":")[2]).strip("-")
            + f"-seed{config.seed}"
        )
        paths = (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
        return cls(next(path for path in paths if not path.exists()))

    @classmethod
    def holding(cls, policy: Path) -> "RunFolder":
        """The run behind a run folder or one of its policy files."""
        folder = policy if policy.is_dir() else policy.parent
        return cls(folder.parent if folder.name == "policies" and folder != policy else folder)

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        taken = [name for name in _OWN_FILES if (self.path / name).exists()]
        if CONFIG_FILE in taken:
            raise InputError(
                f"{self.path} already holds a run (it has {CONFIG_FILE}). Continue it with "
                f"`erl resume {shlex.quote(str(self.path))}`, or choose another --out."
            )
        if taken:
            raise InputError(
                f"{self.path} has {taken[0]}, which a run would overwrite. Choose another --out."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process ends, however that happens."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another process is running in {self.path}. Wait for it, or stop it first."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another folder."
            ) from error
        with lock:
            yield

    def create(self, config: Config) -> None:
        """The config comes last: from the moment that it exists, the run can be resumed."""
        self.require_unused()
        settings = stored_settings(config)
        map_files(Config(**settings), self._keep_copy)
        if config.init_policy:
            load_policy(config.init_policy).save(self.path / _INITIAL_POLICY)
        versions = {
            "erl-engine": __version__,
            "format": storage.FORMAT_VERSION,
            "python": platform.python_version(),
        }
        versions |= {name: version for name in _PACKAGES if (version := _installed(name))}
        storage.write_atomically(self.path / "versions.json", json.dumps(versions, indent=2).encode())
        storage.write_atomically(self.path / _START_FOLDER, bytes(original_of(Path.cwd())))
        self.write_settings(settings)
        storage.sync_folder(self.path)

    def _keep_copy(self, file: Path) -> Path:
        copy, namesake = self._copies(file)
        copy = namesake if copy.is_file() and copy.read_bytes() != located(file).read_bytes() else copy
        copy.parent.mkdir(parents=True, exist_ok=True)
        if copy.resolve() != file.resolve():
            shutil.copyfile(located(file), copy)
        return file

    def _copies(self, file: Path) -> tuple[Path, Path]:
        """Where a code file's copy goes, and where it goes if another file has the same name."""
        return (
            self.path / "code" / file.name,
            self.path / "code" / f"{zlib.crc32(bytes(file)):08x}" / file.name,
        )

    def spare_log(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.rows"

    def mirror_logs(self) -> "TensorBoardMirror":
        from trackers.tensorboard_mirror import TensorBoardMirror

        logs = (spare.stem for spare in sorted(self.spare_log("*").parent.glob("*.rows")))
        return TensorBoardMirror(self.path, logs)

    def write_settings(self, settings: dict[str, Any]) -> None:
        storage.write_atomically(self.path / CONFIG_FILE, to_toml(settings).encode())

    def read_config(self) -> Config:
        if not (self.path / CONFIG_FILE).is_file():
            raise InputError(
                f"{self.path} holds no run: it has no {CONFIG_FILE}. Give a folder that training made."
            )
        return Config(**read_settings(self.path / CONFIG_FILE))

    def localised(self, config: Config) -> Config:
        """The config with this folder's copies standing in for the initial policy and for lost code."""
        config = map_files(config, self._findable)
        for name in {"env_kwargs", "test_env_kwargs"} & config.model_fields_set:
            config = config.replace(**{name: self.findable_keywords(getattr(config, name))})
        self._find_local_modules()
        return config.replace(init_policy=self.path / _INITIAL_POLICY) if config.init_policy else config

    def findable(self, reference: str) -> str:
        self._find_local_modules()
        file = file_of(reference)
        return reference if file is None else with_file(reference, self._findable(file))

    def _findable(self, file: Path) -> Path:
        # The original comes first, so that a mended environment is the one that resumes.
        copies = (copy.resolve() for copy in reversed(self._copies(file)) if copy.is_file())
        return file if located(file).is_file() else next(copies, file)

    def _start_folder(self) -> Path:
        note = self.path / _START_FOLDER
        return located(Path(os.fsdecode(note.read_bytes()))) if note.is_file() else Path.cwd()

    def _find_local_modules(self) -> None:
        """`module:Id-v0` may have named a module in the folder that the run was started from."""
        if (start := str(self._start_folder())) not in sys.path:
            sys.path.append(start)

    def findable_keywords(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """The keywords, with relative file names read from the folder that the run was started in."""
        start = self._start_folder()

        def found(value: Any) -> Any:
            if not isinstance(value, str) or start == Path.cwd():
                return value
            file = file_of(value) or Path(value)
            # A bare word such as "data" is more likely an option than the folder of that name.
            is_relative_path = not file.is_absolute() and (file.suffix or len(file.parts) > 1)
            if not is_relative_path or not os.path.exists(start / file):
                return value
            return with_file(value, start / file) if file_of(value) else str(start / file)

        return {name: found(value) for name, value in keywords.items()}

    def save_policies(self, champions: Sequence[Policy], graph_champion: Policy | None = None) -> None:
        """Make the folder hold these champions, the last one reigning, and no others."""
        if graph_champion and graph_champion is not self._saved_graph_champion:
            graph_champion.save(self.path / GRAPH_POLICY_FILE)
            self._saved_graph_champion = graph_champion
        if self._saved == list(champions):
            return
        folder = self.path / "policies"
        wanted = {folder / f"frames-{policy.info['frames']:012d}.safetensors": policy for policy in champions}
        for path, policy in wanted.items():
            if policy not in (self._saved or ()):
                folder.mkdir(exist_ok=True)
                policy.save(path)
        if champions:
            champions[-1].save(self.path / POLICY_FILE)
        for path in folder.glob("frames-*"):
            if path not in wanted:
                path.unlink()
        self._saved = list(champions)


def _installed(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None

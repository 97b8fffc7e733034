"""A run's copies of the user's files, and finding the originals again from another folder."""

import os
import shutil
import sys
import zlib
from pathlib import Path
from typing import Any

from erl import storage
from erl.policies.policy import load_policy
from erl.settings.config import Config, settings_with
from erl.settings.stored import map_files, stored_settings
from erl.settings.traits import Trait
from erl.user_code import file_of, located, original_of, with_file

_START_FOLDER = "started-in.txt"
_INITIAL_POLICY = "initial-policy.safetensors"


class CodeCopies:
    def __init__(self, run: Path) -> None:
        self.path = run

    def keep(self, config: Config) -> None:
        map_files(Config(**stored_settings(config)), self._keep_copy)
        if config.init_policy:
            load_policy(config.init_policy).save(self.path / _INITIAL_POLICY)
        storage.write_atomically(self.path / _START_FOLDER, bytes(original_of(Path.cwd())))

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

    def localised(self, config: Config) -> Config:
        """The config with this folder's copies standing in for the initial policy and for lost code."""
        config = map_files(config, self._findable)
        for name in config.model_fields_set.intersection(settings_with(Trait.KEYWORDS)):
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

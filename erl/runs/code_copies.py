"""A run's copies of the user's files, and a record of what it read, to tell later what has changed."""

import contextlib
import json
import os
import sys
import zlib
from pathlib import Path
from typing import Any

from erl import storage
from erl.demonstrations.sources import keep_copy
from erl.hybrid.build.networks import initial_policy
from erl.masking import is_same_but_for_secrets, without_quoted_secrets
from erl.plugins.c_files import copy_includes, read_with_includes
from erl.plugins.trust import START_FOLDER_FILE, StoredCode, copy_places, remember, strings_in
from erl.plugins.user_code import file_of, is_installed, located, original_of
from erl.settings.config import Config
from erl.settings.stored import code_references, keyword_values, map_files, stored_settings

INITIAL_POLICY_FILE = "initial-policy.safetensors"
_DIGESTS, _DIGESTED_BYTES = "inputs.json", 64 << 20


def keep_inputs(run: Path, config: Config) -> None:
    stored = Config(**stored_settings(config))
    map_files(stored, lambda file: _keep_copy(run, file))
    if config.init_policy:
        initial_policy(config).save(run / INITIAL_POLICY_FILE)
    keep_copy(run, config)
    storage.write_atomically(run / START_FOLDER_FILE, bytes(original_of(Path.cwd())))
    if digests := named_file_digests(keyword_values(config)):
        storage.write_atomically(run / _DIGESTS, json.dumps(digests, indent=2).encode())
    for file in (run / START_FOLDER_FILE, *_own_files(config, stored)):
        remember(file)


def changed_inputs(run: Path, config: Config) -> list[str]:
    """The code and data files that are not what the run began with."""
    files = dict.fromkeys(file_of(each) for each in code_references(config) if isinstance(each, str))
    changed = [
        str(file)
        for file in files
        if file and (copy := StoredCode(run).copy_of(file)) and not _is_copy(copy, file)
    ]
    with contextlib.suppress(OSError, ValueError):
        then, now = json.loads((run / _DIGESTS).read_bytes()), named_file_digests(keyword_values(config))
        changed += [name for name in now if then.get(name, now[name]) != now[name]]
    return changed


def _is_copy(copy: Path, file: Path) -> bool:
    then, now = _contents(copy), _contents(file)
    return len(then) == len(now) and all(map(is_same_but_for_secrets, then, now))


def _contents(file: Path) -> list[bytes]:
    return [*read_with_includes(file).values()] if file.suffix == ".c" else [located(file).read_bytes()]


def _keep_copy(run: Path, file: Path) -> Path:
    copy, namesake = copy_places(run, file)
    if file.suffix == ".c" and any(copy.parent.glob("*.c")):
        copy = copy if copy.is_file() else namesake  # two programs may have different headers of one name
    copy = namesake if copy.is_file() and not _is_copy(copy, file) else copy
    copy.parent.mkdir(parents=True, exist_ok=True)
    if copy.resolve() != file.resolve():
        # A script that defines the environment often gives it its keywords too.
        copy.write_bytes(without_quoted_secrets(located(file).read_bytes()))
        if file.suffix == ".c":
            copy_includes(file, copy.parent)
    remember(copy)
    return file


def _own_files(config: Config, stored: Config) -> list[Path]:
    """The files and local modules that the settings or their keywords name."""
    files = []
    for text in strings_in([code_references(stored), keyword_values(config)]):
        module = sys.modules.get(text.rpartition(":")[0])
        file = file_of(text) or Path(getattr(module, "__file__", None) or "")
        files += [file.absolute()] if os.path.isfile(file) and not is_installed(file) else []
    return files


def named_file_digests(keywords: Any) -> dict[str, str]:
    """By name, for the files that the keywords name: their size, and a checksum of their start."""
    digests = {}
    for text in strings_in(keywords):
        if os.path.isfile(file := located(file_of(text) or Path(text))):
            with open(file, "rb") as stream:
                digests[file.name] = f"{file.stat().st_size}-{zlib.crc32(stream.read(_DIGESTED_BYTES)):08x}"
    return digests

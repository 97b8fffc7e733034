"""The config of a resumed run: what may change, and what has to be found or given again."""

import re
from pathlib import Path
from typing import Any

from erl.demonstrations.sources import with_copy
from erl.errors import InputError
from erl.plugins.trust import StoredCode, strings_in
from erl.runs.code_copies import INITIAL_POLICY_FILE
from erl.runs.folder import RunFolder
from erl.runs.stored_code import with_code_found
from erl.settings.config import Config, settings_with
from erl.settings.keywords import has_lost_objects, merged
from erl.settings.secrets import remember_secrets, remembered_secrets, without_secrets
from erl.settings.specs import Spec, parse_spec
from erl.settings.stored import (
    code_references,
    data_file,
    keyword_values,
    map_files,
    placeholders,
    same_setting,
    secret_holders,
    spec_options,
    stored_settings,
    with_data_file,
    with_secrets,
)
from erl.settings.traits import Trait


def with_changes(stored: Config, changes: dict[str, Any]) -> Config:
    """Keywords that only give secrets again leave the other keywords as they were stored."""
    if data_file(changes.get("objective", "")) and data_file(stored.objective):
        given = parse_spec(changes["objective"])  # options that are left out stay as they are
        objective = str(Spec(given.name, parse_spec(str(stored.objective)).options | given.options))
        changes = changes | {"objective": objective}
    config, missing = stored.replace(**changes), placeholders(dict(stored))
    for name in changes.keys() & set(settings_with(Trait.KEYWORDS)):
        if (given := getattr(config, name)) and not without_secrets(given):
            config = config.replace(**{name: merged(getattr(stored, name), given)})
    before, after = stored_settings(stored), stored_settings(config)
    for name, value in changes.items():
        is_free = name in missing or name in settings_with(Trait.ADJUSTABLE | Trait.TRANSIENT)
        if not is_free and not _is_the_same(name, before[name], after[name], value):
            if name == "constraint":
                raise InputError(
                    "A run keeps its constraints, since all its scores and choices rest on them. For other "
                    "limits, start a new run from this one's policy with --init-policy."
                )
            adjustable = ", ".join(settings_with(Trait.ADJUSTABLE))
            raise InputError(f"{name} cannot change when a run resumes. Only these can: {adjustable}.")
    return config


def _is_the_same(name: str, stored: Any, given: Any, value: Any) -> bool:
    """An object may stand for the stored name of itself, whether that went by its file or by its module."""
    if callable(value) and ":" in stored:
        return (
            re.split(r"[/\\.:]+", stored.replace(".py:", ":"))[-2:]
            == re.split(r"[/\\.:]+", given.replace(".py:", ":"))[-2:]
        )
    return same_setting(name, stored, given)


def require_objects(config: Config, stored: Config, changes: dict[str, Any], folder: RunFolder) -> None:
    missing = placeholders(dict(config))
    missing += [
        name
        for name in settings_with(Trait.KEYWORDS)
        if name not in changes
        and has_lost_objects(getattr(stored, name))
        and name.removesuffix("_kwargs") in placeholders(dict(stored))
    ]
    if missing:
        arguments = ", ".join(f"{name}=..." for name in missing)
        raise InputError(
            f"This run's {' and '.join(missing)} came from Python objects that no file can hold. "
            f"Resume it from Python: erl.resume({str(folder.given)!r}, {arguments})."
        )


def as_found_here(
    config: Config, folder: RunFolder, changes: dict[str, Any], trust: bool, command: Config | None
) -> tuple[Config, Path]:
    """The config with its secrets and with code that may run, and the folder that it must run in."""
    config = with_secrets(config, remembered_secrets(folder.path))
    remember_secrets(folder.path, secret_holders(config))
    # What the user has just typed is relative to the current folder, and needs no trust.
    given = [name for name in changes if name in settings_with(Trait.CODE)]
    resolved = with_data_file(map_files(config, Path.resolve), Path.resolve)
    config = config.replace(**{name: getattr(resolved, name) for name in given})
    named = code_references(config, given)
    named += [code_references(command), keyword_values(command), spec_options(command)] if command else []
    code = StoredCode(folder.path.resolve(), trust, tuple(strings_in(named)))
    config = with_copy(with_code_found(config, code), folder.path)
    if config.init_policy:
        config = config.replace(init_policy=folder.path / INITIAL_POLICY_FILE)
    return config, code.working_folder(keyword_values(config))

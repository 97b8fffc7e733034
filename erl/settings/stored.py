"""A run's config.toml: complete, and independent of the folder that the run was started from."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from erl.errors import InputError
from erl.settings.config import TRANSIENT, Config
from erl.settings.specs import Spec, parse_spec
from erl.user_code import file_of, reference_to, with_file

_ENVS = {"env": "env_kwargs", "test_env": "test_env_kwargs"}
_SPECS = ("selection", "mutation", "crossover")
CALLABLE_SETTINGS = (*_ENVS, *_SPECS)
_WITH_OPTIONS = (*_SPECS, "evolution", "learners", "allocator", "split")
_FOLDERS = re.compile(r"^.*[/\\](?=[^/\\]*\.py:)")


def storable_keywords(keywords: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The keywords as JSON values, and whether that lost nothing. Other objects become `<their type>`."""
    lost = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic | Path):
            return value.item() if isinstance(value, np.generic) else str(value)
        lost.append(value)
        return f"<{type(value).__name__}>"

    return json.loads(json.dumps(keywords, default=plain, skipkeys=True)), not lost


def stored_settings(config: Config) -> dict[str, Any]:
    """Every lasting setting as a JSON value. What only Python can supply is a `<placeholder>`."""
    settings = {name: getattr(config, name) for name in Config.model_fields if name not in TRANSIENT}
    settings |= {name: reference_to(settings[name]) for name in CALLABLE_SETTINGS}
    for env, keywords in _ENVS.items():
        settings[keywords], storable = storable_keywords(settings[keywords])
        if not storable:
            settings[env] = f"<{settings[env]}>"
    return {name: list(value) if isinstance(value, tuple) else value for name, value in settings.items()}


def require_same_settings(made_with: dict[str, Any], present: dict[str, Any]) -> None:
    """Settings and SPEC options that a later release added are not compared, and code files may move."""
    for name, old in made_with.items():
        if name in present and not _same(name, old, present[name]):
            raise InputError(
                f"config.toml has {name} = {present[name]!r}, but the run was made with {old!r}. "
                "Put that back, or start a new run with --config and another --out."
            )


def _same(name: str, old: Any, new: Any) -> bool:
    if old == new or name not in (*CALLABLE_SETTINGS, *_WITH_OPTIONS, "transfer_env"):
        return bool(old == new)
    if isinstance(old, list):
        return len(old) == len(new) and all(_same(name, *pair) for pair in zip(old, new, strict=True))
    if name not in _WITH_OPTIONS or ":" in old + new:
        return _FOLDERS.sub("", old) == _FOLDERS.sub("", new)
    before, after = parse_spec(old), parse_spec(new)
    return before.name == after.name and before.options.items() <= after.options.items()


def with_additions(stored: dict[str, Any], settled: dict[str, Any]) -> dict[str, Any]:
    """`stored`, plus the settings and options that the run's own release lacked, so that they stay fixed."""
    completed = {
        name: settled[name]
        for name in _WITH_OPTIONS
        if ":" not in str(settled[name]) and name in stored and _same(name, stored[name], settled[name])
    }
    return settled | stored | completed


def to_toml(settings: dict[str, Any]) -> str:
    # TOML has no null, so keywords that hold one are kept as JSON text, which `Config` also reads.
    as_text = {
        name: json.dumps(settings[name]) for name in _ENVS.values() if "null" in json.dumps(settings[name])
    }
    return tomli_w.dumps(settings | as_text)


def map_files(config: Config, move: Callable[[Path], Path]) -> Config:
    """The config with `move` applied to the path of each code file that it names."""

    def moved(reference: Any) -> Any:
        path = file_of(reference) if isinstance(reference, str) else None
        return reference if path is None else with_file(reference, move(path))

    def moved_spec(text: Any) -> Any:
        if not isinstance(text, str) or file_of((spec := parse_spec(text)).name) is None:
            return text
        return str(Spec(moved(spec.name), spec.options))

    changes = {name: moved(getattr(config, name)) for name in _ENVS}
    changes |= {name: moved_spec(getattr(config, name)) for name in _SPECS}
    changes["transfer_env"] = tuple(map(moved_spec, config.transfer_env))
    return config.replace(
        **{name: value for name, value in changes.items() if value != getattr(config, name)}
    )

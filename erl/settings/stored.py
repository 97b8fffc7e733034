"""A run's config.toml: complete, and independent of the folder that the run was started from."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from erl.plugins.user_code import file_of, is_placeholder, reference_to, with_file
from erl.settings.config import Config, applies, role_of, settings_with
from erl.settings.keywords import same_keywords, storable_keywords
from erl.settings.secrets import hidden, note_in_use, revealed
from erl.settings.specs import Spec, parse_spec
from erl.settings.subjects import BUILT_IN_DATA, ON_DATA, subject_of
from erl.settings.traits import Trait

_FOLDERS = re.compile(r"^.*[/\\](?=[^/\\]*\.py:)")


def stored_settings(config: Config) -> dict[str, Any]:
    """Every lasting setting as JSON, with no secret. What only Python can give is a `<placeholder>`."""
    settings = {name: value for name, value in config if not role_of(name).traits & Trait.TRANSIENT}
    settings |= {name: each_of(settings[name], reference_to) for name in settings_with(Trait.CODE)}
    settings |= {name: hidden(name, settings[name]) for name in settings_with(Trait.SPEC | Trait.KEYWORDS)}
    for name in settings_with(Trait.KEYWORDS):
        settings[name], storable = storable_keywords(settings[name])
        if not storable:
            settings[name.removesuffix("_kwargs")] = f"<{settings[name.removesuffix('_kwargs')]}>"
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in settings.items()
        if applies(name, config.objective)
    }


def each_of(value: Any, change: Callable[[Any], Any]) -> Any:
    """`change` applied to a setting's value, or to each of its values."""
    return type(value)(map(change, value)) if isinstance(value, list | tuple) else change(value)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def code_references(config: Config, names: list[str] | None = None) -> list[Any]:
    """What the settings, or those with these `names`, name as code, without any options."""
    names = settings_with(Trait.CODE) if names is None else names
    values = [(name, each) for name in names for each in listed(getattr(config, name)) if each]
    return [_spec(name, each).name if isinstance(each, str) else each for name, each in values]


def keyword_values(config: Config) -> list[dict[str, Any]]:
    return [getattr(config, name) for name in settings_with(Trait.KEYWORDS)]


def spec_options(config: Config) -> list[dict[str, Any]]:
    specs = [(name, each) for name in settings_with(Trait.SPEC) for each in listed(getattr(config, name))]
    return [_spec(name, each).options for name, each in specs if isinstance(each, str)]


def secret_holders(config: Config) -> dict[str, Any]:
    """The settings in which there can be a secret."""
    return {name: getattr(config, name) for name in settings_with(Trait.SPEC | Trait.KEYWORDS)}


def with_secrets(config: Config, known: Mapping[str, Any] = {}) -> Config:
    """The config with each `${ERL_NAME}` replaced by its secret. From now on, messages mask them all."""
    changes = {}
    for name, value in secret_holders(config).items():
        hidden(name, value)
        if (new := revealed(name, value, known)) is not value and (isinstance(new, dict) or new != value):
            changes[name] = new
        note_in_use(name, new)
    return config.replace(**changes)


def _spec(name: str, text: str) -> Spec:
    has_options = text and role_of(name).traits & Trait.SPEC and not is_placeholder(text)
    return parse_spec(text) if has_options else Spec(text)


def placeholders(settings: dict[str, Any]) -> list[str]:
    """The stored settings that stand for Python objects."""
    return [
        name for name in settings_with(Trait.CODE) if any(map(is_placeholder, listed(settings.get(name))))
    ]


def same_setting(name: str, old: Any, new: Any) -> bool:
    """Code, data and learners may move, secrets may change, and a SPEC's options may come in any order."""
    traits = role_of(name).traits
    if traits & (Trait.SPEC | Trait.KEYWORDS):
        old, new = hidden(name, old), hidden(name, new)

    def meaning(text: str) -> Any:
        spec = _spec(name, _FOLDERS.sub("", text))
        if name == "learners" and spec.options.get("device"):
            spec.options["device"] = "any"
        if name == "objective" and data_file(text):
            spec.options["data"] = "any"  # its contents are compared instead
        return spec

    if traits & Trait.KEYWORDS:
        return same_keywords(old, new)
    if old == new or not traits & (Trait.CODE | Trait.SPEC):
        return bool(old == new)
    return bool(each_of(old, meaning) == each_of(new, meaning))


def to_toml(settings: dict[str, Any]) -> str:
    # TOML has no null, so keywords that hold one are kept as JSON text, which `Config` also reads.
    texts = {name: json.dumps(settings[name]) for name in settings_with(Trait.KEYWORDS) if name in settings}
    settings = {name: "none" if value is None else value for name, value in settings.items()}
    return tomli_w.dumps(settings | {name: text for name, text in texts.items() if "null" in text})


def map_files(config: Config, move: Callable[[Path], Path]) -> Config:
    """The config with `move` applied to the path of each code file that it names."""
    return map_references(
        config, lambda name: with_file(name, move(file)) if (file := file_of(name)) else name
    )


def map_references(config: Config, change: Callable[[str], str]) -> Config:
    """The config with `change` applied to each name of code, apart from its options."""

    def moved(name: str, text: Any) -> Any:
        if not isinstance(text, str):
            return text
        spec = _spec(name, text)
        new = change(spec.name)
        return str(Spec(new, spec.options)) if file_of(new) else text

    changes = {
        name: each_of(getattr(config, name), partial(moved, name)) for name in settings_with(Trait.CODE)
    }
    return config.replace(
        **{name: value for name, value in changes.items() if value != getattr(config, name)}
    )


def data_file(objective: Any) -> Path | None:
    """The file that an objective learns from, if it has one."""
    data = parse_spec(objective).options.get("data") if subject_of(objective) in ON_DATA else None
    return None if data is None or data in BUILT_IN_DATA else Path(str(data)).expanduser()


def with_data_file(config: Config, move: Callable[[Path], Path]) -> Config:
    if (file := data_file(config.objective)) is None:
        return config
    spec = parse_spec(str(config.objective))
    return config.replace(objective=str(Spec(spec.name, spec.options | {"data": str(move(file))})))

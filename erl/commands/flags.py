"""A flag for every setting, made from `Config` so that the two cannot drift apart."""

import argparse
import os
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from erl.settings.config import Config
from erl.settings.toml_files import read_settings


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def user_path(text: str) -> Path:
    """Shells leave a `~` alone in quotes and in `--to=~/file`."""
    return Path(os.path.expanduser(text))


def shown_default(name: str) -> str:
    default = Config.model_fields[name].default
    if isinstance(default, bool):
        return "on" if default else "off"
    if Config.model_fields[name].is_required() or default in (None, "", (), {}):
        return ""
    return " ".join(map(str, default)) if isinstance(default, tuple) else str(default)


def add_setting_flags(
    parser: argparse.ArgumentParser,
    skip: Collection[str] = (),
    defaults: bool = True,
    own_defaults: Mapping[str, str] | None = None,
) -> None:
    """A flag that is not typed leaves no trace, so it cannot override a file or a preset."""
    groups: dict[str, Any] = {}
    for name, field in Config.model_fields.items():
        if name in skip:
            continue
        extra = typing.cast(dict[str, str], field.json_schema_extra)
        if extra["group"] not in groups:
            groups[extra["group"]] = parser.add_argument_group(extra["group"])
        options: dict[str, Any] = {"metavar": extra["metavar"]}
        if field.annotation is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif typing.get_origin(field.annotation) is tuple:
            options |= {"nargs": "+", "action": "extend"}
        default = (own_defaults or {}).get(name, shown_default(name)) if defaults else ""
        text = f"{field.description} (default: {default})" if default else field.description
        groups[extra["group"]].add_argument(
            flag(name), dest=name, default=argparse.SUPPRESS, help=text, **options
        )


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings in any `--config` file, overridden by the flags that were typed."""
    from_file = read_settings(arguments.config) if getattr(arguments, "config", None) else {}
    return from_file | {name: value for name, value in vars(arguments).items() if name in Config.model_fields}

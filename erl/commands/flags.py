"""A flag for every setting, made from `Config` so that the two cannot drift apart."""

import argparse
import os
import typing
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from erl.settings import quantities
from erl.settings.config import Config, role_of


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def user_path(text: str) -> Path:
    """Shells leave a `~` alone in quotes and in `--to=~/file`."""
    return Path(os.path.expanduser(text))


def whole(least: int, most: int = 2**63 - 1) -> Callable[[str], int]:
    """Reads a count such as 200k."""

    def read(text: str) -> int:
        try:
            value = quantities.count(text)
        except ValueError:
            value = None
        if not isinstance(value, int) or not least <= value <= most:
            bounds = f"from {least} to {most:,}" if most < 2**62 else f"of {least} or more"
            raise argparse.ArgumentTypeError(f"give a whole number {bounds}, not {text!r}")
        return value

    return read


def add_trust_flag(parser: argparse.ArgumentParser) -> None:
    text = "Run the code that someone else's run or policy names. Read that code first."
    parser.add_argument("--trust", action="store_true", help=text)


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
        role = role_of(name)
        if role.group not in groups:
            groups[role.group] = parser.add_argument_group(role.group)
        options: dict[str, Any] = {"metavar": role.metavar}
        if field.annotation is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif typing.get_origin(field.annotation) is tuple:
            options |= {"nargs": "+", "action": "extend"}
        default = (own_defaults or {}).get(name, shown_default(name)) if defaults else ""
        text = f"{field.description} (default: {default})" if default else field.description
        groups[role.group].add_argument(
            flag(name), dest=name, default=argparse.SUPPRESS, help=text, **options
        )


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings in any `--config` file, overridden by the flags that were typed."""
    from_file = {}
    if file := getattr(arguments, "config", None):
        from erl.runs.folder import read_config_file

        from_file = read_config_file(user_path(file))
    return from_file | {name: value for name, value in vars(arguments).items() if name in Config.model_fields}

"""Keys, tokens and passwords in settings. Files hold `${ERL_NAME}`, the variable that gives one again."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from erl.errors import InputError
from erl.masking import IN_USE, is_secret, mask_from_now_on
from erl.settings.specs import Spec, parse_spec

_VARIABLE = re.compile(r"\$\{(ERL_\w+)(:int)?\}")
# A run has one of these as its subject, so their variables need no prefix.
_UNPREFIXED = ("env_kwargs", "objective", "objective_kwargs")
# The settings that this process gave each run, so that a script can evaluate and resume what it trained.
_given: dict[Path, Mapping[str, Any]] = {}

Change = Callable[[str, Any], Any]


def hidden(setting: str, value: Any) -> Any:
    """Keywords, a SPEC or several SPECs, with each secret replaced by the name of its variable."""

    def hide(variable: str, secret: Any) -> Any:
        if _VARIABLE.fullmatch(str(secret)):
            return secret
        mask_from_now_on(secret)
        return f"${{{variable}{':int' * isinstance(secret, int)}}}"

    return _in_setting(setting, value, hide)


def revealed(setting: str, value: Any, known: Mapping[str, Any] = {}) -> Any:
    """The reverse of `hidden`. A secret comes from `known`, else from its environment variable."""

    def reveal(_: str, stored: Any) -> Any:
        if not (named := _VARIABLE.fullmatch(str(stored))):
            return stored
        if (secret := known.get(named[1], os.environ.get(named[1]))) in (None, ""):
            flag = f", or give the keyword with --{setting.replace('_', '-')}" * setting.endswith("_kwargs")
            raise InputError(
                f"The {setting} held a secret, which is never stored. Put it in the environment variable "
                f"{named[1]}{flag}."
            )
        mask_from_now_on(secret)
        return int(secret) if named[2] and str(secret).isdecimal() else secret

    return _in_setting(setting, value, reveal)


def secrets_in(setting: str, value: Any) -> dict[str, Any]:
    """By the names of their variables."""
    found = {}

    def note(variable: str, secret: Any) -> Any:
        if not _VARIABLE.fullmatch(str(secret)):
            found[variable] = secret
        return secret

    _in_setting(setting, value, note)
    return found


def without_secrets(keywords: dict[str, Any]) -> dict[str, Any]:
    """What is left of keywords when their secrets, and the dicts that held nothing else, are taken out."""
    inner = {key: without_secrets(each) if type(each) is dict else each for key, each in keywords.items()}
    return {
        key: each
        for key, each in inner.items()
        if not _is_all_secret(key, keywords[key]) and not (type(each) is dict and keywords[key] and not each)
    }


def _is_all_secret(name: str, value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return is_secret(name, "word") and _changed(value, [], name, lambda *_: None) is not value
    return is_secret(name, value)


def note_in_use(setting: str, value: Any) -> None:
    for variable, secret in secrets_in(setting, value).items():
        IN_USE.pop(variable, None)
        IN_USE[variable] = secret


def remember_secrets(run: Path, settings: Mapping[str, Any]) -> None:
    _given[run.resolve()] = settings


def remembered_secrets(run: Path | None, for_tests: bool = False) -> dict[str, Any]:
    """A policy records its test environment's keywords as its `env_kwargs`."""
    settings = _given.get(run.resolve(), {}) if run else {}
    found = [secrets_in(name, value) for name, value in settings.items()]
    found += [secrets_in("env_kwargs", settings.get("test_env_kwargs"))] * for_tests
    return {variable: secret for each in found for variable, secret in each.items()}


def _in_setting(setting: str, value: Any, change: Change) -> Any:
    path = [] if setting in _UNPREFIXED else [setting.removesuffix("_kwargs")]
    if isinstance(value, dict):
        return _changed(value, path, "", change)
    if isinstance(value, list | tuple):
        names = [setting, *(f"{setting}_{number + 1}" for number in range(1, len(value)))]
        return type(value)(_in_setting(name, each, change) for name, each in zip(names, value, strict=False))
    if not isinstance(value, str) or "=" not in value or value.startswith("<"):
        return value
    spec = parse_spec(value)
    options = _changed(spec.options, path, "", change)
    return value if options is spec.options else str(Spec(spec.name, options))


def _changed(value: Any, path: list[Any], name: str, change: Change) -> Any:
    """A container without a secret stays the caller's own object."""
    if type(value) not in (dict, list, tuple):
        if not is_secret(name, value) and not (isinstance(value, str) and _VARIABLE.fullmatch(value)):
            return value
        return change(re.sub(r"[^A-Z0-9]+", "_", "_".join(map(str, ["ERL", *path])).upper()), value)
    if isinstance(value, dict):
        # All that is inside `credentials` is secret, whatever its own name.
        names = {key: name if is_secret(name, "word") else str(key) for key in value}
        new = {key: _changed(each, [*path, key], names[key], change) for key, each in value.items()}
        return value if all(new[key] is value[key] for key in value) else new
    # An item may be named by the one before it, as in ["--token", ...] or ("X-Api-Key", ...).
    labels = [
        str(each) if _is_label(each) and not is_secret(name, "word") else name for each in (None, *value)
    ]
    items = [_changed(each, [*path, index], labels[index], change) for index, each in enumerate(value)]
    return value if all(item is old for item, old in zip(items, value, strict=True)) else type(value)(items)


def _is_label(item: Any) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"(--|[Xx]-)[\w-]+|Authorization", item))

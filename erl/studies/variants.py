"""A study's variants: those that tables name, and those that lists of strategies and operators make."""

import itertools
from collections.abc import Callable
from typing import Any

from erl.errors import InputError
from erl.studies import keys


def take_variants(
    shared: dict[str, Any], operators_of: Callable[[str], set[str]]
) -> dict[str, dict[str, Any]]:
    """Take the variants out of `shared`. `operators_of` gives the operators that a strategy uses."""
    variants = keys.read_tables(
        shared.pop("variants", {}), "variants", forbidden=(*keys.SET_BY_THE_STUDY, "frames", "stop_at")
    )
    lists = {
        name: shared.pop(name) for name in keys.MAKE_VARIANTS if isinstance(shared.get(name), list | tuple)
    }
    listed = _combinations({name: specs for name, specs in lists.items() if specs}, operators_of)
    keys.check_distinct([*variants, *listed], "variant")
    if not variants and not listed:
        raise InputError(
            "There is nothing to compare. Add --selection SPEC SPEC or --evolution SPEC SPEC, or "
            "[variants.NAME] tables to its file."
        )
    return variants | listed


def _combinations(
    lists: dict[str, Any], operators_of: Callable[[str], set[str]]
) -> dict[str, dict[str, Any]]:
    """Each is named by its SPECs. A strategy is combined only with the operators that it uses."""
    for setting, specs in lists.items():
        if not all(isinstance(spec, str) for spec in specs):
            raise InputError(
                f"A {setting} list holds SPECs, which are text. "
                f"Give a Python object a name: variants={{'mine': {{'{setting}': mine}}}}."
            )
        keys.check_distinct([keys.name_of(spec) for spec in specs], "variant")
    variants = {}
    for specs in itertools.product(*lists.values()) if lists else ():
        settings = dict(zip(lists, specs, strict=True))
        if "evolution" in settings:
            used = {"evolution", *operators_of(settings["evolution"])}
            settings = {name: spec for name, spec in settings.items() if name in used}
        variants[" + ".join(map(keys.name_of, settings.values()))] = settings
    if unused := lists.keys() - {name for settings in variants.values() for name in settings}:
        raise unused_operator(min(unused))
    return variants


def unused_operator(setting: str) -> InputError:
    return InputError(
        f"None of this study's strategies uses a {setting} operator, so --{setting} would do nothing. Leave "
        "it out, or add the evolution genetic."
    )

"""Reading and checking the keys of a study file, and laying the command's flags over them."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from erl.errors import InputError
from erl.functions.suites import expand_suite
from erl.settings.secrets import hidden
from erl.settings.specs import Spec, parse_spec

SET_BY_THE_STUDY = ("env", "objective", "seed", "out")
OPERATORS = ("selection", "crossover", "mutation")
MAKE_VARIANTS = ("evolution", *OPERATORS)
"""A list under one of these keys makes a variant of each entry."""
_MOST_SEEDS = 10_000


def overridden(written: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A study file's settings under those of the command line. A variant keeps what defines it."""
    settings = dict(written)
    if "per_env" in settings:
        tables = read_tables(settings["per_env"], "per_env", forbidden=()).items()
        settings["per_env"] = {
            env: {name: value for name, value in table.items() if name not in flags} for env, table in tables
        }
    if "env" in flags or "objective" in flags:
        # Narrowing the environments leaves the tables for the others unused, not mistaken.
        envs, objectives = read_envs(settings.pop("env", [])), read_objectives(settings.pop("objective", []))
        dropped = {*envs, *objectives} - {*flags.get("env", ()), *map(name_of, flags.get("objective", ()))}
        if "objective" in flags:
            check_distinct(flags["objective"], "objective")
            flags = {
                **flags,
                "objective": {name_of(spec): objectives.get(spec, spec) for spec in flags["objective"]},
            }
        dropped |= {
            member
            for name, members in read_suites(objectives).items()
            if name in dropped
            for member in members
        } - set(flags.get("objective", ()))
        for key in ("per_env", "threshold"):
            if isinstance(settings.get(key), Mapping):
                settings[key] = {env: value for env, value in settings[key].items() if env not in dropped}
    for key in MAKE_VARIANTS:
        if isinstance(flags.get(key), list) and isinstance(shared := settings.get(key), str):
            # The flag adds variants. Those in the file keep the choice that they shared.
            tables = read_tables(settings.get("variants", {}), "variants", forbidden=()).items()
            settings["variants"] = {name: {key: shared} | table for name, table in tables}
    settings |= flags
    if not settings.get("variants") and not any(isinstance(settings.get(key), list) for key in MAKE_VARIANTS):
        # With no variants to share it, a single choice is the one variant.
        settings |= {key: [flags[key]] for key in [key for key in MAKE_VARIANTS if key in flags][:1]}
    return settings


def with_underscores(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Names may have hyphens, as the flags do."""
    return {str(name).replace("-", "_"): value for name, value in settings.items()}


def read_envs(given: object) -> list[str]:
    envs = [given] if isinstance(given, str) else given
    if not isinstance(envs, list | tuple) or not all(isinstance(env, str) for env in envs):
        raise InputError(
            f'env is {given!r}. Give a list of names, such as ["CartPole-v1", "my_env.py:MyEnv"].'
        )
    return list(envs)


def read_objectives(given: object) -> dict[str, Any]:
    """By name: a table's own, else the SPEC, or the function's."""
    if isinstance(given, Mapping):
        named = list(given.items())
    else:
        each = given if isinstance(given, list | tuple) else [given]
        named = [
            (name_of(one) if isinstance(one, str) else getattr(one, "__name__", None), one) for one in each
        ]
    for name, objective in named:
        is_text = isinstance(name, str) and name.strip() and name.isprintable()
        if not is_text or not objective or not (isinstance(objective, str) or callable(objective)):
            raise InputError(
                f'objective is {given!r:.80}. Give a list, such as ["sphere", "my.py:f,genes=20"], or a '
                "table with a name for each."
            )
    check_distinct([name for name, _ in named], "objective")
    return dict(named)


def read_suites(objectives: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For each objective, the problems that it stands for, by their names. Most stand for themselves."""
    suites = {}
    for name, objective in objectives.items():
        specs = expand_suite(objective) if isinstance(objective, str) else [objective]
        if specs == [objective]:
            suites[name] = {name: objective}
        elif name == name_of(objective):
            suites[name] = {name_of(spec): spec for spec in specs}
        else:
            # The user's name, with the options that the suite has filled in.
            given, options = (
                parse_spec(objective).options.items(),
                [parse_spec(spec).options for spec in specs],
            )
            filled = [
                {key: value for key, value in own.items() if (key, value) not in given} for own in options
            ]
            suites[name] = {str(Spec(name, own)): spec for own, spec in zip(filled, specs, strict=True)}
    return suites


def for_members(given: Any, suites: Mapping[str, Mapping[str, Any]]) -> Any:
    """In a table by problem, a suite's entry holds for all its problems. A problem's own comes first."""
    if not isinstance(given, Mapping):
        return given
    table = {member: given[name] for name in suites if name in given for member in suites[name]}
    for name, value in given.items():
        if name not in suites:
            is_table = isinstance(value, Mapping) and isinstance(table.get(name), Mapping)
            table[name] = {**table[name], **value} if is_table else value
    return table


def name_of(spec: str) -> str:
    """A SPEC names its variant or its function, in folders and in results."""
    return str(hidden("objective", spec))


def read_tables(given: object, key: str, forbidden: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    if not isinstance(given, Mapping) or not all(isinstance(table, Mapping) for table in given.values()):
        raise InputError(f"{key} must hold a table of settings for each name. Write [{key}.NAME] above each.")
    for name, table in given.items():
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(f"{name!r} cannot be a name under {key}. Use one line of printable text.")
        for setting in (*forbidden, "seeds", "metric", "threshold"):
            if setting in with_underscores(table):
                raise InputError(
                    f"[{key}.{name}] sets {setting}, which the study keeps equal for a fair comparison. "
                    "Set it at the top of the file, above the first table."
                )
    return {name: with_underscores(table) for name, table in given.items()}


def read_seeds(given: object, first: object) -> list[int]:
    given, first = (
        int(each) if isinstance(each, str) and each.isdecimal() else each for each in (given, first)
    )
    if first is not None and not (_is_whole(first) and _is_whole(given)):
        raise InputError("seed is the first of a count of seeds. Write, say, seed = 100 and seeds = 5.")
    if isinstance(given, int) and _is_whole(given):
        if given > _MOST_SEEDS:
            raise InputError(
                f"seeds is {given:,}, but it is a count, of at most {_MOST_SEEDS:,}. Did you mean seed?"
            )
        start = first if isinstance(first, int) else 0
        given = range(start, start + given) or given
    if not isinstance(given, list | tuple | range) or not given or not all(map(_is_whole, given)):
        raise InputError(f"seeds is {given!r}. Give a count, such as 5, or a list, such as [0, 1, 2].")
    check_distinct(list(given), "seed")
    return list(given)


def read_thresholds(given: object, envs: list[str]) -> dict[str, float]:
    thresholds: Mapping[str, Any] = given if isinstance(given, Mapping) else dict.fromkeys(envs, given)
    check_known(thresholds, envs, "threshold")
    return {env: _threshold(value) for env, value in thresholds.items()}


def _threshold(value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    raise InputError(f"The threshold {value!r} is not a number. Give a test return, such as 475.")


def _is_whole(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 0


def check_distinct(names: list[Any], kind: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InputError(f"The {kind} {name!r} is given twice. Remove one.")
        seen.add(name)


def check_known(table: Mapping[str, Any], envs: list[str], key: str) -> None:
    for env in table:
        if env not in envs:
            raise InputError(
                f"{key} names {env!r}, which is not in this study. Use one of: {', '.join(envs)}."
            )

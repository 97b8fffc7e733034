"""A stored study keeps the defaults that it began with, so that its runs stay comparable."""

import itertools
import logging
from collections.abc import Callable
from typing import Any

from erl.settings.config import AUTO, Config, role_of
from erl.settings.specs import parse_spec
from erl.settings.stored import same_setting
from erl.settings.traits import Trait
from erl.studies.ledger import Ledger, Recipe, Recipes, difference, extended
from erl.studies.study import PlannedRun

_log = logging.getLogger("erl")


Kept = dict[tuple[str, str], dict[str, Any]]


def with_former_defaults(
    runs: list[PlannedRun],
    recipes: Recipes,
    ledger: Ledger,
    settle: Callable[[Kept], tuple[list[PlannedRun], Recipes]],
) -> tuple[list[PlannedRun], Recipes]:
    """Keeping one setting may move the defaults that depend on it, so this goes on until none moves."""
    kept: Kept = {}
    while more := {
        key: each | kept.get(key, {})
        for key, each in _kept_defaults(runs, recipes, ledger).items()
        if each.keys() - kept.get(key, {}).keys()
    }:
        kept |= more
        runs, recipes = settle(kept)
    if names := sorted({name for each in kept.values() for name in each}):
        _log.warning("This study keeps the %s that it began with; a new one would differ.", ", ".join(names))
    return runs, recipes


def _kept_defaults(runs: list[PlannedRun], recipes: Recipes, ledger: Ledger) -> Kept:
    """For a fair comparison, a new or changed variant takes those that others on its environment keep."""
    stored = {(run.variant, run.env): ledger.recipe_of(run) for run in runs}
    own = {key: _former(stored[key], recipes[key]) for key in stored}
    kept = {key: dict(each) for key, each in own.items() if each}
    for key, other in itertools.product(own, list(kept)):
        mine, theirs = recipes[key]["settings"], recipes[other]["settings"]
        if key[1] == other[1] and not own[key] and difference(stored[key], recipes[key]):
            kept.setdefault(key, {}).update(
                {name: value for name, value in own[other].items() if mine[name] == theirs[name]}
            )
    return kept


def _former(old: Recipe | None, new: Recipe) -> dict[str, Any]:
    """The stored settings that differ only because defaults have changed; none if the command has changed."""
    if old is None:
        return {}
    old = extended(old, new)
    stored, given = old["settings"], new["given"]
    differing = [
        name for name, value in new["settings"].items() if not same_setting(name, stored.get(name, ""), value)
    ]
    for name in differing:
        if "given" in old:
            is_unchanged = old["given"].get(name) == given.get(name)
        else:
            is_unchanged = _could_give(name, given.get(name, AUTO), stored.get(name))
        if not is_unchanged:
            return {}
    return {name: stored[name] for name in differing}


def _could_give(name: str, given: Any, stored: Any) -> bool:
    """Whether some defaults would settle what was given into what is stored."""
    traits = role_of(name).traits
    if given in (AUTO, [AUTO]):
        # No default names the user's code, data or keywords, or another preset.
        is_users_own = ":" in str(stored) or (stored and Config.model_fields[name].default in ("", (), {}))
        return name != "preset" and not is_users_own
    if not traits & Trait.SPEC or ":" in f"{given}{stored}":
        return False
    typed, full = (
        [parse_spec(text) for text in ([each] if isinstance(each, str) else each)] for each in (given, stored)
    )
    return len(typed) == len(full) and all(
        part.name == whole.name and part.options.items() <= whole.options.items()
        for part, whole in zip(typed, full, strict=True)
    )

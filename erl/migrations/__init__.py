"""Stored data of older formats, brought up to today's. No other code knows that there were earlier releases.

A migration is a plain function `(kind, tree) -> tree`. The kinds are those of `erl.storage`'s files, and
"settings" for a run's config.toml and "study" for study.json. A migration imports nothing else of the engine,
since it describes a format that no longer changes.
"""

import importlib
from typing import Any

FORMAT_VERSION = 2

# For each format, the modules whose `migrate` leads to it from the format before.
_MIGRATIONS = {
    2: (
        "settings",
        "hybrid",
        "learners",
        "portfolio",
        "data",
        "evolution",
        "functions",
        "states",
        "scheduler",
    )
}


def migrated(kind: str, tree: Any, version: int) -> Any:
    """`tree`, which was stored in the format `version`, as today's format holds it."""
    for target in range(version + 1, FORMAT_VERSION + 1):
        for subject in _MIGRATIONS[target]:
            tree = importlib.import_module(f"{__name__}.to_{target}.{subject}").migrate(kind, tree)
    return tree

"""The places in which settings are stored, so that a migration of settings reaches them all."""

from collections.abc import Callable
from typing import Any


def with_settings_changed(kind: str, tree: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """`tree`, with `change` applied to the settings in a config.toml, a checkpoint or a study's runs."""
    if kind == "settings":
        return change(tree)
    if kind == "checkpoint":
        return tree | {"settings": change(tree["settings"])}
    if kind == "study":
        runs = {name: run | {"settings": change(run["settings"])} for name, run in tree["runs"].items()}
        return tree | {"runs": runs}
    return tree

"""Policies, and the state of the hybrid loop."""

from typing import Any

import numpy as np

from erl.migrations.stored_settings import with_settings_changed


def migrate(kind: str, tree: Any) -> Any:
    tree = with_settings_changed(kind, tree, _settings)
    if kind in ("settings", "study"):
        return tree
    if kind == "checkpoint" and "evaluator" in tree["engine"]:
        # An empty state leaves the step cap where the settings put it.
        tree["engine"] |= {"crashes": {}, "cap": {}, "random": {}, "play": tree["settings"]["play"]}
    return _with_samples(tree)


def _settings(stored: dict[str, Any]) -> dict[str, Any]:
    if stored.get("objective"):
        return stored
    kept = {name: value for name, value in stored.items() if name != "replace_limits"}
    return {"observation_offsets": [], "recheck_play": False, "constraint": [], "demonstrations": ""} | kept


def _with_samples(tree: Any) -> Any:
    """Every normaliser, wherever it is, keeps a sample of its rows. The earliest counted no zeros."""
    if isinstance(tree, list):
        return [_with_samples(each) for each in tree]
    if not isinstance(tree, dict):
        return tree
    tree = {key: _with_samples(value) for key, value in tree.items()}
    if isinstance(normaliser := tree.get("normaliser"), dict) and "squares" in normaliser:
        size = len(normaliser["squares"])
        lacking = {"zeros": np.zeros(size, np.int64), "sample": np.zeros((0, size), np.float32)}
        tree["normaliser"] = lacking | normaliser
    return tree

"""Learners, replay and operators."""

from typing import Any


def migrate(kind: str, tree: Any) -> Any:
    if kind == "checkpoint" and "evaluator" in tree["engine"]:
        # With no rewards on record, the next round's set the scale.
        tree["engine"]["outliers"] = {"largest": 0.0, "largest_sum": 0.0, "clipped": []}
    if kind in ("checkpoint", "population"):
        breeder = (tree.get("engine", tree).get("population") or {}).get("breeder")
        if isinstance(breeder, dict) and "archive" in breeder:
            breeder["offset"] = 0.0  # of map-elites, whose stored SPEC has any other
    return tree

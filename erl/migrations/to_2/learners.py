"""Learners, replay and operators."""

from typing import Any


def migrate(kind: str, tree: Any) -> Any:
    if kind == "population":
        _population(tree["population"])
    if kind == "checkpoint":
        _engine(tree["engine"])
    return tree


def _engine(engine: dict[str, Any]) -> None:
    if "evaluator" in engine:
        # With no rewards on record, the next round's set the scale.
        engine["outliers"] = {"largest": 0.0, "largest_sum": 0.0, "clipped": []}
    if "record" in engine:
        engine["objective"] = None
    for holder in (engine, *engine.get("islands", {}).get("islands", [])):
        if holder.get("population"):
            _population(holder["population"])


def _population(population: dict[str, Any]) -> None:
    breeder = population.get("breeder")
    if isinstance(breeder, dict) and "archive" in breeder:
        breeder["offset"] = 0.0  # of map-elites, whose stored SPEC has any other
    elif isinstance(breeder, dict) and breeder.get("dict") == []:
        del population["breeder"]  # of a subclass of Breeder that had no state() of its own

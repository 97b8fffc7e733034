"""The population and the islands become lineages, under one scheduler that starts with no history."""

import re
from typing import Any

from erl.migrations.stored_settings import with_settings_changed

# Until an arm has played, its episodes are taken to be long, so that its first step is small.
_EPISODE_LENGTH = 1000.0


def migrate(kind: str, tree: Any) -> Any:
    tree = with_settings_changed(kind, tree, _settings)
    if kind == "checkpoint" and "evaluator" in tree["engine"]:
        return tree | {"engine": _engine(tree["engine"])}
    return tree


def _settings(stored: dict[str, Any]) -> dict[str, Any]:
    if stored.get("objective") or "protected" in stored:
        return stored
    settings = stored | {"protected": 0}
    if str(stored.get("split")).startswith("adaptive"):
        settings["split"] = "adaptive,exploration=0.25"
    if str(stored.get("allocator")).startswith("ucb"):
        settings["allocator"] = re.sub(r",stall=[^,]*", "", stored["allocator"])
    return settings


def _engine(stored: dict[str, Any]) -> dict[str, Any]:
    engine = {name: part for name, part in stored.items() if name not in ("population", "islands", "split")}
    counters = {name: value for name, value in stored["counters"].items() if name != "winner_was_migrant"}
    parts = stored["islands"]["islands"] if "islands" in stored else []
    if "population" in stored:
        parts = [{"population": stored["population"], "generation": counters["generation"]}, *parts]
    between_generations = {"summary": {}, "allowance": 0.0, "episodes": [], "scaling": None, "novelty": None}
    lineages = [
        {name: part[name] for name in ("population", "generation")} | between_generations for part in parts
    ]
    learners = len(stored["portfolio"]["updates"]) if "portfolio" in stored else 0
    scheduler = {
        "arms": [{}] * (learners + len(lineages)),
        "credit": [0.0] * (1 + len(lineages)),
        "lengths": [_EPISODE_LENGTH] * (1 + len(lineages)),
    }
    counters |= {"steps": 0, "operator_frames": 0}
    return engine | {"counters": counters, "lineages": lineages, "scheduler": scheduler, "peaks": {}}

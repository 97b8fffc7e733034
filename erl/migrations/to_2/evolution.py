"""The settings and the members of populations."""

from typing import Any


def migrate(kind: str, tree: Any) -> Any:
    if kind == "checkpoint" and (population := tree["engine"].get("population")):
        # The earliest members had no record of their founder or their age.
        population["members"] = [
            {"founder": each["number"], "age": 0} | each for each in population["members"]
        ]
    if kind == "population":
        return tree | {"settings": evolution_settings(tree["settings"])}
    return tree


def evolution_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """sparse_scaling is now always on. Operators for cem, which format 1 ignored, are now refused."""
    settings = {name: value for name, value in stored.items() if name != "sparse_scaling"}
    if _name(settings.get("evolution")) != "cem":
        return settings
    if settings.get("selection", "tournament") != "tournament":
        settings["selection"] = "tournament,size=3"
    for operator, default_for_vectors in (("mutation", "polynomial"), ("crossover", "sbx")):
        if _name(settings.get(operator, "ssne")) not in ("ssne", default_for_vectors):
            settings[operator] = "ssne"
    return settings


def _name(spec: Any) -> str:
    return str(spec).partition(",")[0]

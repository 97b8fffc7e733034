"""Models, and runs on data.

Format 1 read all digits as amounts, and split its rows one by one. Its runs get the options that say so,
since any other split would test a model on rows that it has trained on.
"""

import json
import re
from typing import Any

_IMPLIED = {"numbers": ["*"], "order": "", "repeats": "apart", "group": []}


def migrate(kind: str, tree: Any) -> Any:
    if kind == "settings":
        return _settings(tree)
    if kind == "checkpoint":
        return tree | {"settings": _settings(tree["settings"])}
    if kind == "policy" and "model" in tree:
        options = tree["info"]["options"]
        name = re.split(r"[/\\]", options["data"])[-1]
        return tree | {"info": tree["info"] | {"options": _IMPLIED | options | {"data": name}}}
    return tree


def _settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's objective has every option. A resumed run's config.toml is up to date already."""
    objective = str(settings.get("objective"))
    if not re.match(r"(gan|supervised),", objective) or re.search(r",\s*repeats\s*=", objective):
        return settings
    implied = "".join(f",{key}={json.dumps(value)}" for key, value in _IMPLIED.items())
    return settings | {"objective": objective + implied}

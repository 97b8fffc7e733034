"""Models, and runs and studies on data.

Format 1 read all digits as plain numbers, and split its rows one by one. Its runs get the options that say
so: their networks have those inputs, and any other split would test them on rows that they have trained on.
"""

import json
import re
from typing import Any

from erl.migrations.stored_settings import with_settings_changed

_IMPLIED_OPTIONS = {"numbers": ["*"], "order": "", "repeats": "apart", "group": []}


def migrate(kind: str, tree: Any) -> Any:
    if kind == "policy" and "model" in tree:
        options = tree["info"]["options"]
        file_name = re.split(r"[/\\]", options["data"])[-1]
        return tree | {"info": tree["info"] | {"options": _IMPLIED_OPTIONS | options | {"data": file_name}}}
    return with_settings_changed(kind, tree, _settings)


def _settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A stored objective names every option. The config.toml of a resumed run has the new ones already."""
    objective = str(settings.get("objective"))
    if not re.match(r"(gan|supervised),", objective) or re.search(r",\s*repeats\s*=", objective):
        return settings
    implied = "".join(f",{key}={json.dumps(value)}" for key, value in _IMPLIED_OPTIONS.items())
    return settings | {"objective": objective + implied}

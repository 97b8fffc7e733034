"""An environment's keywords as JSON that means the same in a later process.

What JSON lacks is tagged: `{"$tuple": [...]}`, `{"$set": [...]}`, `{"$path": "..."}`, and `{"$items": [[key,
value], ...]}` for a dict whose keys are not all text. Any other object becomes `<its type>`.
"""

import ast
import contextlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from erl.settings.quantities import TypedFloat
from erl.settings.secrets import hidden

DEEPEST = 32
_TAGS: dict[str, Any] = {"$tuple": tuple, "$set": set, "$items": dict, "$path": Path}


def storable_keywords(keywords: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The keywords as JSON values without their secrets, and whether all else could be kept."""
    lost = []

    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if isinstance(value, Path):
            return {"$path": str(value)}
        if kind is dict and all(type(key) is str and key not in _TAGS for key in value):
            return {key: plain(each) for key, each in value.items()}
        if kind is dict:
            return {"$items": [[plain(key), plain(each)] for key, each in value.items()]}
        if kind in (list, tuple, set):
            parts = [plain(each) for each in (sorted(value, key=repr) if kind is set else value)]
            return parts if kind is list else {f"${kind.__name__}": parts}
        lost.append(value)
        return f"<{kind.__name__}>"

    return plain(hidden("env_kwargs", keywords)), not lost


def read_keywords(value: Any) -> Any:
    """From JSON text, a Python literal as sweep tools write it, or stored values."""
    if isinstance(value, str):
        value = _parsed(value)
    return _restored(value, DEEPEST)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(f"it may be nested {DEEPEST} deep at most") from None
    except ValueError as error:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text)
        raise ValueError(f"""it is not JSON ({error}); write it as '{{"g": 9.81}}'""") from None


def _restored(value: Any, depth: int) -> Any:
    """Containers with nothing to restore stay the caller's own objects."""
    if type(value) not in (dict, list):
        return float(value) if isinstance(value, TypedFloat) else value
    if not depth:
        raise ValueError(f"it may be nested {DEEPEST} deep at most")
    old = list(value.values()) if isinstance(value, dict) else value
    new = [_restored(each, depth - 1) for each in old]
    if isinstance(value, dict) and len(value) == 1 and (tag := next(iter(value))) in _TAGS:
        return _TAGS[tag](new[0])
    if all(first is second for first, second in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if isinstance(value, dict) else new


def merged(keywords: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """`more` laid over `keywords`, at any depth."""
    both = [key for key, each in more.items() if type(each) is dict and type(keywords.get(key)) is dict]
    return keywords | more | {key: merged(keywords[key], more[key]) for key in both}


def as_plain_json(stored: Any) -> Any:
    """As the first release stored keywords, without tags."""
    return json.loads(json.dumps(read_keywords(stored), default=str, skipkeys=True))


def has_lost_objects(stored: dict[str, Any]) -> bool:
    return bool(re.search(r'"<\w+>"', json.dumps(storable_keywords(stored)[0])))

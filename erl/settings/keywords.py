"""An environment's keywords as JSON that means the same in a later process.

What JSON lacks is tagged: `{"$tuple": [...]}`, `{"$set": [...]}`, `{"$path": "..."}`, and `{"$items": [[key,
value], ...]}` for a dict whose keys are not all text. Any other object becomes `<its type>`.
"""

import ast
import contextlib
import json
import re
from dataclasses import replace
from typing import Any

import numpy as np

from erl.settings.quantities import TypedFloat
from erl.settings.secrets import hidden
from erl.settings.specs import FalseWord
from populations.serialisation import ITEMS, PATH, SCALARS, SET, TUPLE, Location, Serialiser

DEEPEST = 32


class _KeywordSerialiser(Serialiser):
    def __init__(self) -> None:
        super().__init__([TUPLE, SET, ITEMS, PATH])
        self.kept_all = True

    def encode_other(self, value: Any, location: Location) -> Any:
        if isinstance(value, FalseWord):
            return str(value)
        if isinstance(value, np.generic) and type(value.item()) in SCALARS:
            return value.item()
        self.kept_all = False
        return f"<{type(value).__name__}>"

    def decode_other(self, node: Any) -> Any:
        return float(node) if isinstance(node, TypedFloat) else node


def storable_keywords(keywords: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The keywords as JSON values without their secrets, and whether all else could be kept."""
    serialiser = _KeywordSerialiser()
    return serialiser.encode(hidden("env_kwargs", keywords)), serialiser.kept_all


def read_keywords(value: Any) -> Any:
    """From JSON text, a Python literal as sweep tools write it, or stored values."""
    if isinstance(value, str):
        value = _parsed(value)
    _require_depth_at_most(DEEPEST, value)
    return _KeywordSerialiser().decode(value)


def same_keywords(first: Any, second: Any) -> bool:
    """For stored keywords. A flag or a TOML file can give only a list for a tuple, and text for a path."""
    as_typed = Serialiser([replace(TUPLE, rebuild=list), replace(PATH, rebuild=str)])
    # Compared as text, since NaN is a value like any other.
    texts = {json.dumps(as_typed.decode(each), sort_keys=True) for each in (first, second)}
    return len(texts) == 1 or first == second


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(f"it may be nested {DEEPEST} deep at most") from None
    except ValueError as error:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text)
        raise ValueError(f"""it is not JSON ({error}); write it as '{{"g": 9.81}}'""") from None


def _require_depth_at_most(depth: int, value: Any) -> None:
    if type(value) in (dict, list):
        if not depth:
            raise ValueError(f"it may be nested {DEEPEST} deep at most")
        for each in value.values() if isinstance(value, dict) else value:
            _require_depth_at_most(depth - 1, each)


def merged(keywords: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """`more` laid over `keywords`, at any depth."""
    both = [key for key, each in more.items() if type(each) is dict and type(keywords.get(key)) is dict]
    return keywords | more | {key: merged(keywords[key], more[key]) for key in both}


def has_lost_objects(stored: dict[str, Any]) -> bool:
    return bool(re.search(r'"<\w+>"', json.dumps(storable_keywords(stored)[0])))

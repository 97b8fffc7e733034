"""Settings that an earlier release stored, completed so that its run goes on as it began."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from erl.loops.split import SPLITS
from erl.settings.config import Config, applies
from erl.settings.specs import Spec, parse_spec
from erl.settings.stored import each_of
from populations import crossover, mutation, niching, selection
from populations.options import IfAbsent
from populations.strategies.table import BREEDERS
from portfolio.allocator import ALLOCATORS
from portfolio.learners.table import CONTINUOUS, DISCRETE

# For each setting, what its built-in names stand for. A learner's name is in one table or in both.
TABLES: dict[str, list[Mapping[str, Any]]] = {
    "selection": [selection.OPERATORS | niching.OPERATORS],
    "mutation": [mutation.OPERATORS],
    "crossover": [crossover.OPERATORS],
    "evolution": [BREEDERS],
    "islands": [BREEDERS],
    "allocator": [ALLOCATORS],
    "split": [SPLITS],
    "learners": [
        {name: each.settings_type for name, each in table.items()} for table in (CONTINUOUS, DISCRETE)
    ],
}


def marks(maker: Any) -> dict[str, IfAbsent | None]:
    """Each option of a model, class or function, with its mark if it came after the first release."""
    if hasattr(maker, "model_fields"):
        notes = {name: field.metadata for name, field in maker.model_fields.items()}
    else:
        options = [
            each for each in inspect.signature(maker).parameters.values() if each.kind is each.KEYWORD_ONLY
        ]
        notes = {each.name: getattr(each.annotation, "__metadata__", ()) for each in options}
    return {
        name: next((each for each in found if isinstance(each, IfAbsent)), None)
        for name, found in notes.items()
    }


def as_it_began(stored: Mapping[str, Any]) -> dict[str, Any]:
    """`stored`, with each setting and option that it lacks at the value that its mark names."""
    settings = {
        name: value
        for name, value in _completed(stored, Config).items()
        if name in stored or applies(name, stored.get("objective"))
    }
    for name in TABLES.keys() & settings.keys():
        settings[name] = each_of(settings[name], partial(_completed_spec, TABLES[name]))
    return settings


def _completed(stored: Mapping[str, Any], maker: Any) -> dict[str, Any]:
    lacking = {name: mark.value for name, mark in marks(maker).items() if mark and name not in stored}
    return {**stored, **lacking}


def _completed_spec(tables: list[Mapping[str, Any]], text: Any) -> Any:
    if isinstance(text, str) and ":" not in text:
        spec = parse_spec(text)
        # A stored SPEC spells out all its options, which tells namesakes apart.
        for maker in (table[spec.name] for table in tables if spec.name in table):
            if spec.options.keys() <= marks(maker).keys():
                return str(Spec(spec.name, _completed(spec.options, maker)))
    return text

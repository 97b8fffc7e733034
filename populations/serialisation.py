"""Python values as trees of JSON values, and back. Files, keywords and the user's state all use this.

A value that JSON lacks becomes a dict with one key, its tag, as in `{"$tuple": [1, 2]}`. Nothing is
pickled. The module is in this package because every other one may import from here.
"""

import random
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SCALARS = (bool, int, float, str, type(None))
# The keys and indices that lead from the root of a tree to a value.
Location = tuple[Any, ...]


@dataclass(frozen=True)
class Tag:
    """How one kind of value is stored. `contents` gives simpler values, from which `rebuild` makes it again.

    If `contents` gives a tuple, `rebuild` gets its parts as a list.
    """

    name: str
    matches: Callable[[Any], bool]
    contents: Callable[[Any], Any]
    rebuild: Callable[[Any], Any]


class Unstorable(TypeError):
    """The message says where the value is, and what it is."""

    def __init__(self, location: Location, description: str) -> None:
        root, *keys = location or ("the value",)
        super().__init__(f"{root}{''.join(f'[{key!r}]' for key in keys)} {description}")


class Serialiser:
    """Encodes JSON's own values and those of its `tags`. A subclass decides what becomes of any other."""

    def __init__(self, tags: Iterable[Tag]) -> None:
        self._tags = {tag.name: tag for tag in tags}

    def encode(self, value: Any, location: Location = ()) -> Any:
        if type(value) in SCALARS:
            return value
        for tag in self._tags.values():
            if tag.matches(value):
                if type(contents := tag.contents(value)) is tuple:
                    return {tag.name: [self.encode(part, location) for part in contents]}
                return {tag.name: self.encode(contents, location)}
        if type(value) is dict:
            return {key: self.encode(each, (*location, key)) for key, each in value.items()}
        if type(value) is list:
            return [self.encode(each, (*location, index)) for index, each in enumerate(value)]
        return self.encode_other(value, location)

    def encode_other(self, value: Any, location: Location) -> Any:
        """Numeric arrays stay as they are, since a checkpoint's file holds them as tensors."""
        if isinstance(value, np.ndarray) and _is_numeric(value):
            return np.array(value, order="C")
        if isinstance(value, SCALARS):
            return value
        is_array = isinstance(value, np.ndarray)
        raise Unstorable(
            location, f"is an array of {value.dtype}" if is_array else f"is a {type(value).__name__}"
        )

    def decode(self, node: Any) -> Any:
        """A dict or a list with no tag inside is returned itself, so a caller's own objects stay theirs."""
        if type(node) not in (dict, list):
            return self.decode_other(node)
        old = list(node.values()) if isinstance(node, dict) else node
        new = [self.decode(each) for each in old]
        if isinstance(node, dict) and len(node) == 1 and (tag := self._tags.get(next(iter(node)))):
            return tag.rebuild(new[0])
        if all(first is second for first, second in zip(old, new, strict=True)):
            return node
        return dict(zip(node, new, strict=True)) if isinstance(node, dict) else new

    def decode_other(self, node: Any) -> Any:
        return node


def _is_numeric(value: np.ndarray | np.generic) -> bool:
    return value.dtype.kind in "biuf" and value.itemsize <= 8


def _needs_items(value: Any) -> bool:
    """JSON's keys are text, and a key that starts with $ could be taken for a tag."""
    return type(value) is dict and not all(type(key) is str and not key.startswith("$") for key in value)


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    kinds = (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)
    generator: Any = {kind.__name__: kind for kind in kinds}[state["bit_generator"]](0)
    generator.state = state
    return generator


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)  # also the normal draw that it holds in reserve
    return generator


def _python_generator(state: list[Any]) -> random.Random:
    generator = random.Random(0)
    generator.setstate((state[0], tuple(state[1].tolist()), state[2]))
    return generator


def _python_generator_state(generator: random.Random) -> tuple[Any, ...]:
    version, words, reserve = generator.getstate()
    return version, np.array(words, np.int64), reserve


def of_type(kind: type) -> Callable[[Any], bool]:
    """Matches the type itself. A subclass would not come back as what it was."""
    return lambda value: type(value) is kind


TUPLE = Tag("$tuple", of_type(tuple), list, tuple)
SET = Tag("$set", of_type(set), lambda value: sorted(value, key=repr), set)
ITEMS = Tag("$items", _needs_items, lambda value: [list(pair) for pair in value.items()], dict)
PATH = Tag("$path", lambda value: isinstance(value, Path), str, Path)

# What the state of an operator, a breeder, an allocator or a learner may hold, besides numeric arrays.
STATE_TAGS = (
    TUPLE,
    SET,
    ITEMS,
    Tag("$deque", of_type(deque), lambda value: (list(value), value.maxlen), lambda parts: deque(*parts)),
    Tag(
        "$scalar",
        lambda value: isinstance(value, np.generic) and _is_numeric(value),
        lambda value: (value.dtype.name, value.item()),
        lambda parts: np.dtype(parts[0]).type(parts[1]),
    ),
    Tag(
        "$generator",
        of_type(np.random.Generator),
        lambda value: value.bit_generator.state,
        lambda state: np.random.Generator(_bit_generator(state)),
    ),
    Tag(
        "$random_state",
        of_type(np.random.RandomState),
        lambda value: value.get_state(legacy=False),
        _random_state,
    ),
    Tag("$python_generator", of_type(random.Random), _python_generator_state, _python_generator),
)


class StateSerialiser(Serialiser):
    """For what a class returns from `state()`. Any kind of dict comes back as a plain one."""

    def __init__(self, more_tags: Iterable[Tag] = ()) -> None:
        super().__init__([*STATE_TAGS, *more_tags])

    def encode_other(self, value: Any, location: Location) -> Any:
        if isinstance(value, dict):
            return self.encode(dict(value), location)
        return super().encode_other(value, location)

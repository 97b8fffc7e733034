"""Storing the values of the user's variables, so that what was one object comes back as one object."""

import dataclasses
import random
import re
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace
from typing import Any

import numpy as np

from erl.errors import InputError
from erl.masking import IN_USE, is_distinctive
from erl.plugins.user_state.variables import CODE, ReachableVariables
from populations import Context, Layout, Offspring, Segment
from populations.networks.mlp import Mlp
from populations.networks.protocol import ActionHead
from populations.serialisation import SCALARS, STATE_TAGS, Location, Serialiser, Tag, Unstorable, of_type

_ENGINE_CLASSES = (ActionHead, Context, Layout, Mlp, Offspring, Segment)
_MAPPINGS = (Counter, OrderedDict, defaultdict)
# The only classes that a checkpoint can name, besides those that the user's code reaches.
_CLASSES = {
    kind.__name__: kind
    for kind in (*_ENGINE_CLASSES, *_MAPPINGS, SimpleNamespace, bool, deque, dict, float, int, list, set, str)
}
# More would make every checkpoint slow. An array counts as one value.
_MOST_VALUES = 200_000


class VariableSerialiser(Serialiser):
    """Encodes or decodes the variables of one checkpoint, in the same order both times.

    An object that the code already had before its first call is filled in place, since other code may
    hold it too.
    """

    def __init__(self, reachable: ReachableVariables) -> None:
        self._reachable = reachable
        # The containers and objects so far. Keeping them alive keeps their ids unique.
        self._objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._count = 0
        # Text is stored with the name of each secret in its place. A resumed run has them all again.
        self._secrets = {name: str(each) for name, each in (IN_USE | reachable.initial_secrets).items()}
        self._secret_names = {each: name for name, each in self._secrets.items() if is_distinctive(each)}
        longest_first = sorted(self._secret_names, key=len, reverse=True)
        self._any_secret = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        super().__init__(
            [
                *STATE_TAGS,
                Tag("$frozenset", of_type(frozenset), lambda value: sorted(value, key=repr), frozenset),
                Tag("$class", self._is_known_class, lambda kind: kind.__name__, _CLASSES.__getitem__),
                Tag("$mapping", lambda value: type(value) in _MAPPINGS, self._mapping_contents, _mapping),
                Tag("$context", lambda value: isinstance(value, Context), _context_contents, _instance),
                Tag("$instance", self._is_instance, _instance_contents, _instance),
                # `encode` writes these four itself.
                Tag("$secrets", _never, _never, self._with_secrets),
                Tag("$initial", _never, _never, reachable.initial_objects.__getitem__),
                Tag("$again", _never, _never, self._objects.__getitem__),
                Tag("$object", _never, _never, self._decoded_object),
            ]
        )

    def encode_variable(self, name: str, value: Any) -> Any:
        """Raises Unstorable. Later variables then refer to no part of this one."""
        known, self._count = len(self._objects), 0
        try:
            return self.encode(value, (name,))
        except (Unstorable, RecursionError) as error:
            while len(self._objects) > known:
                del self._numbers[id(self._objects.pop())]
            raise error if isinstance(error, Unstorable) else Unstorable((name,), "contains itself") from None

    def encode(self, value: Any, location: Location = ()) -> Any:
        self._count += 1
        if self._count > _MOST_VALUES:
            raise Unstorable(location[:1], f"holds over {_MOST_VALUES:,} values")
        if type(value) is str and len(parts := self._any_secret.split(value)) > 1:
            parts[1::2] = [self._secret_names[each] for each in parts[1::2]]
            return {"$secrets": parts}
        if type(value) in SCALARS or isinstance(value, np.generic) or self._is_known_class(value):
            return super().encode(value, location)
        key = self._reachable.initial_keys.get(id(value))
        if key and (id(value) in self._reachable.helpers or callable(value)):
            return {"$initial": key}  # a helper's attributes are variables of their own
        if id(value) in self._numbers:
            return {"$again": self._numbers[id(value)]}
        contents = super().encode(value, location)
        self._numbers[id(value)] = len(self._objects)
        self._objects.append(value)
        return {"$object": [key, contents]}

    def _with_secrets(self, parts: list[str]) -> str:
        """Every second part names a secret."""
        if missing := [name for name in parts[1::2] if name not in self._secrets]:
            raise InputError(f"Your code held a secret in {missing[0]}, which is never stored. Put it back.")
        return "".join(self._secrets[each] if index % 2 else each for index, each in enumerate(parts))

    def _decoded_object(self, parts: list[Any]) -> Any:
        key, value = parts
        self._objects.append(_filled(self._reachable.initial_objects.get(key), value))
        return self._objects[-1]

    def _is_known_class(self, value: Any) -> bool:
        return isinstance(value, type) and _CLASSES.get(value.__name__) is value

    def _is_instance(self, value: Any) -> bool:
        """Whether it is a named tuple, or an object whose whole state is in its attributes."""
        kind = type(value)
        if kind is SimpleNamespace or kind in _ENGINE_CLASSES:
            return True
        if isinstance(value, CODE) or id(kind) not in self._reachable.helpers:
            return False
        has_slots = any(vars(each).get("__slots__") for each in kind.__mro__)
        return isinstance(value, tuple) or (kind.__new__ is object.__new__ and not has_slots)

    def _mapping_contents(self, value: Any) -> tuple[Any, ...]:
        """A defaultdict that is filled in place keeps its factory, which may be a lambda."""
        is_filled_in_place = id(value) in self._reachable.initial_keys
        return (
            type(value),
            dict(value),
            None if is_filled_in_place else getattr(value, "default_factory", None),
        )


def _never(value: Any) -> bool:
    return False


def _mapping(parts: list[Any]) -> Any:
    kind, items, factory = parts
    return defaultdict(factory, items) if kind is defaultdict else kind(items)


def _context_contents(context: Context) -> tuple[Any, ...]:
    """A context that an operator keeps comes back without its critic and its torch network."""
    values = {field.name: getattr(context, field.name) for field in dataclasses.fields(Context)}
    network = context.network if isinstance(context.network, Mlp) else None
    return Context, values | {"critic": None, "network": network}


def _instance_contents(value: Any) -> tuple[Any, ...]:
    return type(value), list(value) if isinstance(value, tuple) else dict(vars(value))


def _instance(parts: list[Any]) -> Any:
    kind, contents = parts
    if issubclass(kind, tuple):
        return tuple.__new__(kind, contents)
    value = kind.__new__(kind)
    vars(value).update(contents)
    return value


def _filled(initial: Any, value: Any) -> Any:
    """`initial` with the contents of `value` if it can take them, and otherwise `value`."""
    if type(initial) is not type(value):
        return value
    if isinstance(value, np.ndarray) and initial.shape == value.shape:
        if initial.flags.writeable:
            initial[...] = value
    elif isinstance(value, np.random.Generator):
        initial.bit_generator.state = value.bit_generator.state
    elif isinstance(value, np.random.RandomState):
        initial.set_state(value.get_state(legacy=False))
    elif isinstance(value, random.Random):
        initial.setstate(value.getstate())
    elif isinstance(value, SimpleNamespace):
        vars(initial).update(vars(value))
    elif isinstance(value, dict | set | list | deque):
        initial.clear()
        (initial.update if isinstance(value, dict | set) else initial.extend)(value)
    else:
        return value
    return initial

"""The values of variables as a tree that a checkpoint can hold. What was shared comes back shared."""

import dataclasses
import random
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from erl.plugins.user_state.variables import CODE, SCALARS, Reach
from populations.states import packed, unpacked

_CONTAINERS = (list, tuple, set, frozenset, deque, dict, defaultdict, OrderedDict, Counter)
_CLASSES = {
    each.__name__: each
    for each in (
        *_CONTAINERS,
        *(int, float, types.SimpleNamespace, random.Random, np.random.RandomState),
        *(np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64),
    )
}
# More would make every checkpoint slow. An array counts as one.
_MOST_VALUES = 200_000


class Writer:
    """`stored` raises TypeError, with the place of whatever cannot be stored."""

    def __init__(self, reach: Reach) -> None:
        self._reach, self._count = reach, 0
        self._places: dict[int, str] = {}

    def stored(self, value: Any, place: str) -> Any:
        """A value that cannot be stored leaves no trace, so nothing refers to it."""
        before, self._count = dict(self._places), 0
        try:
            return self._stored(value, place)
        except (TypeError, RecursionError) as error:
            self._places = before
            raise TypeError(
                f"{place} is nested too deeply" if type(error) is RecursionError else error
            ) from None

    def _stored(self, value: Any, place: str) -> Any:
        self._count += 1
        if self._count > _MOST_VALUES:
            raise TypeError(f"{place.partition('[')[0]} holds over {_MOST_VALUES:,} values")
        if type(value) in SCALARS or isinstance(value, np.generic):
            return packed(value, place)
        if id(value) in self._places:
            return {"again": self._places[id(value)]}
        key = self._reach.keys.get(id(value))
        if key and (id(value) in self._reach.helpers or callable(value)):
            return {"first": key}
        self._places[id(value)] = place
        return {"place": place, **self._contents(value, place)} | ({"first": key} if key else {})

    def _contents(self, value: Any, place: str) -> dict[str, Any]:
        if type(value) is np.ndarray:
            return {"numbers": packed(value, place)}
        if isinstance(value, np.random.Generator):
            bits = value.bit_generator
            return {"class": self._class(type(bits), place), "bits": packed(bits.state)}
        node: dict[str, Any] = {"class": self._class(type(value), place)}
        if isinstance(value, random.Random):
            node["random"] = packed(value.getstate())
        elif isinstance(value, np.random.RandomState):
            node["random"] = packed(value.get_state(legacy=False))
        elif isinstance(value, _CONTAINERS):
            items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
            node["items"] = [self._stored(each, f"{place}[{index}]") for index, each in enumerate(items)]
            if isinstance(value, deque):
                node["maxlen"] = value.maxlen
            if factory := getattr(value, "default_factory", None):
                node["factory"] = self._class(factory, place)
        elif hasattr(value, "__dict__") and not hasattr(value, "__slots__") and not isinstance(value, CODE):
            node["attributes"] = {
                name: self._stored(each, f"{place}.{name}") for name, each in vars(value).items()
            }
        else:
            raise TypeError(f"{place} is a {type(value).__name__}")
        return node

    def _class(self, kind: Any, place: str) -> str:
        if _CLASSES.get(name := getattr(kind, "__name__", "")) is kind:
            return name
        if id(kind) in self._reach.helpers:
            return self._reach.keys[id(kind)]
        if dataclasses.is_dataclass(kind) and kind.__module__.startswith("populations."):
            return f"{kind.__module__}:{name}"
        raise TypeError(f"{place} is a {name}")


class Reader:
    """What the code made at its start is filled in place, since other code may hold it too."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._made: dict[str, Any] = {}

    def restored(self, node: Any) -> Any:
        if not isinstance(node, dict) or "scalar" in node:
            return unpacked(node)
        if "again" in node:
            return self._made[node["again"]]
        if "place" not in node:
            return self._reach.objects[node["first"]]
        first = self._reach.objects.get(node.get("first", ""))
        if "numbers" in node:
            value = unpacked(node["numbers"])
            if isinstance(first, np.ndarray) and first.shape == value.shape:
                if first.flags.writeable:
                    first[...] = value
                value = first
        elif "bits" in node:
            is_there = isinstance(first, np.random.Generator)
            value = first if is_there else np.random.Generator(self._class(node["class"])())
            value.bit_generator.state = unpacked(node["bits"])
        else:
            value = self._instance(self._class(node["class"]), first, node)
        self._made[node["place"]] = value
        return value

    def _instance(self, kind: Any, first: Any, node: dict[str, Any]) -> Any:
        if issubclass(kind, tuple | frozenset):
            base = tuple if issubclass(kind, tuple) else frozenset
            return base.__new__(kind, [self.restored(each) for each in node["items"]])
        if type(first) is kind:
            value = first
        elif "attributes" in node:
            value = kind.__new__(kind)
        else:
            value = kind(maxlen=node["maxlen"]) if "maxlen" in node else kind()
        self._made[node["place"]] = value  # before its contents, which may refer to it
        if "random" in node:
            (value.setstate if isinstance(value, random.Random) else value.set_state)(
                unpacked(node["random"])
            )
        elif "attributes" in node:
            vars(value).update({name: self.restored(each) for name, each in node["attributes"].items()})
        else:
            items = [self.restored(each) for each in node["items"]]
            value.clear()
            if isinstance(value, dict):
                for key, item in zip(items[::2], items[1::2], strict=True):
                    value[key] = item
            else:
                (value.update if isinstance(value, set) else value.extend)(items)
            if "factory" in node:
                value.default_factory = self._class(node["factory"])
        return value

    def _class(self, name: str) -> Any:
        if name.startswith("populations.") and ":" in name:
            module, _, name = name.partition(":")
            return vars(sys.modules[module])[name]
        return _CLASSES.get(name) or self._reach.objects[name]

"""The variables in which a function or an object of the user's can keep state."""

import functools
import pickle
import sys
import types
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from erl.masking import is_secret
from erl.plugins.user_code import ENGINE, FILE_MODULE_PREFIX, is_installed
from populations.serialisation import SCALARS

ABSENT = object()
CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
# Larger containers hold data, and are not searched for helpers.
_MOST_ITEMS, _MOST_OBJECTS = 64, 2000


class Variable(NamedTuple):
    holder: Any
    name: str

    def get(self) -> Any:
        if isinstance(self.holder, dict):
            return self.holder.get(self.name, ABSENT)
        if isinstance(self.holder, type):
            return vars(self.holder).get(self.name, ABSENT)
        try:
            return getattr(self.holder, self.name, ABSENT)
        except ValueError:  # an empty cell
            return ABSENT

    def set(self, value: Any) -> None:
        if isinstance(self.holder, dict):
            self.holder[self.name] = value
        else:
            setattr(self.holder, self.name, value)


class ReachableVariables:
    """The attributes, globals, closures and default arguments that `root` and its helpers can reach.

    A helper is a function, class or object of the user's own code. Every key is the same in any process.
    `initial_objects` has what the variables held when this was made, and the `others`.
    `initial_secrets` has the secrets among that, by where they were.
    """

    def __init__(self, root: Any, others: dict[str, Any]) -> None:
        self.initial_objects = dict(others)
        self.initial_keys = {id(value): key for key, value in others.items()}
        # The ids of the helpers, whose attributes are variables.
        self.helpers: set[int] = set()
        self._named: dict[str, Variable] = {}
        self._namespaces: dict[str, Any] = {}
        self._package = str(getattr(getattr(root, "func", root), "__module__", "")).partition(".")[0]
        waiting = deque([("self", root)])
        while waiting and len(self.initial_objects) < _MOST_OBJECTS:
            key, value = waiting.popleft()
            if value is not ABSENT and type(value) not in SCALARS and id(value) not in self.initial_keys:
                self.initial_objects[key], self.initial_keys[id(value)] = value, key
                waiting.extend(self._objects_inside(key, value))
        entries = [(key, variable.name, variable.get()) for key, variable in self.variables().items()]
        for key, value in self.initial_objects.items():
            if isinstance(value, dict) and len(value) <= _MOST_ITEMS:
                entries += [(f"{key}.{name}", name, each) for name, each in value.items()]
        self.initial_secrets = {key: value for key, name, value in entries if is_secret(name, value)}

    def variables(self) -> dict[str, Variable]:
        """All of them, including the attributes that have been added since this was made."""
        found = dict(self._named)
        for key, holder in self._namespaces.items():
            names = vars(holder) if isinstance(holder, type) else holder
            found |= {f"{key}.{name}": Variable(holder, name) for name in names if not name.endswith("__")}
        return found

    def new_attribute(self, key: str) -> Variable | None:
        """The variable for an attribute that its object gets only when it is called."""
        owner, _, name = key.rpartition(".")
        return Variable(self._namespaces[owner], name) if owner in self._namespaces else None

    def _objects_inside(self, key: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict | list | tuple):
            items = value.values() if isinstance(value, dict) else value
            if len(value) <= _MOST_ITEMS:
                yield from ((f"{key}[{index}]", item) for index, item in enumerate(items))
        elif isinstance(value, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
            # The method's object may be reachable in no other way, as with `draw = Random(1).random`.
            yield from self._add({f"{key}.__self__": Variable(value, "__self__")})
            yield f"{key}.__func__", getattr(value, "__func__", None)
        elif isinstance(value, staticmethod | classmethod | property):
            yield from ((f"{key}.{name}", getattr(value, name, None)) for name in ("__func__", "fget"))
        elif isinstance(value, functools.partial):
            yield from self._add({f"{key}.{name}": Variable(value, name) for name in ("args", "keywords")})
            yield f"{key}.func", value.func
        elif self._is_own(value if isinstance(value, CODE) else type(value)):
            yield from self._objects_inside_helper(key, value)

    def _objects_inside_helper(self, key: str, value: Any) -> Iterator[tuple[str, Any]]:
        self.helpers.add(id(value))
        if isinstance(value, types.FunctionType):
            yield from self._add(self._variables_of_function(key, value))
        elif not isinstance(value, types.ModuleType):
            kinds = value.__bases__ if isinstance(value, type) else [type(value)]
            yield from ((f"{key}.{kind.__name__}", kind) for kind in kinds)
            slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
            yield from self._add(
                {f"{key}.{name}": Variable(value, name) for name in slots if "__" not in name}
            )
        if hasattr(value, "__dict__") and not isinstance(value, types.ModuleType):
            self._namespaces[key] = value if isinstance(value, type) else vars(value)
            yield from ((f"{key}.{name}", each) for name, each in vars(value).items())

    def _add(self, variables: dict[str, Variable]) -> Iterator[tuple[str, Any]]:
        self._named |= variables
        return ((key, variable.get()) for key, variable in variables.items())

    def _variables_of_function(self, key: str, function: types.FunctionType) -> dict[str, Variable]:
        found = {f"{key}.{name}": Variable(function, name) for name in ("__defaults__", "__kwdefaults__")}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            found[f"{key}.{name}"] = Variable(cell, "cell_contents")
        names, namespaces = _names(function.__code__), [function.__globals__]
        for namespace in namespaces:
            # Not the module's name, which changes when its file is edited.
            file = Path(namespace.get("__file__") or "main").stem
            for name in names:
                found[f"{file}.{name}"] = Variable(namespace, name)
                is_module = isinstance(value := namespace.get(name), types.ModuleType) and self._is_own(value)
                if is_module and all(vars(value) is not each for each in namespaces):
                    namespaces.append(vars(value))
        return found

    def _is_own(self, code: Any) -> bool:
        name = str(code.__name__ if isinstance(code, types.ModuleType) else code.__module__)
        package, file = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None)
        if package in ENGINE or package in sys.stdlib_module_names:
            return False
        is_named = package in ("__main__", self._package) or package.startswith(FILE_MODULE_PREFIX)
        return is_named or (file is not None and not is_installed(Path(file)))


def _names(code: types.CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, types.CodeType) for name in _names(each))
    return [name for name in (*code.co_names, *inner) if not name.endswith("__")]


class Fingerprint:
    """A checksum of a value's contents, and their size. Code, `helpers` and open files count by their id."""

    def __init__(self, value: Any, helpers: set[int]) -> None:
        self.checksum = self.size = 0
        if value is ABSENT or isinstance(value, CODE) or id(value) in helpers:
            self.checksum = id(value)
            return
        try:
            _Pickler(self, helpers).dump(value)  # the bytes are not kept
        except Exception:  # an object's own pickling may raise anything
            self.checksum = id(value)

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else data
        self.checksum, self.size = zlib.crc32(view, self.checksum), self.size + len(view)


class _Pickler(pickle.Pickler):
    def __init__(self, file: Fingerprint, helpers: set[int]) -> None:
        super().__init__(file, 5)
        self._helpers = helpers

    def reducer_override(self, value: Any) -> Any:
        if value is str:
            return NotImplemented
        if isinstance(value, types.GeneratorType) and (frame := value.gi_frame):
            return str, (frame.f_lasti, dict(frame.f_locals))
        if not (isinstance(value, CODE) or id(value) in self._helpers):
            try:
                if isinstance(reduced := value.__reduce_ex__(5), tuple):
                    # Without the function that rebuilds it, which may be made anew each time.
                    return str, (type(value).__name__, *(_listed(each) for each in reduced[1:5]))
            except TypeError:
                pass
        return str, (id(value),)


def _listed(part: Any) -> Any:
    return list(part) if isinstance(part, Iterator) else part

"""The variables in which an environment may keep a counter, a table or a random generator."""

import sys
import types
from collections import deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from erl.envs.wrappers import Env, layers
from erl.plugins.user_code import ENGINE, is_installed

_MOST_HOLDERS, _LARGEST_DICT = 200, 64


class Variable(NamedTuple):
    """A shared variable belongs to a class, a module or a closure, and so to all instances in a process."""

    holder: Any
    name: str
    value: Any
    is_shared: bool

    def get(self) -> Any:
        """Its value now, or None if it is gone."""
        if isinstance(self.holder, dict):
            return self.holder.get(self.name)
        return getattr(self.holder, self.name, None)

    def set(self, value: Any) -> None:
        if isinstance(self.holder, dict):
            self.holder[self.name] = value
        else:
            setattr(self.holder, self.name, value)


def variables(env: Env) -> dict[str, Variable]:
    """The attributes of the layers and of their helpers, and the globals that their code names.

    A variable's key is the same in any process.
    """
    stack = list(layers(env))
    packages = frozenset(type(layer).__module__.partition(".")[0] for layer in stack) - {"gymnasium", *ENGINE}
    waiting: deque[tuple[str, Any, bool]] = deque((str(n), layer, False) for n, layer in enumerate(stack))
    found: dict[str, Variable] = {}
    seen = set(map(id, stack))

    def follow(key: str, value: Any, is_shared: bool) -> None:
        if id(value) not in seen and len(seen) < _MOST_HOLDERS and _is_the_users(value, packages):
            seen.add(id(value))
            waiting.append((key, value, is_shared))

    while waiting:
        path, holder, is_shared = waiting.popleft()
        if isinstance(holder, types.FunctionType):
            entries = _named_by(holder, packages)
        else:
            own = holder if isinstance(holder, dict) else vars(holder)
            entries = ((f"{path}.{name}", holder, name, value) for name, value in list(own.items()))
            for kind in holder.__mro__ if isinstance(holder, type) else type(holder).__mro__:
                follow(kind.__name__, kind, True)
        for key, namespace, name, value in entries:
            value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
            found[key] = Variable(namespace, name, value, is_shared or isinstance(holder, types.FunctionType))
            follow(key, value, found[key].is_shared or isinstance(value, type))
    return found


def _named_by(function: types.FunctionType, packages: frozenset[str]) -> Iterator[tuple[str, Any, str, Any]]:
    names = _names(function.__code__)
    namespaces = [("", function.__globals__)]
    for prefix, namespace in namespaces:
        for name in filter(namespace.__contains__, names):
            if not isinstance(value := namespace[name], types.ModuleType):
                yield prefix + name, namespace, name, value
            elif _is_own_module(value.__name__, packages) and all(
                vars(value) is not h for _, h in namespaces
            ):
                namespaces.append((f"{prefix}{name}.", vars(value)))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():  # it may be empty
            yield f"{function.__name__}.{name}", cell, "cell_contents", cell.cell_contents


@cache
def _names(code: types.CodeType) -> tuple[str, ...]:
    inner = (name for each in code.co_consts if isinstance(each, types.CodeType) for name in _names(each))
    return (*code.co_names, *inner)


def _is_the_users(value: Any, packages: frozenset[str]) -> bool:
    kind = type(value)
    if kind is dict:
        return len(value) <= _LARGEST_DICT
    if kind is types.FunctionType or issubclass(kind, type):
        return _is_own_module(value.__module__, packages)
    return kind is types.SimpleNamespace or (
        kind.__dictoffset__ != 0 and _is_own_module(kind.__module__, packages)
    )


@cache
def _is_own_module(name: str | None, packages: frozenset[str]) -> bool:
    top = str(name).partition(".")[0]
    if top in packages or top == "__main__":
        return True
    file = getattr(sys.modules.get(str(name)), "__file__", None)
    return file is not None and top not in ENGINE and not is_installed(Path(file))

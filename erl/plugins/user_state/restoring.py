"""Putting back the variables that a piece of the user's code has changed."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from erl.plugins.user_state.variables import ABSENT, Fingerprint, ReachableVariables, Variable

# Anything larger is a model or a table, and too slow to copy each time.
_MOST_BYTES = 1 << 20


@contextmanager
def variables_restored(code: Any) -> Iterator[None]:
    """On exit, the globals, attributes and default arguments that `code` can reach are as they were."""
    reachable = ReachableVariables(code, {})
    helpers, before = reachable.helpers, reachable.variables()
    # Helpers are not copied, since their attributes are variables themselves.
    memo = {id(each): each for each in reachable.initial_objects.values() if id(each) in helpers}
    memo[id(ABSENT)] = ABSENT
    saved = {}
    for key, variable in before.items():
        if (fingerprint := Fingerprint(value := variable.get(), helpers)).size <= _MOST_BYTES:
            with suppress(Exception):  # an open port or a module cannot be copied, and stays as it is
                saved[key] = fingerprint.checksum, copy.deepcopy(value, memo)
    try:
        yield
    finally:
        for key, variable in reachable.variables().items():
            if key not in before:
                _put(variable, ABSENT)
            elif key in saved and Fingerprint(variable.get(), helpers).checksum != saved[key][0]:
                _put(variable, saved[key][1])


def _put(variable: Variable, value: Any) -> None:
    holder, name = variable
    with suppress(AttributeError):  # a partial's arguments cannot be set
        if value is not ABSENT:
            variable.set(value)
        elif isinstance(holder, dict):
            holder.pop(name, None)
        else:
            delattr(holder, name)

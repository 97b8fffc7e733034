"""Whatever the user's operators and functions remember from call to call, so that a run resumes exactly."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np

from erl.plugins.user_state.values import Reader, Writer
from erl.plugins.user_state.variables import ABSENT, Fingerprint, Reach, Variable

# Variables up to this many bytes are looked at before and after each call, and larger ones at checkpoints.
_SMALL = 1 << 14
_CALLS_WITH_GENERATORS = 4
_LOST_WARNING = (
    "No checkpoint can hold what %s changes: %s. If its results depend on that, they may now differ."
)
_log = logging.getLogger("erl")


class UserState:
    """The variables that change during the calls of `code`.

    Those that others change, such as a switch of the user's script, are left as a resumed run finds them.
    """

    def __init__(self, code: Any, name: str) -> None:
        self._code, self._name, self._calls = code, name, 0
        self._changed: set[str] = set()
        self._large: dict[str, int] = {}

    @cached_property
    def _generators(self) -> dict[str, Any]:
        """The process's own, which a file may seed when it is imported."""
        methods: dict[str, Any] = {"numpy.random": np.random.get_state, "random": random.seed}
        return {key: method.__self__ for key, method in methods.items()}

    @cached_property
    def _reach(self) -> Reach:
        """Made at the first use, so that a resumed run finds what its start has set up."""
        reach = Reach(self._code)
        for key, generator in self._generators.items():
            reach.objects[key], reach.keys[id(generator)] = generator, key
        return reach

    def _variables(self, with_generators: bool = True) -> dict[str, Variable]:
        generators = {key: Variable(self._generators, key) for key in self._generators if with_generators}
        return self._reach.variables() | generators

    def _fingerprints(self) -> dict[str, Fingerprint]:
        """Of the small variables that are not yet known to change."""
        found = {}
        for key, variable in self._variables(self._calls <= _CALLS_WITH_GENERATORS).items():
            if (
                key not in self._changed
                and key not in self._large
                and (value := variable.get()) is not ABSENT
            ):
                found[key] = Fingerprint(value, self._reach.helpers)
        return found

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Put it round each call."""
        self._calls += 1
        before = self._fingerprints()
        self._large |= {key: each.checksum for key, each in before.items() if each.size > _SMALL}
        yield
        after = self._fingerprints()
        for key in (before.keys() | after.keys()) - self._large.keys():
            if key not in before or key not in after or before[key].checksum != after[key].checksum:
                self._changed.add(key)

    def state(self) -> dict[str, Any] | None:
        """None if nothing has changed. `lost` describes the variables that no checkpoint can hold."""
        if not (self._changed or self._large):
            return None
        variables, writer = self._variables(), Writer(self._reach)
        for key in (self._large.keys() - self._changed) & variables.keys():
            if Fingerprint(variables[key].get(), self._reach.helpers).checksum != self._large[key]:
                self._changed.add(key)
        values, lost = {}, []
        for key in sorted(self._changed & variables.keys()):
            try:
                if (value := variables[key].get()) is not ABSENT:
                    values[key] = writer.stored(value, key)
            except TypeError as error:
                lost.append(str(error))
        return {"values": values, "lost": lost} if values or lost else None

    def restore(self, state: dict[str, Any] | None) -> None:
        """A variable that the mended code no longer has is passed over."""
        if not state:
            return
        if state["lost"]:  # most often a simulator or a model that each call sets up afresh
            _log.warning(_LOST_WARNING, self._name, ", ".join(state["lost"]))
        variables, reader = self._variables(), Reader(self._reach)
        for key, node in state["values"].items():
            value = reader.restored(node)
            if (variable := variables.get(key) or self._reach.attribute(key)) and variable.get() is not value:
                with suppress(AttributeError):  # a partial's arguments, which were filled in place
                    variable.set(value)
            self._changed.add(key)

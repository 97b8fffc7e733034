"""What the user's operators and functions keep from call to call, so that a run resumes exactly."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np

from erl.plugins.user_state.values import VariableSerialiser
from erl.plugins.user_state.variables import ABSENT, Fingerprint, ReachableVariables, Variable
from populations.serialisation import Unstorable

# Variables up to this many bytes are compared before and after each call, and larger ones at checkpoints.
_SMALL_BYTES = 1 << 14
# The process's own generators, which a file may seed when it is imported. They are slow to compare, and
# code that draws from them does so in its first calls.
_GLOBAL_GENERATORS = {"numpy.random": np.random.get_state.__self__, "random": random.seed.__self__}  # type: ignore[attr-defined]
_CALLS_WITH_GLOBAL_GENERATORS = 4
_UNSTORABLE_WARNING = (
    "No checkpoint can hold what %s changes: %s. If its results depend on that, they may now differ."
)
_log = logging.getLogger("erl")


class UserState:
    """Finds the variables that change during the calls of `code`, and saves and restores those.

    A variable that only other code changes, such as a flag in the user's script, is not saved.
    """

    def __init__(self, code: Any, name: str) -> None:
        self._code, self._name, self._calls = code, name, 0
        self._changed: set[str] = set()
        self._checksums_of_large: dict[str, int] = {}

    @cached_property
    def _reachable(self) -> ReachableVariables:
        """Made at the first use, so that it includes what a breeder's `start` has set up."""
        return ReachableVariables(self._code, _GLOBAL_GENERATORS)

    def _variables(self) -> dict[str, Variable]:
        generators = {key: Variable(dict(_GLOBAL_GENERATORS), key) for key in _GLOBAL_GENERATORS}
        return self._reachable.variables() | generators

    def _fingerprints(self) -> dict[str, Fingerprint]:
        """Of the small variables that are not yet known to change."""
        skipped = self._changed | self._checksums_of_large.keys()
        if self._calls > _CALLS_WITH_GLOBAL_GENERATORS:
            skipped |= _GLOBAL_GENERATORS.keys()
        return {
            key: Fingerprint(value, self._reachable.helpers)
            for key, variable in self._variables().items()
            if key not in skipped and (value := variable.get()) is not ABSENT
        }

    @contextmanager
    def tracking(self) -> Iterator[None]:
        """Wrap each call of the code in this."""
        self._calls += 1
        before = self._fingerprints()
        self._checksums_of_large |= {
            key: each.checksum for key, each in before.items() if each.size > _SMALL_BYTES
        }
        yield
        after = self._fingerprints()
        for key in (before.keys() | after.keys()) - self._checksums_of_large.keys():
            if key not in before or key not in after or before[key].checksum != after[key].checksum:
                self._changed.add(key)

    def state(self) -> dict[str, Any] | None:
        """None if nothing has changed. `unstorable` describes the variables that no checkpoint can hold."""
        if not (self._changed or self._checksums_of_large):
            return None
        variables, serialiser = self._variables(), VariableSerialiser(self._reachable)
        for key in (self._checksums_of_large.keys() - self._changed) & variables.keys():
            checksum = Fingerprint(variables[key].get(), self._reachable.helpers).checksum
            if checksum != self._checksums_of_large[key]:
                self._changed.add(key)
        values, unstorable = {}, []
        for key in sorted(self._changed & variables.keys()):
            try:
                if (value := variables[key].get()) is not ABSENT:
                    values[key] = serialiser.encode_variable(key, value)
            except Unstorable as error:
                unstorable.append(str(error))
        return {"values": values, "unstorable": unstorable} if values or unstorable else None

    def restore(self, state: dict[str, Any] | None) -> None:
        """A variable that the code no longer has, since the user has edited it, is skipped."""
        if not state:
            return
        if state["unstorable"]:  # most often a simulator or a model that each call sets up afresh
            _log.warning(_UNSTORABLE_WARNING, self._name, ", ".join(state["unstorable"]))
        variables, serialiser = self._variables(), VariableSerialiser(self._reachable)
        for key, node in state["values"].items():
            value = serialiser.decode(node)
            variable = variables.get(key) or self._reachable.new_attribute(key)
            if variable and variable.get() is not value:
                with suppress(AttributeError):  # a partial's arguments or a method's object, filled in place
                    variable.set(value)
            self._changed.add(key)

"""A function or class that a SPEC names, built in or the user's own, made for one run."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from erl.errors import InputError, RunError
from erl.plugins.user_code import load_object
from erl.plugins.user_state import UserState
from erl.settings.specs import Spec, choose, complete_options, parse_spec
from populations.breeding import Breeder
from populations.serialisation import StateSerialiser

Choice = str | Callable[..., Any]
_HOLDS = (
    "numbers, text, None, numeric arrays, random generators, and lists, tuples, sets, deques and dicts of "
    "those"
)


def named(kind: str, choice: Choice, table: Mapping[str, Any]) -> tuple[Spec, Any]:
    if not isinstance(choice, str):
        return Spec(getattr(choice, "__name__", type(choice).__name__)), choice
    spec = parse_spec(choice)
    return spec, load_object(spec.name) if ":" in spec.name else choose(kind, spec.name, table)


class Plugin:
    """Whatever goes wrong in `target` is reported under its name.

    A class is made from `arguments` and the SPEC's options. A function takes the options at each call,
    after `positional` arguments. Its state is what `state()` gives, or else the variables that it changes.
    """

    def __init__(
        self, kind: str, choice: Choice, table: Mapping[str, Any], positional: int, *arguments: Any
    ) -> None:
        self.kind, (self.spec, maker) = kind, named(kind, choice, table)
        if not callable(maker):
            raise InputError(f"The {kind} {self.spec.name} is not a function or a class.")
        is_class = inspect.isclass(maker)
        options = complete_options(kind, self.spec, maker, len(arguments) if is_class else positional)
        self.built_in = any(maker is each for each in table.values())
        if not self.built_in:  # the defaults of the user's code are not stored, so they may change
            options = {name: options[name] for name in self.spec.options}
        self.spec = Spec(self.spec.name, options)
        self.options = {} if is_class else self.spec.options
        if is_class:
            self.target = self._made(maker, arguments)
        else:
            self.target = copy.deepcopy(maker) if hasattr(maker, "restore") else maker
        has = [callable(getattr(self.target, name, None)) for name in ("state", "restore")]
        if is_class and has[0] != has[1]:
            raise self.blame("needs both state() and restore(state), or neither")
        offers_state = all(has) and getattr(type(self.target), "state", None) is not Breeder.state
        self._variables = None if self.built_in or offers_state else UserState(self.target, self.spec.name)
        self.is_stateful = offers_state or not self.built_in
        self._uses = 0

    def _made(self, maker: Any, arguments: tuple[Any, ...]) -> Any:
        if not self.built_in:
            return self.guarded(maker, *arguments, **self.spec.options)
        try:
            return maker(*arguments, **self.spec.options)
        except ValueError as error:
            raise InputError(f"The {self.kind} {self.spec.name} is not possible: {error}.") from None

    def guarded(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except (InputError, RunError):
            raise
        except Exception as error:
            raise self.blame(f"raised {type(error).__name__}: {error}") from error

    def blame(self, fault: str) -> InputError:
        return InputError(f"The {self.kind} {self.spec.name} {fault.rstrip('.')}.")

    def used(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """`guarded`, for a call that may change its state."""
        if self._variables is None:
            return self.guarded(function, *arguments, **options)
        with self._variables.tracking():
            return self.guarded(function, *arguments, **options)

    def check_state(self) -> None:
        """Call after each use. State that cannot be kept shows in the first ones, and not at a checkpoint."""
        self._uses += 1
        if not self.built_in and self._uses <= 2 and (state := self.state()) and self._variables:
            self._refuse_lost(state, "Make it a class whose state() and restore(state) carry what matters")

    def _refuse_lost(self, state: dict[str, Any], remedy: str) -> None:
        if state["unstorable"]:
            raise self.blame(f"changes what a checkpoint cannot hold: {state['unstorable'][0]}. {remedy}")

    def state(self) -> Any:
        if self._variables:
            return self._variables.state()
        if not self.is_stateful:
            return None
        state = self.guarded(self.target.state)
        try:
            return StateSerialiser().encode(state, ("state()",))
        except TypeError as error:
            raise self.blame(
                f"has state that a checkpoint cannot hold: {error}. Return only {_HOLDS}"
            ) from None
        except RecursionError:
            raise self.blame(f"has state that contains itself. Return only {_HOLDS}") from None

    def restore(self, state: Any) -> None:
        if self._variables:
            if state:
                self._refuse_lost(state, "Delete the run's folder checkpoints, to repeat it from its start")
            self._variables.restore(state)
        elif self.is_stateful:
            self.guarded(self.target.restore, StateSerialiser().decode(state))

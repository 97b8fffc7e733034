"""An operator, a breeder or an allocator that a SPEC names, built in or the user's own, made for one run."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from erl.errors import InputError, RunError
from erl.plugins.user_code import load_object
from erl.plugins.user_state import UserState
from erl.settings.specs import Spec, choose, complete_options, parse_spec
from populations.breeding import Breeder
from populations.serialisation import StateSerialiser, Unstorable

Choice = str | Callable[..., Any]
_STORABLE = (
    "numbers, text, None, numeric arrays, random generators, and lists, tuples, sets, deques and dicts of "
    "those"
)
_CHECKED_CALLS = 2


def look_up(kind: str, choice: Choice, table: Mapping[str, Any]) -> tuple[Spec, Any]:
    """The parsed SPEC, and the function or class that it names in `table` or in the user's code."""
    if not isinstance(choice, str):
        return Spec(getattr(choice, "__name__", type(choice).__name__)), choice
    spec = parse_spec(choice)
    return spec, load_object(spec.name) if ":" in spec.name else choose(kind, spec.name, table)


class Plugin:
    """Wraps a function or an object, `target`, so that its errors name it and checkpoints hold its state.

    A class is instantiated with `arguments` and the SPEC's options. A function gets the options at each
    call, after `positional` arguments. The state is what `target.state()` returns or, if it has no such
    method, the variables that its calls change.
    """

    def __init__(
        self, kind: str, choice: Choice, table: Mapping[str, Any], positional: int, *arguments: Any
    ) -> None:
        self.kind = kind
        self.spec, code = look_up(kind, choice, table)
        if not callable(code):
            raise self.error("is not a function or a class")
        is_class = inspect.isclass(code)
        self.built_in = any(code is each for each in table.values())
        options = complete_options(kind, self.spec, code, len(arguments) if is_class else positional)
        if not self.built_in:  # a run stores the defaults of built-in code only
            options = {name: options[name] for name in self.spec.options}
        self.spec = Spec(self.spec.name, options)
        self.options = {} if is_class else options
        if is_class:
            self.target = self._instantiate(code, arguments)
        else:
            # An object that has state is copied, so that one run cannot affect the next.
            self.target = copy.deepcopy(code) if hasattr(code, "restore") else code

        has_state, has_restore = (callable(getattr(self.target, name, None)) for name in ("state", "restore"))
        if is_class and has_state != has_restore:
            raise self.error("needs both state() and restore(state), or neither")
        inherits_empty_state = getattr(type(self.target), "state", None) is Breeder.state
        declares_state = has_state and has_restore and not inherits_empty_state
        self._variables = None if self.built_in or declares_state else UserState(self.target, self.spec.name)
        self.is_stateful = declares_state or not self.built_in
        self._calls = 0

    def _instantiate(self, plugin_class: Any, arguments: tuple[Any, ...]) -> Any:
        if not self.built_in:
            return self.call(plugin_class, *arguments, **self.spec.options)
        try:
            return plugin_class(*arguments, **self.spec.options)
        except ValueError as error:
            raise self.error(f"is not possible: {error}") from None

    def error(self, problem: str) -> InputError:
        return InputError(f"The {self.kind} {self.spec.name} {problem.rstrip('.')}.")

    def call(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call `function`, and report any exception under this plugin's name."""
        try:
            return function(*arguments, **options)
        except (InputError, RunError):
            raise
        except Exception as error:
            raise self.error(f"raised {type(error).__name__}: {error}") from error

    def call_stateful(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Like `call`, for a call that may change the plugin's state."""
        if self._variables is None:
            return self.call(function, *arguments, **options)
        with self._variables.tracking():
            return self.call(function, *arguments, **options)

    def check_state(self) -> None:
        """Call it after each use, so that unstorable state is refused at once and not at a checkpoint."""
        self._calls += 1
        if self.built_in or self._calls > _CHECKED_CALLS:
            return
        state = self.state()
        if self._variables:
            self._require_storable(
                state, "Make it a class whose state() and restore(state) carry what matters"
            )

    def _require_storable(self, state: dict[str, Any] | None, remedy: str) -> None:
        if state and state["unstorable"]:
            raise self.error(f"changes what a checkpoint cannot hold: {state['unstorable'][0]}. {remedy}")

    def state(self) -> Any:
        if self._variables:
            return self._variables.state()
        if not self.is_stateful:
            return None
        state = self.call(self.target.state)
        try:
            return StateSerialiser().encode(state, ("state()",))
        except Unstorable as error:
            raise self.error(
                f"has state that a checkpoint cannot hold: {error}. Return only {_STORABLE}"
            ) from None
        except RecursionError:
            raise self.error(f"has state that contains itself. Return only {_STORABLE}") from None

    def restore(self, state: Any) -> None:
        if self._variables:
            self._require_storable(state, "To repeat the run from its start, delete its checkpoints folder")
            self._variables.restore(state)
        elif self.is_stateful:
            self.call(self.target.restore, StateSerialiser().decode(state))

"""Selection, mutation and crossover operators by SPEC or callable, with their results checked."""

import dis
import inspect
import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from erl.errors import InputError
from erl.settings.specs import Spec, choose, complete_options, parse_spec
from erl.user_code import load_object
from populations import crossover, mutation, selection
from populations.context import Context

Choice = str | Callable[..., Any]
_log = logging.getLogger("erl")


class Operator:
    """A function with its options. Whatever goes wrong in it is reported under its name."""

    kind: str
    table: Mapping[str, Callable[..., Any]]
    positional: int

    def __init__(self, choice: Choice) -> None:
        if isinstance(choice, str):
            spec = parse_spec(choice)
            function = (
                load_object(spec.name) if ":" in spec.name else choose(self.kind, spec.name, self.table)
            )
        else:
            spec, function = Spec(getattr(choice, "__name__", type(choice).__name__)), choice
        if not callable(function):
            raise InputError(f"The {self.kind} {spec.name} is not a function.")
        options = complete_options(self.kind, spec, function, self.positional)
        self.built_in = function in self.table.values()
        self.spec = Spec(spec.name, options) if self.built_in else spec
        self.wants_context = "context" in inspect.signature(function).parameters
        self._function = function
        if inspect.isfunction(function) and any(
            each.opname == "STORE_GLOBAL" for each in dis.get_instructions(function)
        ):
            _log.warning(
                "The %s %s keeps state in a global, which a resumed run loses.", self.kind, spec.name
            )

    def _call(self, *arguments: Any, context: Context | None = None) -> np.ndarray:
        options = self.spec.options | ({"context": context} if self.wants_context else {})
        # Copies, so that an operator that works in place cannot harm the elites or the logs.
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        try:
            return np.asarray(self._function(*copies, **options))
        except Exception as error:
            raise self._blame(f"raised {type(error).__name__}: {error}") from error

    def _blame(self, fault: str) -> InputError:
        return InputError(f"The {self.kind} {self.spec.name} {fault.rstrip('.')}.")


class Selection(Operator):
    kind, table, positional = "selection operator", selection.OPERATORS, 3

    def __call__(self, fitness: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        indices = self._call(fitness, count, rng)
        if indices.shape != (count,):
            got = f"{len(indices)} indices" if indices.ndim == 1 else f"something of shape {indices.shape}"
            raise self._blame(f"returned {got}; it must return exactly count = {count} indices")
        if indices.dtype.kind not in "iu":
            raise self._blame(f"returned {indices.dtype} values; indices must be integers")
        outside = indices[(indices < 0) | (indices >= len(fitness))]
        if len(outside):
            raise self._blame(f"returned the index {outside[0]}; indices run from 0 to {len(fitness) - 1}")
        return indices.astype(np.int64)


class Variation(Operator):
    def __call__(self, parents: np.ndarray, *others: Any, context: Context | None = None) -> np.ndarray:
        children = self._call(parents, *others, context=context)
        if children.shape != parents.shape:
            raise self._blame(
                f"returned the shape {children.shape}; it must return its parents' {parents.shape}"
            )
        if children.dtype.kind not in "fiu" or not np.isfinite(children).all():
            raise self._blame("returned genes that are not finite numbers")
        return children


class Mutation(Variation):
    kind, table, positional = "mutation operator", mutation.OPERATORS, 3


class Crossover(Variation):
    kind, table, positional = "crossover operator", crossover.OPERATORS, 4


def load_selection(choice: Choice) -> Selection:
    """A checked `(fitness, count, rng) -> indices`. A built-in one's options are tried at once."""
    operator = Selection(choice)
    if operator.built_in:
        operator(np.arange(4.0), 2, np.random.default_rng(0))
    return operator

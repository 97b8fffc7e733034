"""The function to maximise: loading it, and checking what it returns."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from erl.errors import InputError, suggestion
from erl.functions.problems import FUNCTIONS, halves
from erl.plugins.user_code import file_of, forget_file, load_object, reference_to
from erl.plugins.user_state import UserState
from erl.settings.config import SPACE_OPTIONS
from erl.settings.specs import Spec, choose, complete_options, parse_spec, with_switches
from populations.vectors import Vectors

_BUILT_IN_GENES = 20
_ENTRIES = ("fitness", "cases", "behaviour", "behaviour_range")


@dataclass(frozen=True)
class Evaluation:
    """A row per genome. One with any number that is not finite is faulty, and NaN throughout."""

    fitness: np.ndarray
    cases: np.ndarray | None
    behaviour: np.ndarray | None
    behaviour_range: tuple[np.ndarray, np.ndarray] | None

    def widths(self) -> dict[str, int]:
        found = {"cases": self.cases, "behaviour": self.behaviour}
        return {name: 0 if each is None else each.shape[1] for name, each in found.items()}


class Objective:
    """`keywords` add to the SPEC's options. `options` has both, and the defaults of a built-in function."""

    def __init__(self, choice: str | Callable[..., Any], keywords: Mapping[str, Any]) -> None:
        spec = parse_spec(choice) if isinstance(choice, str) else Spec(reference_to(choice))
        self.name, options = spec.name, {**keywords, **spec.options}
        self.built_in = isinstance(choice, str) and ":" not in spec.name and not spec.name.endswith(".py")
        self._function: Any = choice
        if self.built_in:
            self._function, low, high = choose("objective", spec.name, FUNCTIONS)
            options = {"genes": _BUILT_IN_GENES, "low": low, "high": high} | options
        elif isinstance(choice, str):
            if file := file_of(spec.name):
                forget_file(file)  # so that no state passes from run to run
            self._function = load_object(spec.name)
        if not callable(self._function) or isinstance(self._function, type):
            raise self._error("is not a function f(genomes, rng)")
        space = self._space({name: options.pop(name) for name in SPACE_OPTIONS if name in options})
        completed = complete_options("objective", Spec(self.name, options), self._function, 2)
        self._options = completed if self.built_in else {name: completed[name] for name in options}
        self.options = space | self._options
        try:
            self.vectors = Vectors(**space)
        except ValueError as error:
            raise self._error(f"is not possible: {error}") from None
        self.genes: int = space["genes"]
        ends = (np.broadcast_to(np.asarray(space[end], float), (1, self.genes)) for end in ("low", "high"))
        self._built_in_behaviour_range = [halves(end)[0] for end in ends] if self.built_in else None
        self._widths: dict[str, int] | None = None
        self.variables = UserState(partial(self._function, **self._options), f"the objective {self.name}")

    def _space(self, given: dict[str, Any]) -> dict[str, Any]:
        if "genes" not in given:
            raise self._error(
                "needs the length of its vectors. Add ,genes=20 to its name, or give "
                "objective_kwargs={'genes': 20}"
            )
        if ("low" in given) != ("high" in given):
            raise self._error("needs both low and high, or neither")
        if "bounded" in given:
            given |= with_switches(f"objective {self.name}", Vectors, {"bounded": given["bounded"]})
        if not isinstance(given.get("bounded", True), bool):
            raise self._error(f"needs true or false for bounded, not {given['bounded']!r}")
        # Nobody asked for the default range, so it must not keep the search from an optimum outside it.
        return {"genes": given["genes"], "low": -1.0, "high": 1.0, "bounded": "low" in given} | given

    def _error(self, fault: str) -> InputError:
        return InputError(f"The objective {self.name} {fault.rstrip('.')}.")

    def __call__(self, genomes: np.ndarray, rng: np.random.Generator) -> Evaluation:
        with nullcontext() if self.built_in else self.variables.tracking():
            return self._evaluate(genomes, rng)

    def _evaluate(self, genomes: np.ndarray, rng: np.random.Generator) -> Evaluation:
        try:
            # A copy, so that a function that works in place cannot harm the population.
            result = self._function(genomes.astype(np.float64), rng, **self._options)
        except Exception as error:
            if self.built_in and isinstance(error, ValueError):
                raise self._error(f"is not possible: {error}") from None
            raise self._error(
                f"raised {type(error).__name__}: {error}{_source_line(error)}. It gets genomes as "
                f"[members, genes], here {list(genomes.shape)}"
            ) from error
        evaluation = self._read(result if isinstance(result, Mapping) else {"fitness": result}, len(genomes))
        self._widths = self._widths or evaluation.widths()
        if evaluation.widths() != self._widths:
            raise self._error(f"returned columns {evaluation.widths()}, after {self._widths} at first")
        return evaluation

    def _read(self, result: Mapping[str, Any], rows: int) -> Evaluation:
        for key in result:
            if key not in _ENTRIES:
                hint = suggestion(str(key), _ENTRIES) or f" It may return: {', '.join(_ENTRIES)}."
                raise InputError(f"The objective {self.name} returned the unknown entry {key!r}.{hint}")
        tables = {key: self._table(key, result[key], rows) for key in _ENTRIES[:3] if key in result}
        if "fitness" not in tables and "cases" not in tables:
            raise self._error("returned neither fitness nor cases")
        finite = np.logical_and.reduce([np.isfinite(each).all(axis=1) for each in tables.values()])
        for table in tables.values():
            table[~finite] = np.nan
        fitness = tables["fitness"][:, 0] if "fitness" in tables else tables["cases"].mean(axis=1)
        behaviour = tables.get("behaviour")
        ends = self._range(result.get("behaviour_range", self._built_in_behaviour_range), behaviour)
        return Evaluation(fitness, tables.get("cases"), behaviour, ends)

    def _table(self, key: str, value: Any, rows: int) -> np.ndarray:
        """`[rows, columns]`, and a copy, since the function may use its array again."""
        wanted = "one number" if key == "fitness" else "a row of numbers"
        remedy = f"it must give {wanted} for each of the {rows} rows of genomes"
        if key == "fitness":
            remedy += ", as in genomes.sum(axis=1). More goes in a dict; see docs/functions.md"
        try:
            table = np.asarray(value)
        except Exception:  # ragged lists, or another library's arrays that refuse
            table = np.array(None)
        if table.dtype.kind not in "fiub":
            raise self._error(f"returned {type(value).__name__} {value!r:.40} as its {key}; {remedy}")
        is_table = table.ndim in (1, 2) and len(table) == rows and table.size
        if not is_table or (key == "fitness" and table.size != rows):
            raise self._error(f"returned the shape {table.shape} as its {key}; {remedy}")
        return table.astype(np.float64).reshape(rows, -1)

    def _range(self, ends: Any, behaviour: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
        if ends is None or behaviour is None:
            return None
        try:
            low, high = (np.full(behaviour.shape[1], end, float) for end in ends)
            if np.isfinite(high - low).all() and (low < high).all():
                return low, high
        except (TypeError, ValueError):
            pass
        raise self._error(
            f"returned the behaviour_range {ends!r:.60}; it must be (lowest, highest), each one number or "
            f"one for each of the {behaviour.shape[1]} entries of the behaviour"
        )


def _source_line(error: Exception) -> str:
    """The line of the user's function that raised, since the command line shows no traceback."""
    inner = error.__traceback__ and error.__traceback__.tb_next
    return f" ({inner.tb_frame.f_code.co_filename}, line {inner.tb_lineno})" if inner else ""

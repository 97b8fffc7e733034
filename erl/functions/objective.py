"""The function to maximise: loading it with its options, and calling it."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from erl.errors import InputError
from erl.functions.problems.classic import halves
from erl.functions.problems.table import PROBLEMS, Problem
from erl.functions.results import BadResult, as_scores, read_range, read_tables
from erl.plugins.user_code import file_of, forget_file, load_object, reference_to
from erl.plugins.user_state import UserState
from erl.settings.config import SPACE_OPTIONS
from erl.settings.specs import SWITCHES, Spec, choose, complete_options, parse_spec
from populations.context import Scores
from populations.networks.layout import REAL
from populations.vectors import Vectors
from portfolio.faults import users_line

# The engine's too, unless the function has a parameter of that name.
_FURTHER_OPTIONS = ("genome", "noisy", "reference")
_MOST_INSTANCES = 100_000


class Objective:
    """`keywords` add to the SPEC's options. `options` has both, and the defaults of a built-in function.

    A built-in problem's `instance=0` stands for `seed` + 1, which `resolved_options` has in its place.
    `noisy` is what the user has declared, if anything.
    """

    def __init__(self, choice: str | Callable[..., Any], keywords: Mapping[str, Any], seed: int = 0) -> None:
        spec = parse_spec(choice) if isinstance(choice, str) else Spec(reference_to(choice))
        self.name, options = spec.name, {**keywords, **spec.options}
        self.built_in = isinstance(choice, str) and ":" not in spec.name and not spec.name.endswith(".py")
        problem: Problem | None = choose("objective", spec.name, PROBLEMS) if self.built_in else None
        self._function: Any = problem.function if problem else self._users_function(choice)
        names = [
            *SPACE_OPTIONS,
            *(name for name in _FURTHER_OPTIONS if name not in _parameters(self._function)),
        ]
        own = {name: options.pop(name) for name in names if name in options}
        if problem:
            self._check_single_problem(problem, own | options)
        usage = "write def f(genomes, rng), and return a fitness for each row of genomes"
        completed = complete_options("objective", Spec(self.name, options), self._function, 2, usage)
        passed = completed if problem else {name: completed[name] for name in options}
        own = self._own_options(self._with_usual_space(problem, own, passed) if problem else own)
        try:
            self.vectors = Vectors(**{name: own[name] for name in (*SPACE_OPTIONS, "genome") if name in own})
        except ValueError as error:
            raise self.error(f"is not possible: {error}") from None

        self.options = own | passed
        if problem and passed.get("instance") == 0:
            passed = passed | {"instance": seed % _MOST_INSTANCES + 1}
        self._passed, self.resolved_options = passed, own | passed
        self.genes: int = own["genes"]
        self.noisy: bool | None = own.get("noisy")
        self.optimum = problem.optimum if problem else None
        self.reference = own.get("reference", problem.reference(passed) if problem else None)
        self.has_drawn_noise = False
        # The number of columns of each entry that it returns, from its first call.
        self.widths: dict[str, int] = {}
        self._unused: set[str] = set()
        lowest, highest = halves(np.array([self.vectors.low, self.vectors.high]))
        self._built_in_behaviour_range = (lowest, highest) if problem else None
        self.variables = UserState(partial(self._function, **passed), f"the objective {self.name}")

    def error(self, fault: str) -> InputError:
        return InputError(f"The objective {self.name} {fault if fault.endswith(('.', '?')) else fault + '.'}")

    def _users_function(self, choice: Any) -> Any:
        if isinstance(choice, str):
            if file := file_of(self.name):
                forget_file(file)  # so that no state passes from run to run
            choice = load_object(self.name)
        if not callable(choice) or isinstance(choice, type):
            raise self.error("is not a function f(genomes, rng)")
        return choice

    def _check_single_problem(self, problem: Problem, options: dict[str, Any]) -> None:
        function, instance = options.get("function"), options.get("instance", 0)
        if problem.suite and not (type(function) is int and function in problem.suite):
            numbers = (
                ", ".join(map(str, problem.suite)) if len(problem.suite) < 9 else f"1 to {problem.suite[-1]}"
            )
            raise self.error(
                f"is a suite, and a run takes one of its functions, {numbers}: write {self.name},function=1. "
                "`erl compare` takes them all, or a list"
            )
        if type(instance) is not int or not 0 <= instance <= _MOST_INSTANCES:
            raise self.error(f"needs an instance from 1 to {_MOST_INSTANCES:,}, or 0 for the run's seed + 1")

    def _with_usual_space(
        self, problem: Problem, own: dict[str, Any], passed: dict[str, Any]
    ) -> dict[str, Any]:
        usual = problem.space(own | passed)
        if own.get("genome", genome := usual.get("genome", REAL)) != genome:
            raise self.error(f"is defined for genome={genome}. Leave that option out")
        return usual | own

    def _own_options(self, given: dict[str, Any]) -> dict[str, Any]:
        if "genes" not in given:
            raise self.error(
                "needs the length of its vectors. Add ,genes=20 to its name, or give "
                "objective_kwargs={'genes': 20}"
            )
        if ("low" in given) != ("high" in given):
            raise self.error("needs both low and high, or neither")
        for name in given.keys() & {"bounded", "noisy"}:
            if (word := str(given[name]).strip(" '\"").lower()) not in SWITCHES:
                raise self.error(f"needs true or false for the switch {name}, not {given[name]!r}")
            given[name] = SWITCHES[word]
        if given.get("genome", REAL) != REAL:
            return given
        # Nobody asked for the default range, so it must not keep the search from an optimum outside it.
        return {"genes": given["genes"], "low": -1.0, "high": 1.0, "bounded": "low" in given} | given

    def leave_out(self, entries: set[str]) -> None:
        """Nothing will read these. Carrying them along would cost a tenth of a cheap generation."""
        if self.built_in:
            self._unused = entries
            self.widths = {key: width for key, width in self.widths.items() if key not in entries}

    def __call__(self, genomes: np.ndarray, rng: np.random.Generator) -> Scores:
        """The cases, or the objectives, are the scores' `returns`."""
        before = None if self.has_drawn_noise else rng.bit_generator.state
        if self.built_in:
            result = {
                key: each for key, each in self._result(genomes, rng).items() if key not in self._unused
            }
            if "behaviour" not in self._unused:
                result["behaviour"] = halves(genomes)
        else:
            with self.variables.tracking():
                result = self._result(genomes, rng)
        self.has_drawn_noise = before is None or before != rng.bit_generator.state
        try:
            return self._scores(result, len(genomes))
        except BadResult as error:
            raise self.error(str(error)) from None

    def feasible_fitness(self, genomes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self(genomes, rng).feasible_fitness

    def _result(self, genomes: np.ndarray, rng: np.random.Generator) -> Any:
        try:
            # A copy, so that a function that works in place cannot harm the population.
            return self._function(genomes.astype(self.vectors.dtype), rng, **self._passed)
        except Exception as error:
            if self.built_in and isinstance(error, InputError):
                raise
            if self.built_in and isinstance(error, ValueError):
                raise self.error(f"is not possible: {error}") from None
            raise self.error(
                f"raised {type(error).__name__}: {error}{users_line(error)}. It gets genomes as "
                f"[members, genes], here {list(genomes.shape)}"
            ) from error

    def _scores(self, result: Any, rows: int) -> Scores:
        tables = read_tables(result, rows)
        widths = {key: table.shape[1] for key, table in tables.items() if key != "fitness"} | {"fitness": 1}
        self.widths = self.widths or widths
        if widths != self.widths:
            raise BadResult(f"returned columns {widths}, after {self.widths} at first")
        ends = self._built_in_behaviour_range
        if "behaviour" in tables and result.get("behaviour_range") is not None:
            ends = read_range(result["behaviour_range"], widths["behaviour"])
        return as_scores(tables, ends)


def _parameters(function: Any) -> list[str]:
    """The names after the genomes and the generator."""
    with suppress(TypeError, ValueError):
        return list(inspect.signature(function).parameters)[2:]
    return []

"""Selection, mutation and crossover operators: loading them, and checking what they return."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from erl.evolution.plugin import Choice, Plugin
from erl.settings.specs import Spec, complete_options
from populations import crossover, discrete, mutation, niching, selection
from populations.context import Context
from populations.networks.layout import BITS, PERMUTATION, REAL, Layout

# The genomes that a built-in operator can vary. All others take real genes only.
_GENOMES: dict[str, tuple[str, ...]] = {
    "flip": (BITS,),
    **dict.fromkeys(["swap", "inversion", "insertion"], (BITS, PERMUTATION)),
    **dict.fromkeys(["uniform", "one_point", "two_point"], (REAL, BITS)),
    **dict.fromkeys(["order", "pmx"], (PERMUTATION,)),
}
_PLURALS = {REAL: "real genes", BITS: "bit strings", PERMUTATION: "permutations"}


class Operator(Plugin):
    """A function with its options, or an instance of a class."""

    table: Mapping[str, Callable[..., Any]]
    positional: int

    def __init__(self, choice: Choice) -> None:
        super().__init__(self.kind, choice, self.table, self.positional)
        if not callable(self.target):
            raise self.error(f"needs a __call__ method with {self.positional} positional arguments")
        complete_options(self.kind, Spec(self.spec.name, self.options), self.target, self.positional)
        self.wants_context = _takes_context(self.target)
        self.needs_behaviour = bool(getattr(self.target, "needs_behaviour", False))

    def _call(self, *arguments: Any, context: Context | None = None) -> np.ndarray:
        options = self.options | ({"context": context} if self.wants_context else {})
        if self.built_in:
            return np.asarray(self.call(self.target, *arguments, **options))
        # Copies, so that an operator that works in place cannot harm the elites or the logs.
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        result = self.call_stateful(lambda: np.asarray(self.target(*copies, **options)))
        self.check_state()
        return result


def _takes_context(function: Callable[..., Any]) -> bool:
    return "context" in inspect.signature(function).parameters


def checked_indices(source: Plugin, indices: np.ndarray, members: int) -> np.ndarray:
    if indices.size and indices.dtype.kind not in "iu":
        raise source.error(f"returned {indices.dtype} values; indices must be integers")
    outside = indices[(indices < 0) | (indices >= members)]
    if len(outside):
        raise source.error(f"returned the index {outside[0]}; indices run from 0 to {members - 1}")
    return indices.astype(np.int64)


def checked_survivors(source: Plugin, found: Any, members: int) -> np.ndarray:
    indices = source.call(np.asarray, found)
    if indices.ndim != 1 or len(set(indices.tolist())) < len(indices) or len(indices) >= members:
        raise source.error(f"must give as survivors a list of fewer than {members} indices, with no repeats")
    return checked_indices(source, indices, members)


class Selection(Operator):
    kind, table, positional = "selection operator", selection.OPERATORS | niching.OPERATORS, 3

    @property
    def chooses_survivors(self) -> bool:
        return hasattr(self.target, "survivors")

    def __call__(
        self, fitness: np.ndarray, count: int, rng: np.random.Generator, context: Context | None = None
    ) -> np.ndarray:
        indices = self._call(fitness, count, rng, context=context)
        if indices.shape != (count,):
            got = f"{len(indices)} indices" if indices.ndim == 1 else f"something of shape {indices.shape}"
            raise self.error(f"returned {got}; it must return exactly count = {count} indices")
        return indices if self.built_in else checked_indices(self, indices, len(fitness))

    def keeps_state(self, members: int) -> bool:
        """Whether it has anything to save after a trial call. Only for one that takes no context."""
        self(np.arange(members, dtype=float), members, np.random.default_rng(0))
        return self.state() is not None

    def survivors(
        self, fitness: np.ndarray, count: int, rng: np.random.Generator, context: Context
    ) -> np.ndarray:
        options = {"context": context} if _takes_context(self.target.survivors) else {}
        found = self.call_stateful(self.target.survivors, fitness.copy(), count, rng, **options)
        return checked_survivors(self, found, len(fitness))


class Variation(Operator):
    def __call__(self, parents: np.ndarray, *others: Any, context: Context | None = None) -> np.ndarray:
        """`others` ends with the layout and the generator."""
        children, layout = self._call(parents, *others, context=context), others[-2]
        if children.shape != parents.shape:
            raise self.error(
                f"returned the shape {children.shape}; it must return its parents' {parents.shape}"
            )
        if (not self.built_in or layout.genome == REAL) and (fault := layout.fault(children)):
            raise self.error(f"returned {fault}")
        return children

    def require_fit(self, layout: Layout) -> None:
        fitting = [name for name in self.table if layout.genome in _GENOMES.get(name, (REAL,))]
        if self.built_in and self.target not in [self.table[name] for name in fitting]:
            raise self.error(f"cannot vary {_PLURALS[layout.genome]}. Choose from: {', '.join(fitting)}")


class Mutation(Variation):
    kind, table, positional = "mutation operator", mutation.OPERATORS | discrete.MUTATIONS, 3

    def in_place(self, rows: np.ndarray, layout: Layout, rng: np.random.Generator, context: Context) -> None:
        """Mutate the layout's genes of contiguous `rows`. For ssne, copies would cost more than its work."""
        if self.target is mutation.ssne:
            self.call(mutation.ssne_in_place, rows, layout, rng, **self.options)
        else:
            rows[:, : layout.size] = self(rows[:, : layout.size], layout, rng, context=context)


class Crossover(Variation):
    kind, table, positional = "crossover operator", crossover.OPERATORS | discrete.CROSSOVERS, 4


def load_selection(choice: Choice) -> Selection:
    """A checked `(fitness, count, rng) -> indices`. A built-in function's options are tried at once."""
    operator = Selection(choice)
    if operator.built_in and inspect.isfunction(operator.target):
        fitness, column = np.arange(4.0), np.arange(4.0)[:, None]
        context = Context(genomes=column, fitness=fitness, returns=column, behaviour=column)
        operator(fitness, 2, np.random.default_rng(0), context)
    return operator

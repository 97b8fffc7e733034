"""Making the breeder and its operators from a config."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from erl.errors import InputError
from erl.evolution.operators import (
    Crossover,
    Mutation,
    Operator,
    checked_indices,
    checked_survivors,
    load_selection,
)
from erl.evolution.plugin import Plugin, look_up
from erl.plugins.user_code import file_of, forget_file
from erl.settings.config import Config, applies
from erl.settings.specs import parse_spec
from populations.breeding import Breeder, Offspring, Operators
from populations.context import Context
from populations.networks.layout import BITS, PERMUTATION, Layout
from populations.strategies.table import BREEDERS

VECTOR_DEFAULTS: dict[str, Any] = {
    "population": 50,
    "elite_share": 0.04,
    "mutation": "polynomial",
    "crossover": "sbx",
    "mutation_rate": 1.0,
    "crossover_rate": 0.9,
}
DISCRETE_OPERATORS = {
    BITS: {"mutation": "flip", "crossover": "uniform"},
    PERMUTATION: {"mutation": "inversion", "crossover": "order"},
}


@dataclass(frozen=True)
class Breeding:
    """`operators` are those that the breeder uses, by setting. `resolved_specs` name every option."""

    breeder: Breeder
    operators: dict[str, Operator]
    resolved_specs: dict[str, Any]

    @property
    def needs_behaviour(self) -> bool:
        return self.breeder.needs_behaviour or any(each.needs_behaviour for each in self.operators.values())

    @property
    def needs_states(self) -> bool:
        """Built-in selection operators never look at the states."""
        return self.breeder.needs_states or any(
            each.wants_context and not (each.built_in and name == "selection")
            for name, each in self.operators.items()
        )


def with_breeder_defaults(
    config: Config, others: Mapping[str, Any], forced: Mapping[str, Any] = {}
) -> Config:
    """Fill the settings that the user did not give from `forced`, the breeder's defaults, and then `others`.

    Call it first. It makes the user's files be imported again, so that no state passes from run to run.
    """
    for choice in (
        config.evolution,
        config.selection,
        config.mutation,
        config.crossover,
        config.allocator,
        *config.islands,
        *config.behaviour,
    ):
        if isinstance(choice, str) and (
            file := file_of(choice if choice in config.behaviour else parse_spec(choice).name)
        ):
            forget_file(file)
    spec, breeder_class = look_up("evolution", config.evolution, BREEDERS)
    if not (
        inspect.isclass(breeder_class) and getattr(breeder_class, "breed", Breeder.breed) is not Breeder.breed
    ):
        raise InputError(
            f"The evolution {spec.name} must be a class with a method breed(context, count, rng). "
            "See docs/guides/evolution.md."
        )
    _refuse_ignored_operators(config, spec.name, breeder_class, forced)
    defaults = {**others, **getattr(breeder_class, "defaults", {}), **forced}
    not_given = [
        name for name in defaults.keys() - config.model_fields_set if applies(name, config.objective)
    ]
    return config.replace(**{name: defaults[name] for name in not_given})


def _refuse_ignored_operators(
    config: Config, strategy: str, breeder_class: Any, forced: Mapping[str, Any]
) -> None:
    for name in ("selection", "mutation", "crossover"):
        choice = getattr(config, name)
        if name in getattr(breeder_class, "operators", ()) or name not in config.model_fields_set:
            continue
        # A stored config names every default, and a preset names the default mutation.
        defaults = (Config.model_fields[name].default, VECTOR_DEFAULTS.get(name), forced.get(name))
        if name == "selection" and choice == str(load_selection(defaults[0]).spec):
            continue
        if name != "selection" and isinstance(choice, str) and parse_spec(choice).name in defaults:
            continue
        raise InputError(
            f"The evolution {strategy} uses no {name} operator, so --{name} would do nothing. Leave it out, "
            "or use --evolution genetic."
        )


def operators_used(config: Config) -> set[str]:
    return set(getattr(look_up("evolution", config.evolution, BREEDERS)[1], "operators", ()))


def make_breeding(config: Config) -> Breeding:
    select, cross, mutate = (
        load_selection(config.selection),
        Crossover(config.crossover),
        Mutation(config.mutation),
    )
    operators: dict[str, Operator] = {"selection": select, "crossover": cross, "mutation": mutate}
    used = operators_used(config)
    arguments = (
        [Operators(select, cross, mutate, config.crossover_rate, config.mutation_rate)] if used else []
    )
    plugin = Plugin("evolution", config.evolution, BREEDERS, 0, *arguments)
    specs = {
        name: str(each.spec)
        for name, each in (operators | {"evolution": plugin}).items()
        if isinstance(getattr(config, name), str)
    }
    breeder = plugin.target if plugin.built_in else _UserBreeder(plugin)
    breeder.error_type = InputError
    return Breeding(breeder, {name: each for name, each in operators.items() if name in used}, specs)


class _UserBreeder(Breeder):
    """Wraps the user's breeder, which need not subclass `Breeder`, and checks what it returns."""

    wants_context = True

    def __init__(self, plugin: Plugin) -> None:
        self._plugin, self._layout = plugin, Layout()
        for name in ("columns", "needs_behaviour", "needs_states", "takes_migrants", "linear"):
            setattr(self, name, getattr(plugin.target, name, getattr(Breeder, name)))
        if not isinstance(self.columns, tuple | list) or not all(
            isinstance(each, str) for each in self.columns
        ):
            raise plugin.error("must have a tuple of names as its columns")

    def _call(self, name: str, *arguments: Any) -> Any:
        # A resumed run calls `start` again, so what that sets up need not be saved.
        call = self._plugin.call if name == "start" else self._plugin.call_stateful
        return call(getattr(self._plugin.target, name, getattr(super(), name)), *arguments)

    def _genomes(self, method: str, found: Any, shape: tuple[int, ...]) -> np.ndarray:
        genomes = self._plugin.call(np.array, found)
        if genomes.shape != shape:
            raise self._plugin.error(
                f"returned the shape {genomes.shape} from {method}; it must return {shape}"
            )
        if fault := self._layout.fault(genomes):
            raise self._plugin.error(f"returned {fault} from {method}")
        if not np.abs(genomes).max() < np.finfo(np.float32).max:
            raise self._plugin.error(f"returned genes from {method} that are too large for float32 numbers")
        return genomes

    def start(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        self._layout = context.layout
        return self._genomes("start", self._call("start", context, count, rng), (count, self._layout.size))

    def survivors(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        return checked_survivors(
            self._plugin, self._call("survivors", context, count, rng), len(context.fitness)
        )

    def breed(self, context: Context, count: int, rng: np.random.Generator) -> Offspring:
        found = self._call("breed", context, count, rng)
        self._plugin.check_state()
        offspring = found if isinstance(found, Offspring) else Offspring(found)
        offspring = replace(
            offspring, genomes=self._genomes("breed", offspring.genomes, (count, self._layout.size))
        )
        for entries in (offspring.parents, offspring.origins):
            if entries is not None and not isinstance(entries, str) and len(entries) != count:
                raise self._plugin.error(f"must give parents and origins for each of its {count} children")
        if offspring.parents is None:
            return offspring
        members = len(context.fitness)
        parents = [
            checked_indices(self._plugin, np.array(each).ravel(), members).tolist()
            for each in offspring.parents
        ]
        return replace(
            offspring, parents=parents, chosen=np.array([each[0] for each in parents if each], int)
        )

    def conclude(self, context: Context) -> None:
        self._call("conclude", context)

    def favourite(self) -> np.ndarray | None:
        found = self._call("favourite")
        return None if found is None else self._genomes("favourite", found, (self._layout.size,))

    def log(self) -> Mapping[str, float | None]:
        row = self._call("log")
        if not isinstance(row, Mapping) or not set(row) <= set(self.columns):
            raise self._plugin.error(f"must return from log() a dict of its columns, {tuple(self.columns)}")
        return row

    def state(self) -> Any:
        return self._plugin.state()

    def restore(self, state: Any) -> None:
        self._plugin.restore(state)

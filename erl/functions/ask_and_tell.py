"""Ask and tell: evolution in which the user's own loop scores the members."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from erl import storage
from erl.errors import InputError
from erl.evolution.population import vector_population, with_pareto_defaults
from erl.policies.archive import SavedArchive
from erl.policies.policy import Policy
from erl.seeds import Seeds
from erl.settings.config import Config
from erl.settings.specs import parse_spec
from erl.settings.stored import same_setting, stored_settings
from populations.breeding import best_of
from populations.constraints import total_violation
from populations.context import Scores
from populations.front import MOST_OBJECTIVES, Front, FrontRecorder
from populations.population import BreedingInputs, Population
from populations.vectors import Vectors


class Phenotypes(Protocol):
    """A population, and what its genomes are to the user: plain vectors or policies."""

    population: Population
    config: Config

    def members(self, frames: int) -> Any: ...

    def favourite(self, frames: int) -> Any: ...

    def observe(self, observations: Sequence[Any] | None) -> BreedingInputs:
        """Take in the observations that the members met."""

    def saved_archive(self, archive: dict[str, Any], frames: int) -> SavedArchive: ...

    def state(self, best: Any) -> dict[str, Any]:
        """The entries `best` and `normaliser` of the saved file."""

    def restore(self, state: dict[str, Any]) -> Any:
        """Returns the best member."""


class VectorPhenotypes:
    def __init__(self, genes: int, low: Any, high: Any, bounded: bool, genome: str, **settings: Any) -> None:
        try:
            vectors = Vectors(genes, low, high, bounded, genome)
        except ValueError as error:
            raise InputError(f"These vectors are not possible: {error}.") from None
        config = Config(env="", **settings)
        if isinstance(config.evolution, str) and parse_spec(config.evolution).name == "nsga2":
            config = with_pareto_defaults(config)
        self.population, self.config = vector_population(config, vectors, has_behaviour=True)

    def members(self, frames: int) -> np.ndarray:
        return self.population.genomes.copy()

    def favourite(self, frames: int) -> np.ndarray | None:
        vector = self.population.favourite()
        return None if vector is None else vector.copy()

    def observe(self, observations: Sequence[Any] | None) -> BreedingInputs:
        if observations is not None:
            raise InputError("Plain vectors have no observations. Leave them out.")
        return BreedingInputs()

    def saved_archive(self, archive: dict[str, Any], frames: int) -> SavedArchive:
        return SavedArchive({"archive": archive, "policy": None})

    def state(self, best: Any) -> dict[str, Any]:
        return {"best": best, "normaliser": None}

    def restore(self, state: dict[str, Any]) -> Any:
        return state["best"]


class AskAndTell:
    """`setting_names` are the settings that must be the same when a saved population is loaded."""

    def __init__(self, phenotypes: Phenotypes, setting_names: Sequence[str]) -> None:
        self._phenotypes, self._population = phenotypes, phenotypes.population
        stored = stored_settings(phenotypes.config)
        self._settings = {name: stored[name] for name in setting_names}
        self.generation = self._frames = 0
        self.best: np.ndarray | Policy | None = None
        self.best_fitness = -math.inf
        # The scores of the first members, if they are survivors that are not asked for again.
        self._known: Scores | None = None
        self._front = FrontRecorder()

    @property
    def _first_asked(self) -> int:
        return 0 if self._known is None else len(self._known.fitness)

    def ask(self) -> Any:
        """The members to score: an array `[members, genes]`, or a list of `Policy`. The same until `tell`."""
        return self._phenotypes.members(self._frames)[self._first_asked :]

    def tell(
        self,
        fitness: ArrayLike | None = None,
        *,
        objectives: ArrayLike | None = None,
        violation: ArrayLike | None = None,
        returns: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        behaviour: ArrayLike | None = None,
        info: Mapping[str, ArrayLike] | None = None,
        observations: Sequence[Any] | None = None,
    ) -> dict[str, Any]:
        """Give a score per member, higher being better, and get the generation's statistics.

        With several `objectives`, the fitness is by default their mean. A `violation` above 0 is infeasible.
        `observations` is a list of any that the policies met. They update the policies' normalisation.
        """
        population, members = self._population, self._phenotypes.members(self._frames)
        if objectives is not None:
            returns = self._objectives(objectives, returns)
            fitness = returns.mean(axis=1) if fitness is None else fitness
        told = self._scores(fitness, returns, lengths, behaviour, violation, info or {})
        scores = told if self._known is None else told.after(self._known)
        inputs, genomes = self._phenotypes.observe(observations), population.genomes[self._first_asked :]
        row: dict[str, Any] = {"diversity": population.diversity(), "takeover": population.takeover()}
        rng = Seeds(self._phenotypes.config.seed).rng("breeding", scores.generation)
        survivors = population.advance(scores, rng, inputs, is_logged=False).survivors
        self._known = (
            scores.of(np.array(survivors)) if survivors and population.breeder.reuses_scores else None
        )
        if objectives is not None and told.returns is not None:
            self._front.add(told.returns, genomes, np.isfinite(told.feasible_fitness))
        self.generation, self._frames = scores.generation, scores.frames
        row |= dict.fromkeys(["fitness_best", "fitness_mean"])
        if len(ranked := best_of(scores.feasible_fitness, len(members))):
            best = float(scores.fitness[ranked[0]])
            row |= {"fitness_best": best, "fitness_mean": float(scores.fitness[ranked].mean())}
            if best > self.best_fitness:
                self.best, self.best_fitness = members[ranked[0]], best
        return {"generation": self.generation, "frames": self._frames, **row, **population.breeder.log()}

    def _objectives(self, objectives: Any, returns: Any) -> np.ndarray:
        table: np.ndarray = self._table("objectives", objectives, 2)
        if returns is not None:
            raise InputError("The objectives stand for the returns. Leave those out.")
        if not 2 <= table.shape[1] <= MOST_OBJECTIVES or self._front.width not in (None, table.shape[1]):
            raise InputError(
                f"Give from 2 to {MOST_OBJECTIVES} objectives for each member, and equally many each time, "
                f"not {table.shape[1]}."
            )
        return table

    def _scores(
        self, fitness: Any, returns: Any, lengths: Any, behaviour: Any, violation: Any, info: Any
    ) -> Scores:
        fitness, returns = self._table("fitness", fitness, 1), self._table("returns", returns, 2)
        lengths, behaviour = self._table("lengths", lengths, 2), self._table("behaviour", behaviour, 2)
        if behaviour is None and self._population.needs_behaviour:
            raise InputError(
                "This evolution needs to know what members did. Add behaviour=[members, entries]."
            )
        if violation is not None:
            violation = total_violation(self._table("violation", violation, 2))
            fitness[np.isnan(violation)] = np.nan
        frames = self._frames + (len(fitness) if lengths is None else int(np.nansum(lengths)))
        info = {name: self._table(f"info[{name!r}]", values, 1) for name, values in info.items()}
        scores = Scores(
            fitness, self.generation + 1, frames, returns, lengths, behaviour, None, info, violation
        )
        if self._known is not None and _entries(scores) != _entries(self._known):
            raise InputError(
                f"This evolution keeps its parents' scores, which have {_entries(self._known)}. Tell it the "
                f"same entries each time, not {_entries(scores)}."
            )
        return scores

    def _table(self, name: str, values: Any, axes: int) -> Any:
        """`values` as an array with one number, or with 2 `axes` one row, for each member."""
        if values is None and name != "fitness":
            return None
        count = len(self._population.members) - self._first_asked
        try:
            table = np.array(values, float)
        except (TypeError, ValueError):
            raise InputError(f"{name} must hold numbers only, and equally many for each member.") from None
        if not (1 <= table.ndim <= axes and len(table) == count and table.size):
            wanted = "one number" if axes == 1 else "a row"
            raise InputError(
                f"{name} has the shape {table.shape}. Give {wanted} for each of {count} members."
            )
        return table if axes == 1 else table.reshape(count, -1)

    @property
    def favourite(self) -> np.ndarray | Policy | None:
        """The strategy's own best guess, such as the mean of `es`. None if it has none."""
        return self._phenotypes.favourite(self._frames)

    @property
    def front(self) -> Front | None:
        """The Pareto front of all the feasible `objectives` that have been told."""
        front = self._front.front()
        return None if front is None else Front(front.objectives.copy(), front.genomes.copy())

    @property
    def archive(self) -> SavedArchive | None:
        """A copy of the archive of map-elites."""
        archive = getattr(self._population.breeder, "archive", None)
        return archive and self._phenotypes.saved_archive(archive.state(), self._frames)

    def save(self, path: str | Path) -> None:
        """Write all the state to one file. Nothing is pickled."""
        state = {
            "settings": self._settings,
            "genome": self._population.layout.genome,
            "shape": list(self._population.genomes.shape),
            "counts": [self.generation, self._frames, self.best_fitness],
            "population": self._population.state(),
            "known": self._known and self._known.tables() | {"info": self._known.info},
            "front": self._front.state(),
        }
        storage.save_as(path, "population", state | self._phenotypes.state(self.best))

    def load(self, path: str | Path) -> None:
        """Go on from what `save` wrote. This one must have been made with the same arguments."""
        state = storage.load(Path(path).expanduser(), "population")
        is_same_kind = (state["normaliser"] is None) == isinstance(self._phenotypes, VectorPhenotypes)
        is_same_kind &= state["genome"] == self._population.layout.genome
        if state["shape"][1] != self._population.genomes.shape[1] or not is_same_kind:
            raise InputError(
                f"{path} holds other genomes, {state['shape']}. Make this Evolution as that one was."
            )
        for name, old in state["settings"].items():
            if not same_setting(name, old, own := self._settings[name]):
                raise InputError(f"{path} was made with {name}={old!r}, not {own!r}. Give the same.")
        self._population.restore(state["population"])
        self.generation, self._frames, self.best_fitness = state["counts"]
        self.best = self._phenotypes.restore(state)
        self._known = state["known"] and Scores(**state["known"])
        self._front.restore(state["front"])


def _entries(scores: Scores) -> dict[str, tuple[int, ...]]:
    """The shape of one member's part of each."""
    tables = scores.tables() | {f"info[{name!r}]": values for name, values in scores.info.items()}
    return {name: table.shape[1:] for name, table in tables.items()}

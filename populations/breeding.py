"""The interface of a breeder: a strategy for making the next generation. See `strategies/`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from populations.context import Context
from populations.networks.normaliser import Scaling
from populations.species import GenomeType


def rank(fitness: np.ndarray) -> np.ndarray:
    """Indices, best first. A non-finite fitness is last, and ties keep their order."""
    return np.where(np.isfinite(fitness), -fitness, np.inf).argsort(kind="stable")


@dataclass(slots=True)
class Member:
    """`number` is unique in the run. `ancestor` is the learner that it descends from, if any.

    `founder` is the number of its earliest ancestor, found by following first parents.
    """

    number: int
    species: str
    origin: str
    parents: tuple[int, ...] = ()
    ancestor: str = ""
    founder: int = -1
    age: int = 0


@dataclass(frozen=True)
class Offspring:
    """Children with their genealogy: `genomes` is `[count, genes]`, and the rest has an entry per child.

    A child's `parents` are indices into the scored generation, or members of an earlier one. `chosen` has
    the indices that selection picked, from which its intensity is computed. `species` is only for a
    population of several. `archived` are the members that the breeder keeps outside the population.
    """

    genomes: np.ndarray
    parents: Sequence[Sequence[int | Member]] | None = None
    origins: Sequence[str] | str = "sample"
    chosen: np.ndarray | None = None
    species: Sequence[GenomeType] | None = None
    archived: Sequence[int] = ()


@dataclass(frozen=True)
class BreedingContext(Context):
    """A `Context` with further fields, which only the built-in breeders use.

    `full_genomes` includes the temperatures. Each of `missing_species` dies out unless it gets a child.
    The members played with the observation scaling `old_scaling`, and their children will use `new_scaling`.
    In `breed`, `survivors` has the indices of the members that stay, best first.
    """

    members: Sequence[Member] = ()
    species: Sequence[GenomeType] = ()
    full_genomes: np.ndarray = field(default_factory=lambda: np.zeros(0))
    missing_species: Sequence[GenomeType] = ()
    old_scaling: Scaling | None = None
    new_scaling: Scaling | None = None
    survivors: np.ndarray = field(default_factory=lambda: np.zeros(0, int))


@dataclass(frozen=True)
class Operators:
    """The run's checked operators. Each takes a `context` keyword, and `mutate` also has `in_place`."""

    select: Any
    cross: Callable[..., np.ndarray]
    mutate: Any
    crossover_rate: float
    mutation_rate: float


class Breeder:
    """A strategy. Only `breed` must be written; a run makes its own instance from the SPEC's options."""

    # Settings that replace the engine's defaults, such as the population's size.
    defaults: ClassVar[Mapping[str, Any]] = {}
    # Which of selection, mutation and crossover it uses. With any, it is made with an `Operators`.
    operators: ClassVar[tuple[str, ...]] = ()
    # Columns of progress.csv, which `log` fills.
    columns: tuple[str, ...] = ()
    needs_behaviour = False
    # Whether it may read any part of the context, as the user's code may.
    wants_context = False
    # Whether `context.states` and `context.critic` are filled in, which takes time.
    needs_states = False
    takes_migrants = True
    # Whether the first member is always the best of the last generation.
    keeps_winner = False
    # Whether its policies are linear, with a network and a normaliser apart from the learners'.
    linear = False
    # Whether it cannot vary bit strings and permutations.
    needs_real_genes = False
    # Whether `start` may be called again, as it is while no plain vector has had a finite score.
    can_restart = False
    # Whether ask and tell keeps the survivors' scores, and asks only for the children's.
    reuses_scores = False
    # The children of each generation. By default, as many as keep the population's size.
    offspring_count: int | None = None
    # The exception to raise when its options do not fit the run.
    error_type: type[Exception] = ValueError

    def default_population(self, genes: int) -> int | None:
        """For plain vectors of that length, if it is not the one in `defaults`."""
        return None

    def start(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        """The first generation. `context.genomes` has the engine's random initial members."""
        return context.genomes

    def survivors(self, context: Any, count: int, rng: np.random.Generator) -> np.ndarray:
        """Indices of members that stay. `count` is what --elite-share asks for."""
        return np.zeros(0, int)

    def breed(self, context: Any, count: int, rng: np.random.Generator) -> np.ndarray | Offspring:
        """Learn from the scored generation, and make `count` children, `[count, genes]`."""
        raise NotImplementedError

    def conclude(self, context: Any) -> object:
        """Learn from a last generation that the frame limit cut short. Unscored members have NaN fitness."""
        return None

    def favourite(self) -> np.ndarray | None:
        """A candidate for the best genome that need not be a member, such as a distribution's mean."""
        return None

    def log(self) -> Mapping[str, float | None]:
        return {}

    def state(self) -> Any:
        return {}

    def restore(self, state: Any) -> None:
        """Restore what `state` returned."""


def best_of(fitness: np.ndarray, count: int) -> np.ndarray:
    """The usual elites: the best `count` members, without any whose fitness is not finite."""
    best = rank(fitness)[:count]
    return best[np.isfinite(fitness[best])]

"""How a generation was scored, and what operators and breeders may know of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

from populations.networks.layout import Layout
from populations.networks.protocol import Network

Critic = Callable[[np.ndarray, np.ndarray], np.ndarray]
_PER_MEMBER = ("fitness", "returns", "lengths", "behaviour", "violation")
_Record = TypeVar("_Record")


def replaced(record: _Record, **changes: Any) -> _Record:
    """`dataclasses.replace` in a tenth of the time, which counts where a generation is one evaluation."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **changes)
    return copy


def _nothing() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True)
class Scores:
    """A row per member. NaN marks a faulty one.

    `returns` and `lengths` are `[members, episodes]`; without them, a member has one case of one step.
    `behaviour` is `[members, entries]`, and `behaviour_range` its (lowest, highest) entries if known.
    `info` has the members' tracked values by name. `frames` counts this generation's too.
    `violation` is above 0 for a member that is infeasible, whose other scores may then be NaN.
    """

    fitness: np.ndarray
    generation: int = 1
    frames: int = 0
    returns: np.ndarray | None = None
    lengths: np.ndarray | None = None
    behaviour: np.ndarray | None = None
    behaviour_range: tuple[np.ndarray, np.ndarray] | None = None
    info: Mapping[str, np.ndarray] = field(default_factory=dict)
    violation: np.ndarray | None = None

    @property
    def feasible_fitness(self) -> np.ndarray:
        """NaN for a member that is faulty or infeasible."""
        return self.fitness if self.violation is None else np.where(self.violation == 0, self.fitness, np.nan)

    def tables(self) -> dict[str, Any]:
        """The arrays that it has with a row per member, besides `info`."""
        return {name: table for name in _PER_MEMBER if (table := getattr(self, name)) is not None}

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Scores":
        tables = {name: change(table) for name, table in self.tables().items()}
        return replaced(self, **tables, info={key: change(each) for key, each in self.info.items()})

    def of(self, members: Any) -> "Scores":
        return self.mapped(lambda table: table[members])

    def after(self, earlier: "Scores") -> "Scores":
        """With the rows of `earlier`, which has the same tables, before its own."""
        tables = {
            name: np.concatenate([getattr(earlier, name), each]) for name, each in self.tables().items()
        }
        info = {key: np.concatenate([earlier.info[key], each]) for key, each in self.info.items()}
        return replaced(self, **tables, info=info)


@dataclass(frozen=True)
class Context:
    """Handed to a breeder, and to an operator that has a parameter called `context`. Read-only.

    `states` is `[N, inputs]`: recent observations, as the network sees them. `critic`, when the run
    has one, maps those states and actions `[N, size]` to values `[N]`. Plain vectors have none of these.
    `ages` counts the generations that each member has survived. The rest is as in `Scores`, but that
    an infeasible member's `fitness` is below every feasible one's, and the lower the larger its `violation`.
    """

    network: Network | None = None
    states: np.ndarray = field(default_factory=_nothing)
    critic: Critic | None = None
    layout: Layout = field(default_factory=Layout)
    generation: int = 0
    frames: int = 0
    genomes: np.ndarray = field(default_factory=_nothing)
    fitness: np.ndarray = field(default_factory=_nothing)
    returns: np.ndarray = field(default_factory=_nothing)
    lengths: np.ndarray = field(default_factory=_nothing)
    ages: np.ndarray = field(default_factory=_nothing)
    origins: tuple[str, ...] = ()
    behaviour: np.ndarray | None = None
    behaviour_range: tuple[np.ndarray, np.ndarray] | None = None
    info: Mapping[str, np.ndarray] = field(default_factory=dict)
    violation: np.ndarray | None = None

    def of(self, members: np.ndarray) -> Self:
        """The context of only these members."""
        tables = {name: getattr(self, name) for name in (*_PER_MEMBER, "genomes", "ages")}
        changes: dict[str, Any] = {name: each[members] for name, each in tables.items() if each is not None}
        changes["info"] = {key: each[members] for key, each in self.info.items()}
        return replaced(self, origins=tuple([self.origins[index] for index in members.tolist()]), **changes)

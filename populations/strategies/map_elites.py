"""MAP-Elites (Mouret and Clune 2015), and with a critic PGA-MAP-Elites (Nilsson and Cully 2021)."""

import math
from typing import Any

import numpy as np

from populations import mutation, selection
from populations.archive import MOST_CELLS, Archive
from populations.breeding import Breeder, BreedingContext, Member, Offspring, Operators
from populations.context import Context
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Scaling

_DEFAULT_CELLS, _MOST_DEFAULT_CELLS_PER_ENTRY = 1024, 100
_ORIGINS = np.array(["clone", "mutation", "crossover"], object)


class MapElites(Breeder):
    """Every member competes for the cell of its behaviour, and parents are drawn uniformly from the cells.

    `cells`, `low` and `high` are one number, or one per entry of behaviour. With a critic, `gradient_share`
    of the children take policy-gradient steps in place of crossover and mutation. The QD-score is the sum
    over the cells of fitness minus `offset`. By default the offset is the first generation's lowest fitness
    or 0, whichever is lower, and no cell adds less than 0.
    """

    defaults = {  # noqa: RUF012
        "population": 50,
        "crossover": "line",
        "crossover_rate": 1.0,
        "mutation": "isotropic,share=0.05,vary=8",
        "mutation_rate": 1.0,
        # Islands would spend compute on the return alone, and add nothing to the archive.
        "islands": (),
    }
    operators = ("crossover", "mutation")
    columns = ("coverage", "qd_score", "qd_offset")
    needs_behaviour = needs_states = can_restart = True

    def __init__(
        self,
        operators: Operators,
        *,
        cells: Any = "auto",
        low: Any = "auto",
        high: Any = "auto",
        offset: Any = "auto",
        gradient_share: float = 0.5,
    ) -> None:
        self._cells, self._low, self._high = (
            _numbers("cells", cells),
            _numbers("low", low),
            _numbers("high", high),
        )
        if self._cells is not None and not ((self._cells >= 1) & (self._cells % 1 == 0)).all():
            raise ValueError("cells must be whole numbers of 1 or more")
        if (self._low is None) != (self._high is None):
            raise ValueError("give both low and high, or neither")
        self._is_offset_given = type(offset) in (int, float) and math.isfinite(offset)
        if not (0 <= gradient_share <= 1 and (self._is_offset_given or offset == "auto")):
            raise ValueError("it needs a gradient_share from 0 to 1, and an offset that is finite or auto")
        self._operators, self._gradient_share = operators, gradient_share
        self._offset = float(offset) if self._is_offset_given else 0.0
        given = [len(each) for each in (self._cells, self._low, self._high) if each is not None]
        self._grid(max(given, default=1))
        self.archive: Archive | None = None
        self._ancestors = [""]
        self._member_by_number: dict[int, Member] = {}
        self._best: np.ndarray | None = None

    def _grid(self, entries: int) -> tuple[int, ...]:
        if any(
            each is not None and len(each) not in (1, entries)
            for each in (self._cells, self._low, self._high)
        ):
            raise ValueError(
                f"cells, low and high must each be one number, or one for each of {entries} entries"
            )
        if self._low is not None and not (self._low < self._high).all():
            raise ValueError("low must be below high")
        default = min(max(2, round(_DEFAULT_CELLS ** (1 / entries))), _MOST_DEFAULT_CELLS_PER_ENTRY)
        shape = tuple(map(int, np.broadcast_to(default if self._cells is None else self._cells, entries)))
        if math.prod(shape) > MOST_CELLS:
            raise ValueError(
                f"a grid over {entries} entries of behaviour would have over {MOST_CELLS:,} cells; give "
                "--behaviour fewer entries, or lower cells"
            )
        return shape

    def start(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        if context.behaviour_range is not None:
            self._checked_grid(len(context.behaviour_range[0]))
        return context.genomes

    def _checked_grid(self, entries: int) -> tuple[int, ...]:
        try:
            return self._grid(entries)
        except ValueError as error:
            raise self.error_type(f"The evolution map-elites is not possible: {error}.") from None

    def _new_archive(self, behaviour: np.ndarray, known: tuple[np.ndarray, np.ndarray] | None) -> Archive:
        """Along an entry with no known range, the grid starts around the first behaviours and grows."""
        entries = behaviour.shape[1]
        shape = self._checked_grid(entries)
        ends = (self._low, self._high) if self._low is not None else known or (np.nan, np.nan)
        low, high = (np.broadcast_to(np.asarray(each, float), entries) for each in ends)
        grows, least, most = (
            ~(np.isfinite(low) & np.isfinite(high)),
            behaviour.min(axis=0),
            behaviour.max(axis=0),
        )
        margin = np.maximum((most - least) / 4, 1e-6 * (1 + np.abs(most)))
        return Archive(
            shape, np.where(grows, least - margin, low), np.where(grows, most + margin, high), grows
        )

    def conclude(self, context: BreedingContext) -> list[int]:
        """Add the members to the archive, and return the indices of those that took a cell."""
        assert context.behaviour is not None
        is_finite = np.isfinite(context.fitness + context.behaviour.sum(axis=1))
        (finite,) = (
            is_finite if context.violation is None else is_finite & (context.violation == 0)
        ).nonzero()
        if not len(finite):
            return []
        behaviour = context.behaviour[finite]
        if self.archive is None and not self._is_offset_given:
            self._offset = min(0.0, float(context.fitness[finite].min()))
        self.archive = self.archive or self._new_archive(behaviour, context.behaviour_range)
        # The normaliser drifts, so each genome keeps the scaling that it earned its place with.
        scaling = vars(context.old_scaling) if context.old_scaling else {}
        won, rows = self.archive.add(
            fitness=context.fitness[finite],
            behaviour=behaviour,
            genomes=context.genomes[finite],
            lineage=np.zeros((len(finite), 3), int),
            **{name: np.broadcast_to(each, (len(finite), len(each))) for name, each in scaling.items()},
        )
        placed = finite[won].tolist()
        if members := [context.members[index] for index in placed]:
            self._ancestors += sorted({each.ancestor for each in members} - set(self._ancestors))
            lineage = [(each.number, each.founder, self._ancestors.index(each.ancestor)) for each in members]
            self.archive.rows["lineage"][rows] = lineage
        return placed

    def breed(self, context: BreedingContext, count: int, rng: np.random.Generator) -> Offspring:
        archived = self.conclude(context)
        if self.archive is None:  # every member was faulty or infeasible
            others = context.genomes[selection.tournament(context.fitness, count, rng)]
            return Offspring(self._operators.mutate(others, context.layout, rng, context=context))
        rows, operators, layout = self.archive.rows, self._operators, context.layout
        if archived or context.new_scaling:
            self._best = _archived_genomes(rows, np.array([rows["fitness"].argmax()]), context)[0]
        first_parents, mates = selection.uniform_indices(self.archive.size, (2, count), rng)
        genomes = _archived_genomes(rows, first_parents, context)
        has_critic = context.critic is not None and isinstance(context.network, Mlp)
        stepped = has_critic * round(self._gradient_share * count)
        crossed, mutated = rng.random((2, count)) < [[operators.crossover_rate], [operators.mutation_rate]]
        crossed &= mates != first_parents
        if stepped:
            crossed[:stepped] = mutated[:stepped] = False
            genomes[:stepped] = mutation.gradient(genomes[:stepped], layout, rng, context=context)
        if len(places := crossed.nonzero()[0]):
            others = _archived_genomes(rows, mates[places], context)
            genomes[places] = operators.cross(genomes[places], others, layout, rng, context=context)
        if len(places := mutated.nonzero()[0]) == count:
            operators.mutate.in_place(genomes, layout, rng, context=context)
        elif len(places):
            genomes[places] = operators.mutate(genomes[places], layout, rng, context=context)

        origins = _ORIGINS[np.where(crossed, 2, mutated)]
        origins[:stepped] = "gradient"
        members = self._members(np.concatenate([first_parents, mates]))
        triples = zip(members[:count], members[count:], crossed.tolist(), strict=True)
        parents = [(first, mate) if both else (first,) for first, mate, both in triples]
        return Offspring(genomes, parents, origins.tolist(), archived=archived)

    def _members(self, rows: np.ndarray) -> list[Member]:
        """Most cells keep their member for many generations, so each is made only once."""
        assert self.archive is not None
        lineage, known = self.archive.rows["lineage"], self._member_by_number
        if len(known) > 2 * self.archive.size:
            known.clear()
        numbers = lineage[rows, 0].tolist()
        for number, row in zip(numbers, rows.tolist(), strict=True):
            if number not in known:
                _, founder, ancestor = lineage[row].tolist()
                known[number] = Member(number, "", "", (), self._ancestors[ancestor], founder)
        return [known[number] for number in numbers]

    def favourite(self) -> np.ndarray | None:
        return self._best

    def log(self) -> dict[str, float | None]:
        if self.archive is None:
            return {"coverage": 0.0, "qd_score": 0.0}
        contributions = self.archive.rows["fitness"] - self._offset
        score = float((contributions if self._is_offset_given else contributions.clip(min=0)).sum())
        return {"coverage": self.archive.coverage, "qd_score": score, "qd_offset": self._offset}

    def state(self) -> dict[str, Any]:
        return {
            "archive": self.archive and self.archive.state(),
            "ancestors": self._ancestors,
            "best": self._best,
            "offset": self._offset,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.archive = state["archive"] and Archive.restored(state["archive"])
        self._ancestors, self._best = state["ancestors"], state["best"]
        self._member_by_number = {}
        self._offset = self._offset if self._is_offset_given else state["offset"]


def _archived_genomes(
    rows: dict[str, np.ndarray], picked: np.ndarray, context: BreedingContext
) -> np.ndarray:
    """Copies, rescaled to act under the new observation scaling as they did under their own."""
    genomes = rows["genomes"].take(picked, axis=0)
    if context.new_scaling and isinstance(context.network, Mlp):
        own = Scaling(*(rows[name][picked] for name in ("shift", "scale", "limit")))
        context.network.rescale(genomes, own, context.new_scaling)
    return np.asarray(genomes)


def _numbers(name: str, value: Any) -> np.ndarray | None:
    if isinstance(value, str) and value == "auto":
        return None
    values = value if isinstance(value, list) else [value]
    if not values or not all(type(each) in (int, float) and abs(each) < 1e30 for each in values):
        raise ValueError(f"{name} must be a number, a list such as [10,20], or auto, not {value!r}")
    return np.array(values, float)

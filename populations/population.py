"""A population with its genealogy. Elitism and migration are done here for every breeder."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from populations.breeding import Breeder, BreedingContext, Member, Offspring, rank
from populations.constraints import penalised
from populations.context import Context, Critic, Scores, replaced
from populations.networks.acting import Actor
from populations.networks.normaliser import Normaliser, Scaling
from populations.species import BOLTZMANN, GenomeType, Species

__all__ = ["BreedingInputs", "Member", "Population", "SelectionOutcome", "rank"]

_GENES_AT_ONCE = 1 << 16  # few enough to stay in the processor's cache


@dataclass(frozen=True)
class SelectionOutcome:
    """Each member's fate (elite, selected or discarded), and the selection intensity.

    The intensity is the parents' mean fitness less the population's, in standard deviations.
    `survivors` has the indices of the members that stay, in their new order.
    """

    fates: list[str]
    intensity: float | None
    survivors: Sequence[int] = ()


@dataclass(frozen=True)
class BreedingInputs:
    """What breeding gets from a run on an environment, besides the scores.

    `migrants` maps the names of learners to their genomes. The members played with the observation scaling
    `old_scaling`, and the next generation will play with `new_scaling`.
    """

    migrants: Mapping[str, np.ndarray] = field(default_factory=dict)
    states: np.ndarray = field(default_factory=lambda: np.zeros(0))
    critic: Critic | None = None
    old_scaling: Scaling | None = None
    new_scaling: Scaling | None = None


_NO_INPUTS = BreedingInputs()


class Population:
    """The members are in this order: the survivors, best first, then the migrants, then the children.

    The first of `species` is the main one. Migrants belong to it, and so do children unless the breeder says
    otherwise. The population's state includes that of the breeder's `operators` and of the `behaviour`
    measure. If it has a `normaliser` of its own, as linear policies do, that replaces the run's scaling.
    """

    def __init__(
        self,
        initial_members: Sequence[tuple[GenomeType, np.ndarray]],
        species: Sequence[GenomeType],
        elites: int,
        breeder: Breeder,
        operators: Mapping[str, Any] | None = None,
        normaliser: Normaliser | None = None,
        behaviour: Any = None,
    ) -> None:
        self.breeder, self.normaliser, operators = breeder, normaliser, operators or {}
        self.needs_behaviour = any(each.needs_behaviour for each in (breeder, *operators.values()))
        self.may_read_everything = breeder.wants_context or any(
            each.wants_context or not each.built_in for each in operators.values()
        )
        self._main_species, self._elite_count = species[0], elites
        self._size, self.layout = len(initial_members), self._main_species.layout
        if not elites and not breeder.reuses_scores:
            breeder.keeps_winner = False
        self._stateful = {name: each for name, each in operators.items() if each.is_stateful}
        if behaviour:
            self._stateful["behaviour"] = behaviour
        self._initial_species = list(dict.fromkeys(kind for kind, _ in initial_members))
        self.species = {each.name: each for each in species}
        self._next_number = len(initial_members)
        self.members = [
            Member(i, kind.name, "initial", founder=i) for i, (kind, _) in enumerate(initial_members)
        ]
        # A row per member. Where species differ in size, the shorter genomes end in zeros.
        kinds = (self._main_species, *self._initial_species)
        self._blank_context = BreedingContext(self._main_species.network, layout=self.layout)
        self._kind_by_network = {each.network: each for each in kinds}
        self._prior_sizes = {each.prior_size for each in kinds}
        self._full_genomes = np.zeros((0, max(each.layout.size for each in kinds)), self._main_species.dtype)
        self._set_rows([genome[None] for _, genome in initial_members])

    @property
    def genomes(self) -> np.ndarray:
        """`[members, genes]`, read-only, without any temperatures."""
        sizes = self._prior_sizes
        genomes = self._full_genomes[:, : max(sizes)]
        if len(sizes) > 1:
            ends = np.array([[kind.prior_size] for kind in self._member_species()])
            genomes = np.where(np.arange(max(sizes)) < ends, genomes, 0)
        return _read_only(genomes)

    def set_genomes(self, genomes: np.ndarray) -> None:
        """For Lamarckian evolution, in which children inherit what their parents learnt by gradients."""
        self._full_genomes = np.array(genomes, self._main_species.dtype)

    def genomes_of(self, name: str) -> np.ndarray:
        """The genomes of one species' members, with any temperatures."""
        rows = [index for index, member in enumerate(self.members) if member.species == name]
        size = self.species[name].layout.size
        return self._full_genomes[rows, :size] if rows else np.zeros((0, size), self._main_species.dtype)

    def start_from(self, genome: np.ndarray, ancestor: str, rng: np.random.Generator) -> None:
        """Before the first generation plays: the first member of each species becomes that policy.

        The others stay random, unless the breeder draws its members around the first.
        """
        kinds, main, genomes = self._member_species(), self._main_species, self._full_genomes.copy()
        for index in map(kinds.index, dict.fromkeys(kinds)):
            genomes[index, : kinds[index].layout.size] = kinds[index].convert_from(main, genome)
            self.members[index].ancestor = ancestor
        if self._initial_species == [main]:
            known_range = self._stateful["behaviour"].known_range if "behaviour" in self._stateful else None
            context = Context(main.network, layout=main.layout, genomes=genomes, behaviour_range=known_range)
            genomes = self.breeder.start(context, self._size, rng)
        self._set_rows([genomes])

    def _member_species(self) -> list[GenomeType]:
        if len(self.species) == 1:
            return [self._main_species] * len(self.members)
        return [self.species[member.species] for member in self.members]

    def _set_rows(self, blocks: Sequence[np.ndarray]) -> None:
        """Make a new matrix of genomes from the blocks' rows."""
        genomes, start = (
            np.empty((sum(map(len, blocks)), self._full_genomes.shape[1]), self._full_genomes.dtype),
            0,
        )
        for block in blocks:
            rows = genomes[start : start + len(block)]
            if block.shape[1] == genomes.shape[1]:
                rows[:] = block
            else:
                rows[:, : block.shape[1]], rows[:, block.shape[1] :] = block, 0
            start += len(block)
        self._full_genomes = self._within_bounds(genomes)

    def _within_bounds(self, genomes: np.ndarray) -> np.ndarray:
        bounds = self._main_species.layout.bounds
        return genomes if bounds is None else np.minimum(np.maximum(genomes, bounds[0]), bounds[1])

    def scaling(self, shared: Scaling) -> Scaling:
        return self.normaliser.scaling if self.normaliser else shared

    def observe(self, episodes: Sequence[np.ndarray]) -> None:
        """Update its own normaliser, if it has one, with the observations of its members' episodes."""
        if self.normaliser and episodes:
            self.normaliser.update(*episodes)

    def actors(self, scaling: Scaling) -> list[Actor]:
        """Their weights are views of the genome matrix, which is replaced but never changed."""
        scaling = self.scaling(scaling)
        members = zip(self._member_species(), self._full_genomes, strict=True)
        return [_actor(kind, genome, scaling) for kind, genome in members]

    def favourite(self) -> np.ndarray | None:
        """The breeder's own estimate of the best genome, which need not be a member."""
        genome = self.breeder.favourite()
        return None if genome is None else self._within_bounds(np.asarray(genome, self._main_species.dtype))

    def favourite_actor(self, scaling: Scaling) -> Actor | None:
        genome = self.favourite()
        return None if genome is None else _actor(self._main_species, genome, self.scaling(scaling))

    def advance(
        self,
        scores: Scores,
        rng: np.random.Generator,
        inputs: BreedingInputs | None = None,
        *,
        is_logged: bool = True,
    ) -> SelectionOutcome:
        """Replace the members with the next generation. Only a logged one gets fates and an intensity."""
        inputs = inputs or _NO_INPUTS
        context, main = self._context(scores, inputs), self._main_species
        if self._is_without_a_lead(context):
            return self._restart(rng)
        kept = self.breeder.survivors(context, self._elite_count, rng)
        kept = kept[rank(context.fitness[kept])] if len(kept) > 1 else kept
        elites = kept.tolist()
        migrants = dict(list(inputs.migrants.items())[: self._size - len(elites)])
        present = [context.species[index] for index in elites] + [main] * len(migrants)
        missing = [each for each in self._initial_species if each not in present and each in context.species]
        context = replaced(context, survivors=kept, missing_species=missing)
        count = self.breeder.offspring_count or self._size - len(present)
        offspring = self.breeder.breed(context, count, rng) if count else self._full_genomes[:0]
        offspring = offspring if isinstance(offspring, Offspring) else Offspring(offspring)

        members = [_as_elite(self.members[index]) for index in elites]
        members += [self._migrant(learner) for learner in migrants]
        children = self._children(offspring)
        fates = self._fates(elites, offspring, children) if is_logged else []
        intensity = _selection_intensity(context.fitness, offspring.chosen) if is_logged else None
        self._set_rows(
            [self._full_genomes[kept], *(each[None] for each in migrants.values()), offspring.genomes]
        )
        self.members = members + children
        return SelectionOutcome(fates, intensity, elites)

    def _is_without_a_lead(self, context: Context) -> bool:
        """Whether no plain vector has had a finite score yet, as when NaN marks nearly all as infeasible."""
        is_first = self.breeder.can_restart and not context.network and context.origins[-1] == "initial"
        return is_first and not np.isfinite(context.fitness).any()

    def _restart(self, rng: np.random.Generator) -> SelectionOutcome:
        """Fresh random members search more widely than the children of those that failed."""
        main, outcome = self._main_species, SelectionOutcome(["discarded"] * len(self.members), None)
        context = Context(layout=main.layout, genomes=main.initial_genomes(self._size, rng))
        self._set_rows([self.breeder.start(context, self._size, rng)])
        self.members = self._children(Offspring(self._full_genomes, origins="initial"))
        return outcome

    def conclude(self, scores: Scores, inputs: BreedingInputs | None = None) -> None:
        """Used in place of `advance` for a last generation that the frame limit cut short."""
        self.breeder.conclude(self._context(scores, inputs or _NO_INPUTS))

    def _context(self, scores: Scores, inputs: BreedingInputs) -> BreedingContext:
        returns = scores.fitness[:, None] if scores.returns is None else scores.returns
        return replaced(
            self._blank_context,
            states=inputs.states,
            critic=inputs.critic,
            generation=scores.generation,
            frames=scores.frames,
            genomes=self.genomes,
            fitness=_read_only(penalised(scores.fitness, scores.violation)),
            returns=_read_only(returns),
            lengths=_ones(returns.shape) if scores.lengths is None else _read_only(scores.lengths),
            ages=np.array([member.age for member in self.members]),
            origins=tuple([member.origin for member in self.members]),
            behaviour=None if scores.behaviour is None else _read_only(scores.behaviour),
            behaviour_range=scores.behaviour_range,
            info=scores.info,
            violation=None if scores.violation is None else _read_only(scores.violation),
            members=self.members,
            species=self._member_species(),
            full_genomes=_read_only(self._full_genomes),
            old_scaling=inputs.old_scaling,
            new_scaling=inputs.new_scaling,
        )

    def _children(self, offspring: Offspring) -> list[Member]:
        count = len(offspring.genomes)
        kinds = offspring.species or [self._main_species] * count
        origins = [offspring.origins] * count if isinstance(offspring.origins, str) else offspring.origins
        numbers, members = range(self._next_number, self._next_number + count), self.members
        self._next_number += count
        children = []
        for number, kind, origin, parents in zip(
            numbers, kinds, origins, offspring.parents or [()] * count, strict=True
        ):
            child = Member(number, kind.name, origin, (), "", number)
            for parent in parents:
                source = parent if isinstance(parent, Member) else members[parent]
                if not child.parents:
                    child.founder = source.founder
                child.ancestor = child.ancestor or source.ancestor
                child.parents += (source.number,)
            children.append(child)
        return children

    def _migrant(self, learner: str) -> Member:
        number, self._next_number = self._next_number, self._next_number + 1
        return Member(number, self._main_species.name, "migrant", (), learner, number)

    def _fates(self, elites: list[int], offspring: Offspring, children: list[Member]) -> list[str]:
        parents = {number for child in children for number in child.parents}
        fates = ["selected" if member.number in parents else "discarded" for member in self.members]
        for index in [] if offspring.chosen is None else offspring.chosen.tolist():
            fates[index] = "selected"
        for index in [*elites, *offspring.archived]:
            fates[index] = "elite"
        return fates

    def boltzmann_share(self) -> float:
        return sum(member.species == BOLTZMANN for member in self.members) / len(self.members)

    def diversity(self) -> float:
        """Root mean square distance of a weight from its mean over the members that share a network."""
        kinds, total = self._kind_by_network, 0.0
        for network, kind in kinds.items():
            priors = self._full_genomes[:, : kind.prior_size]
            if len(kinds) > 1:
                priors = priors[[each.network == network for each in self._member_species()]]
            total += _squared_deviations(priors) / kind.prior_size if len(priors) else 0.0
        return (total / len(self.members)) ** 0.5

    def takeover(self) -> float | None:
        """The largest share of members with the same founder. None if the children have no parents."""
        if not any(member.parents or member.origin == "initial" for member in self.members):
            return None
        return max(Counter([member.founder for member in self.members]).values()) / len(self.members)

    def state(self) -> dict[str, Any]:
        return {
            "members": [{name: getattr(each, name) for name in Member.__slots__} for each in self.members],
            "genomes": {name: self.genomes_of(name) for name in self.species},
            "born": self._next_number,
            **{name: state for name, part in self._parts().items() if (state := part.state()) is not None},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.members = [Member(**each | {"parents": tuple(each["parents"])}) for each in state["members"]]
        self._next_number = state["born"]
        self._full_genomes = np.zeros(
            (len(self.members), self._full_genomes.shape[1]), self._full_genomes.dtype
        )
        for name, genomes in state["genomes"].items():
            if len(genomes):
                self._full_genomes[[each.species == name for each in self.members], : genomes.shape[1]] = (
                    genomes
                )
        for name, part in self._parts().items():
            if name in state:  # a part with nothing to save is left out
                part.restore(state[name])

    def _parts(self) -> dict[str, Any]:
        own = {"normaliser": self.normaliser} if self.normaliser else {}
        return {"breeder": self.breeder, **own, **self._stateful}


def _actor(kind: GenomeType, genome: np.ndarray, scaling: Scaling) -> Actor:
    assert isinstance(kind, Species)
    return kind.actor(genome, scaling)


def _as_elite(member: Member) -> Member:
    return Member(
        member.number,
        member.species,
        "elite",
        member.parents,
        member.ancestor,
        member.founder,
        member.age + 1,
    )


def _squared_deviations(rows: np.ndarray) -> float:
    """The sum of squared distances from the mean row, in one pass.

    Distances are taken from the first row, so that nearly equal rows do not cancel each other.
    """
    squares, sums, step = 0.0, 0.0, max(1, _GENES_AT_ONCE // rows.shape[1])
    for start in range(0, len(rows), step):
        gaps = rows[start : start + step] - rows[0]
        squares += float(np.vdot(gaps, gaps))
        sums = sums + np.ones(len(gaps), gaps.dtype) @ gaps
    return max(0.0, squares - float(np.vdot(sums, sums)) / len(rows))


@lru_cache(maxsize=8)
def _ones(shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(1, shape)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view


def _selection_intensity(fitness: np.ndarray, chosen: np.ndarray | None) -> float | None:
    if chosen is None:
        return None
    everyone, parents = fitness[np.isfinite(fitness)], fitness[chosen]
    parents = parents[np.isfinite(parents)]
    if not len(parents) or everyone.min() == everyone.max():
        return None
    mean = everyone.sum() / len(everyone)
    variance = (everyone - mean) @ (everyone - mean) / len(everyone)
    return float((parents.sum() / len(parents) - mean) / variance**0.5) if variance else None

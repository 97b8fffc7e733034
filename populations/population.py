"""A population with its genealogy. Survival and migration live here, whatever the breeder."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from populations.breeding import Breeder, Member, Offspring, Parents, rank
from populations.context import Critic, Scores
from populations.networks.acting import Actor
from populations.networks.normaliser import Normaliser, Scaling
from populations.species import BOLTZMANN, Kind, Species

__all__ = ["Member", "Population", "Surroundings", "Turnover", "rank"]


@dataclass(frozen=True)
class Turnover:
    """What one selection did: each member's fate, and the chosen parents' lead in deviations."""

    fates: list[str]
    intensity: float | None


@dataclass(frozen=True)
class Surroundings:
    """What a run on an environment adds to the scores. `migrants` maps learner names to genomes.

    The members played with the scaling `played`, and the next will play with `coming`.
    """

    migrants: Mapping[str, np.ndarray] = field(default_factory=dict)
    states: np.ndarray = field(default_factory=lambda: np.zeros(0))
    critic: Critic | None = None
    played: Scaling | None = None
    coming: Scaling | None = None


class Population:
    """Members in order: the survivors, best first, then migrants, then children.

    The first of `species` is the one that migrants and a plain breeder's children have. The state of
    the breeder's `operators`, and of what measures `behaviour`, is kept with the population's. A population
    with a network of its own has a `normaliser` of its own, which it uses in place of any given scaling.
    """

    def __init__(
        self,
        founders: Sequence[tuple[Kind, np.ndarray]],
        species: Sequence[Kind],
        elites: int,
        breeder: Breeder,
        operators: Mapping[str, Any] | None = None,
        normaliser: Normaliser | None = None,
        behaviour: Any = None,
    ) -> None:
        self.breeder, self.normaliser, operators = breeder, normaliser, operators or {}
        self.needs_behaviour = any(each.needs_behaviour for each in (breeder, *operators.values()))
        self._plain, self._elites, self._stateful = (
            species[0],
            elites,
            {name: each for name, each in operators.items() if each.is_stateful},
        )
        if behaviour:
            self._stateful["behaviour"] = behaviour
        self._lasting = list(dict.fromkeys(kind for kind, _ in founders))
        self.species = {each.name: each for each in species}
        self._born = len(founders)
        self.members = [Member(i, kind.name, "initial", founder=i) for i, (kind, _) in enumerate(founders)]
        # A row per member. Where species differ in size, the shorter genomes end in zeros.
        width = max(each.layout.size for each in (self._plain, *self._lasting))
        self._whole = np.zeros((len(founders), width), np.float32)
        for row, (_, genome) in zip(self._whole, founders, strict=True):
            row[: len(genome)] = genome
        self._whole = self._within_bounds(self._whole)

    @property
    def genomes(self) -> np.ndarray:
        """`[members, genes]`, read-only, without any temperatures."""
        sizes = {each.prior_size for each in (self._plain, *self._lasting)}
        genomes = self._whole[:, : max(sizes)]
        if len(sizes) > 1:
            ends = np.array([[kind.prior_size] for kind in self._kinds()])
            genomes = np.where(np.arange(max(sizes)) < ends, genomes, 0)
        return _read_only(genomes)

    def rewrite(self, genomes: np.ndarray) -> None:
        """The members keep what they have learnt, and pass it on."""
        self._whole = np.array(genomes, np.float32)

    def genomes_of(self, name: str) -> np.ndarray:
        """The whole genomes of one species' members."""
        rows = [index for index, member in enumerate(self.members) if member.species == name]
        size = self.species[name].layout.size
        return self._whole[rows, :size] if rows else np.zeros((0, size), np.float32)

    def _kinds(self) -> list[Kind]:
        return [self.species[member.species] for member in self.members]

    def _within_bounds(self, genomes: np.ndarray) -> np.ndarray:
        bounds = self._plain.layout.bounds
        return genomes if bounds is None else np.minimum(np.maximum(genomes, bounds[0]), bounds[1])

    def scaling(self, shared: Scaling) -> Scaling:
        return self.normaliser.scaling if self.normaliser else shared

    def observe(self, episodes: Sequence[np.ndarray]) -> None:
        """Move its own normaliser by the observations of its members' episodes."""
        if self.normaliser and episodes:
            self.normaliser.update(np.concatenate(episodes))

    def actors(self, scaling: Scaling) -> list[Actor]:
        return [self._actor(*each, scaling) for each in zip(self._kinds(), self._whole, strict=True)]

    def _actor(self, kind: Kind, genome: np.ndarray, scaling: Scaling) -> Actor:
        assert isinstance(kind, Species)
        return kind.actor(genome[: kind.layout.size], self.scaling(scaling))

    def favourite(self) -> np.ndarray | None:
        """The breeder's own best guess, which is no member."""
        genome = self.breeder.favourite()
        return None if genome is None else self._within_bounds(np.asarray(genome, np.float32))

    def favourite_actor(self, scaling: Scaling) -> Actor | None:
        genome = self.favourite()
        return None if genome is None else self._actor(self._plain, genome, scaling)

    def advance(
        self, scores: Scores, rng: np.random.Generator, surroundings: Surroundings | None = None
    ) -> Turnover:
        """Replace the members with the next generation."""
        surroundings = surroundings or Surroundings()
        context, migrants = self._context(scores, surroundings), surroundings.migrants
        kept = self.breeder.survivors(context, self._elites, rng)
        elites = kept[rank(context.fitness[kept])].tolist()
        migrants = dict(list(migrants.items())[: len(self.members) - len(elites)])
        present = [context.species[index] for index in elites] + [self._plain] * len(migrants)
        if missing := [each for each in self._lasting if each not in present and each in context.species]:
            context = replace(context, missing=missing)
        count = len(self.members) - len(present)
        young = self.breeder.breed(context, count, rng) if count else self._whole[:0]
        young = young if isinstance(young, Offspring) else Offspring(young)

        whole = np.zeros_like(self._whole)
        whole[: len(elites)] = self._whole[elites]
        for row, genome in enumerate(migrants.values(), len(elites)):
            whole[row, : len(genome)] = genome
        whole[len(present) :, : young.genomes.shape[1]] = young.genomes
        members = [_survived(self.members[index]) for index in elites]
        members += [self._register(self._plain.name, "migrant", (), name) for name in migrants]
        children = self._children(young)
        turnover = Turnover(self._fates(elites, young, children), _intensity(context.fitness, young.chosen))
        self.members, self._whole = members + children, self._within_bounds(whole)
        return turnover

    def conclude(self, scores: Scores, surroundings: Surroundings | None = None) -> None:
        """In place of `advance`, for a last generation that was not scored whole."""
        self.breeder.conclude(self._context(scores, surroundings or Surroundings()))

    def level(self, fitness: np.ndarray) -> float:
        """How good evolution is now. A winner's fresh score is free of the luck that made it the winner."""
        return float(fitness[0 if self.breeder.keeps_winner else rank(fitness)[0]])

    def _context(self, scores: Scores, surroundings: Surroundings) -> Parents:
        returns = scores.fitness[:, None] if scores.returns is None else scores.returns
        return Parents(
            network=self._plain.network,
            states=surroundings.states,
            critic=surroundings.critic,
            layout=self._plain.layout,
            generation=scores.generation,
            frames=scores.frames,
            genomes=self.genomes,
            fitness=_read_only(scores.fitness),
            returns=_read_only(returns),
            lengths=_read_only(np.ones(returns.shape, int) if scores.lengths is None else scores.lengths),
            ages=np.array([member.age for member in self.members]),
            origins=tuple([member.origin for member in self.members]),
            behaviour=None if scores.behaviour is None else _read_only(scores.behaviour),
            behaviour_range=scores.behaviour_range,
            info=scores.info,
            members=self.members,
            species=self._kinds(),
            whole=_read_only(self._whole),
            played=surroundings.played,
            coming=surroundings.coming,
        )

    def _children(self, young: Offspring) -> list[Member]:
        count = len(young.genomes)
        kinds = young.species or [self._plain] * count
        origins = [young.origins] * count if isinstance(young.origins, str) else young.origins
        return [
            self._register(kind.name, origin, parents)
            for kind, origin, parents in zip(kinds, origins, young.parents or [()] * count, strict=True)
        ]

    def _register(
        self, species: str, origin: str, parents: Sequence[int | Member], ancestor: str = ""
    ) -> Member:
        number, numbers, founder = self._born, [], None
        for parent in parents:
            source = parent if isinstance(parent, Member) else self.members[parent]
            numbers.append(source.number)
            ancestor = ancestor or source.ancestor
            founder = source.founder if founder is None else founder
        self._born += 1
        return Member(
            number, species, origin, tuple(numbers), ancestor, number if founder is None else founder
        )

    def _fates(self, elites: list[int], young: Offspring, children: list[Member]) -> list[str]:
        parents = {number for child in children for number in child.parents}
        fates = ["selected" if member.number in parents else "discarded" for member in self.members]
        for index in [] if young.chosen is None else young.chosen.tolist():
            fates[index] = "selected"
        for index in [*elites, *young.archived]:
            fates[index] = "elite"
        return fates

    def boltzmann_share(self) -> float:
        return sum(member.species == BOLTZMANN for member in self.members) / len(self.members)

    def diversity(self) -> float:
        """Root mean square distance of a weight from its mean over the members that share a network."""
        groups: dict[Any, list[np.ndarray]] = {}
        for name, species in self.species.items():
            if len(own := self.genomes_of(name)):
                groups.setdefault(species.network, []).append(own[:, : species.prior_size])
        priors = [np.concatenate(group) for group in groups.values()]
        total = sum(len(each) * float(np.var(each, axis=0).mean()) for each in priors)
        return (total / len(self.members)) ** 0.5

    def takeover(self) -> float | None:
        """The share of members that descend from the commonest founder. None if children have no parents."""
        if not any(member.parents or member.origin == "initial" for member in self.members):
            return None
        return max(Counter([member.founder for member in self.members]).values()) / len(self.members)

    def state(self) -> dict[str, Any]:
        return {
            "members": [asdict(member) for member in self.members],
            "genomes": {name: self.genomes_of(name) for name in self.species},
            "born": self._born,
            **{name: state for name, part in self._parts().items() if (state := part.state()) is not None},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.members = [Member(**each | {"parents": tuple(each["parents"])}) for each in state["members"]]
        self._born, self._whole = state["born"], np.zeros_like(self._whole)
        for name, genomes in state["genomes"].items():
            if len(genomes):
                self._whole[[each.species == name for each in self.members], : genomes.shape[1]] = genomes
        for name, part in self._parts().items():
            if state.get(name) is not None:
                part.restore(state[name])

    def _parts(self) -> dict[str, Any]:
        own = {"normaliser": self.normaliser} if self.normaliser else {}
        return {"breeder": self.breeder, **own, **self._stateful}


def _survived(member: Member) -> Member:
    return Member(
        member.number,
        member.species,
        "elite",
        member.parents,
        member.ancestor,
        member.founder,
        member.age + 1,
    )


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _intensity(fitness: np.ndarray, chosen: np.ndarray | None) -> float | None:
    if chosen is None:
        return None
    everyone, parents = fitness[np.isfinite(fitness)], fitness[chosen][np.isfinite(fitness[chosen])]
    if not len(parents) or everyone.min() == everyone.max():
        return None
    return float((parents.mean() - everyone.mean()) / everyone.std())

"""A mixed population with its genealogy. Elitism and migration live here, whatever the breeder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from populations.breeding import Breeder, Child, Parents
from populations.context import Context
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from populations.species import BOLTZMANN, NETWORK, Species


@dataclass(frozen=True)
class Member:
    """`number` is unique in the run. `ancestor` is the learner that it descends from, if any."""

    number: int
    species: str
    origin: str
    parents: tuple[int, ...] = ()
    ancestor: str = ""


@dataclass(frozen=True)
class Turnover:
    """What one selection did: each member's fate, and the chosen parents' lead in deviations."""

    fates: list[str]
    intensity: float | None


def rank(fitness: np.ndarray) -> np.ndarray:
    """Indices, best first. A non-finite fitness is last, and ties keep their order."""
    return np.argsort(-np.where(np.isfinite(fitness), fitness, -np.inf), kind="stable")


class Population:
    """Members in order, elites first, and their genomes as one `[members, genes]` array per species."""

    def __init__(
        self, founders: Sequence[Child], species: Sequence[Species], elites: int, breeder: Breeder
    ) -> None:
        self.species = {each.name: each for each in species}
        self._elites, self._breeder = elites, breeder
        self._lasting = list(dict.fromkeys(child.species for child in founders))
        self._born = len(founders)
        members = [Member(number, child.species.name, child.origin) for number, child in enumerate(founders)]
        self._settle(members, [child.genome for child in founders])

    def _settle(self, members: list[Member], genomes: Sequence[np.ndarray]) -> None:
        self.members = members
        self.genomes = {}
        for name, species in self.species.items():
            own = [genome for genome, member in zip(genomes, members, strict=True) if member.species == name]
            self.genomes[name] = np.array(own, np.float32).reshape(-1, species.layout.size)

    def _in_order(self) -> list[np.ndarray]:
        rows = {name: iter(array) for name, array in self.genomes.items()}
        return [next(rows[member.species]) for member in self.members]

    def actors(self, scaling: Scaling) -> list[Actor]:
        pairs = zip(self.members, self._in_order(), strict=True)
        return [self.species[member.species].actor(genome, scaling) for member, genome in pairs]

    def advance(
        self,
        fitness: np.ndarray,
        migrants: Mapping[str, np.ndarray],
        contexts: Mapping[str, Context],
        rng: np.random.Generator,
    ) -> Turnover:
        """Replace the members with the next generation. `migrants` maps learner names to genomes."""
        ranking, genomes = rank(fitness), self._in_order()
        kinds = [self.species[member.species] for member in self.members]
        elites = [index for index in ranking[: self._elites] if np.isfinite(fitness[index])]
        present = [kinds[index] for index in elites] + [self.species[NETWORK]] * len(migrants)
        missing = [each for each in self._lasting if each not in present and each in kinds]
        count = len(self.members) - len(present)
        children: list[Child] = []
        chosen = np.zeros(0, int)
        if count:
            parents = Parents(kinds, genomes, fitness, ranking, missing, contexts)
            children, chosen = self._breeder.breed(parents, count, rng)

        selected = {*chosen.tolist(), *(parent for child in children for parent in child.parents)}
        fates = [
            "elite" if index in elites else "selected" if index in selected else "discarded"
            for index in range(len(self.members))
        ]
        members = [replace(self.members[index], origin="elite") for index in elites]
        members += [self._register(NETWORK, "migrant", [], name) for name in migrants]
        members += [self._register(child.species.name, child.origin, child.parents) for child in children]
        kept = [genomes[index] for index in elites]
        self._settle(members, [*kept, *migrants.values(), *(child.genome for child in children)])
        return Turnover(fates, _intensity(fitness, chosen))

    def _register(self, species: str, origin: str, parents: Sequence[int], ancestor: str = "") -> Member:
        sources = [self.members[index] for index in parents]
        ancestor = ancestor or next((source.ancestor for source in sources if source.ancestor), "")
        self._born += 1
        return Member(self._born - 1, species, origin, tuple(source.number for source in sources), ancestor)

    def boltzmann_share(self) -> float:
        return sum(member.species == BOLTZMANN for member in self.members) / len(self.members)

    def diversity(self) -> float:
        """Root mean square distance of a weight from its mean over the members that share a network."""
        groups: dict[Any, list[np.ndarray]] = {}
        for name, species in self.species.items():
            groups.setdefault(species.network, []).extend(self.genomes[name][:, : species.prior_size])
        total = sum(
            len(priors) * float(np.var(priors, axis=0).mean()) for priors in groups.values() if priors
        )
        return (total / len(self.members)) ** 0.5

    def state(self) -> dict[str, Any]:
        members = [asdict(member) for member in self.members]
        breeder = self._breeder.state()
        return {"members": members, "genomes": self.genomes, "born": self._born, "breeder": breeder}

    def restore(self, state: dict[str, Any]) -> None:
        self.members = [Member(**each | {"parents": tuple(each["parents"])}) for each in state["members"]]
        self.genomes, self._born = state["genomes"], state["born"]
        self._breeder.restore(state["breeder"])


def _intensity(fitness: np.ndarray, chosen: np.ndarray) -> float | None:
    everyone, parents = fitness[np.isfinite(fitness)], fitness[chosen][np.isfinite(fitness[chosen])]
    if not len(parents) or everyone.min() == everyone.max():
        return None
    return float((parents.mean() - everyone.mean()) / everyone.std())

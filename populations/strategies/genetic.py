"""A genetic algorithm over a mixed population."""

from dataclasses import replace

import numpy as np

from populations.breeding import Breeder, Offspring, Operators, Parents, best_of, rank
from populations.species import BOLTZMANN, Kind


class Genetic(Breeder):
    """Select parents, cross some, mutate most. A child has its first parent's species."""

    operators = ("selection", "crossover", "mutation")
    keeps_winner = True

    def __init__(self, operators: Operators) -> None:
        self._operators = operators

    def survivors(self, context: Parents, count: int, rng: np.random.Generator) -> np.ndarray:
        if getattr(self._operators.select, "chooses_survivors", False):
            return np.asarray(self._operators.select.survivors(context.fitness, count, rng, context=context))
        return best_of(context.fitness, count)

    def breed(self, context: Parents, count: int, rng: np.random.Generator) -> Offspring:
        chosen = self._operators.select(context.fitness, count, rng, context=context)
        # Shuffled, so that an operator that returns sorted indices does not pair like with like.
        firsts = rng.permutation(chosen)
        mates = np.concatenate([firsts[-1:], firsts[:-1]])
        kinds = [context.species[index] for index in firsts.tolist()]
        for place, species in enumerate([each for each in context.missing if each not in kinds][:count]):
            if species.name != BOLTZMANN and not species.can_adopt(kinds[place]):
                firsts[place] = next(i for i in rank(context.fitness) if context.species[i] is species)
            kinds[place] = species

        genomes = np.zeros((count, context.whole.shape[1]), np.float32)
        parents: list[tuple[int, ...]] = []
        origins: list[str] = []
        born: list[Kind] = []
        for species in dict.fromkeys(kinds):
            places = [place for place, kind in enumerate(kinds) if kind is species]
            rows = genomes[len(born) : len(born) + len(places), : species.layout.size]
            rows[:], crossed, mutated = self._vary(species, context, firsts[places], mates[places], rng)
            pairs = zip(firsts[places].tolist(), mates[places].tolist(), strict=True)
            for pair, was_crossed, was_mutated in zip(pairs, crossed.tolist(), mutated.tolist(), strict=True):
                parents.append(pair if was_crossed else pair[:1])
                origins.append("crossover" if was_crossed else "mutation" if was_mutated else "clone")
            born += [species] * len(places)
        return Offspring(genomes, parents, origins, chosen, born)

    def _vary(
        self, species: Kind, context: Parents, firsts: np.ndarray, mates: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The children, which of them were crossed, and which were mutated."""
        operators, layout, size = self._operators, species.prior_layout, species.prior_size
        if species.network is not context.network:
            context = replace(context, network=species.network, layout=layout)
        alike = np.array([kind is species for kind in context.species])
        genomes = _adopted(species, context, firsts, alike)
        compatible = alike[mates] if alike.all() else [species.can_adopt(context.species[i]) for i in mates]
        crossed = compatible & (mates != firsts) & (rng.random(len(firsts)) < operators.crossover_rate)
        has_temperatures = size < species.layout.size
        if crossed.any():
            own, other = genomes[crossed], _adopted(species, context, mates[crossed], alike)
            genomes[crossed, :size] = operators.cross(
                own[:, :size], other[:, :size], layout, rng, context=context
            )
            if has_temperatures:
                swapped = alike[mates[crossed], None] & (rng.random(own[:, size:].shape) < 0.5)
                genomes[crossed, size:] = np.where(swapped, other[:, size:], own[:, size:])
        mutated = rng.random(len(firsts)) < operators.mutation_rate
        if mutated.any():
            genomes[mutated, :size] = operators.mutate(genomes[mutated, :size], layout, rng, context=context)
            genomes[mutated, size:] = species.mutate_temperatures(genomes[mutated, size:], rng)
        return genomes, crossed, mutated


def _adopted(species: Kind, context: Parents, indices: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """These members' genomes, as genomes of `species`."""
    genomes = context.whole[indices, : species.layout.size]
    for row in np.flatnonzero(~alike[indices]):
        genomes[row] = species.adopt(context.species[indices[row]], context.whole[indices[row]])
    return genomes

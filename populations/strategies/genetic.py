"""A genetic algorithm, for a population of one or several species."""

from dataclasses import replace

import numpy as np

from populations.breeding import Breeder, BreedingContext, Offspring, Operators, best_of, rank
from populations.species import BOLTZMANN, GenomeType


class Genetic(Breeder):
    """Select parents, cross some, mutate most. A child has its first parent's species."""

    operators = ("selection", "crossover", "mutation")
    keeps_winner = True

    def __init__(self, operators: Operators) -> None:
        self._operators = operators

    def survivors(self, context: BreedingContext, count: int, rng: np.random.Generator) -> np.ndarray:
        if getattr(self._operators.select, "chooses_survivors", False):
            return np.asarray(self._operators.select.survivors(context.fitness, count, rng, context=context))
        return best_of(context.fitness, count)

    def breed(self, context: BreedingContext, count: int, rng: np.random.Generator) -> Offspring:
        chosen = self._operators.select(context.fitness, count, rng, context=context)
        # Shuffled, so that an operator that returns sorted indices does not pair like with like.
        first_parents = rng.permutation(chosen)
        mates = np.concatenate([first_parents[-1:], first_parents[:-1]])
        kinds = [context.species[index] for index in first_parents.tolist()]
        for place, species in enumerate(
            [each for each in context.missing_species if each not in kinds][:count]
        ):
            if species.name != BOLTZMANN and not species.can_convert_from(kinds[place]):
                first_parents[place] = next(i for i in rank(context.fitness) if context.species[i] is species)
            kinds[place] = species

        genomes = np.zeros((count, context.full_genomes.shape[1]), np.float32)
        parents: list[tuple[int, ...]] = []
        origins: list[str] = []
        child_species: list[GenomeType] = []
        for species in dict.fromkeys(kinds):
            places = [place for place, kind in enumerate(kinds) if kind is species]
            rows = genomes[len(child_species) : len(child_species) + len(places), : species.layout.size]
            rows[:], crossed, mutated = self._vary(
                species, context, first_parents[places], mates[places], rng
            )
            pairs = zip(first_parents[places].tolist(), mates[places].tolist(), strict=True)
            for pair, was_crossed, was_mutated in zip(pairs, crossed.tolist(), mutated.tolist(), strict=True):
                parents.append(pair if was_crossed else pair[:1])
                origins.append("crossover" if was_crossed else "mutation" if was_mutated else "clone")
            child_species += [species] * len(places)
        return Offspring(genomes, parents, origins, chosen, child_species)

    def _vary(
        self,
        species: GenomeType,
        context: BreedingContext,
        first_parents: np.ndarray,
        mates: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The children, which of them were crossed, and which were mutated."""
        operators, layout, size = self._operators, species.prior_layout, species.prior_size
        if species.network is not context.network:
            context = replace(context, network=species.network, layout=layout)
        is_same_species = np.array([kind is species for kind in context.species])
        genomes = _converted(species, context, first_parents, is_same_species)
        compatible = (
            is_same_species[mates]
            if is_same_species.all()
            else [species.can_convert_from(context.species[i]) for i in mates]
        )
        crossed = (
            compatible
            & (mates != first_parents)
            & (rng.random(len(first_parents)) < operators.crossover_rate)
        )
        has_temperatures = size < species.layout.size
        if crossed.any():
            own, other = genomes[crossed], _converted(species, context, mates[crossed], is_same_species)
            genomes[crossed, :size] = operators.cross(
                own[:, :size], other[:, :size], layout, rng, context=context
            )
            if has_temperatures:
                swapped = is_same_species[mates[crossed], None] & (rng.random(own[:, size:].shape) < 0.5)
                genomes[crossed, size:] = np.where(swapped, other[:, size:], own[:, size:])
        mutated = rng.random(len(first_parents)) < operators.mutation_rate
        if mutated.any():
            genomes[mutated, :size] = operators.mutate(genomes[mutated, :size], layout, rng, context=context)
            genomes[mutated, size:] = species.mutate_temperatures(genomes[mutated, size:], rng)
        return genomes, crossed, mutated


def _converted(
    species: GenomeType, context: BreedingContext, indices: np.ndarray, is_same_species: np.ndarray
) -> np.ndarray:
    """These members' genomes, as genomes of `species`."""
    genomes = context.full_genomes[indices, : species.layout.size]
    for row in np.flatnonzero(~is_same_species[indices]):
        genomes[row] = species.convert_from(context.species[indices[row]], context.full_genomes[indices[row]])
    return genomes

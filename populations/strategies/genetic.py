"""A genetic algorithm, for a population of one or several species."""

from dataclasses import replace

import numpy as np

from populations.breeding import Breeder, BreedingContext, Offspring, Operators, best_of, rank
from populations.species import BOLTZMANN, GenomeType

_ORIGINS = np.array(["clone", "mutation", "crossover"], object)
_CROSSED = 2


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

        groups = {each: [i for i, kind in enumerate(kinds) if kind is each] for each in dict.fromkeys(kinds)}
        order = np.concatenate(list(groups.values()))
        first_parents, mates = first_parents[order], mates[order]
        genomes, changes, start = context.full_genomes[first_parents], np.zeros(count, int), 0
        for species, places in groups.items():
            rows, start = slice(start, start + len(places)), start + len(places)
            changes[rows] = self._vary(species, context, genomes[rows], first_parents[rows], mates[rows], rng)
        triples = zip(first_parents.tolist(), mates.tolist(), changes.tolist(), strict=True)
        parents = [(first, mate) if change == _CROSSED else (first,) for first, mate, change in triples]
        return Offspring(
            genomes, parents, _ORIGINS[changes].tolist(), chosen, [kinds[i] for i in order.tolist()]
        )

    def _vary(
        self,
        species: GenomeType,
        context: BreedingContext,
        genomes: np.ndarray,
        first_parents: np.ndarray,
        mates: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Turn the first parents' `genomes` into children, and return their indices into `_ORIGINS`."""
        operators, layout = self._operators, species.prior_layout
        size, end = species.prior_size, species.layout.size
        if species.network is not context.network:
            context = replace(context, network=species.network, layout=layout)
        is_same_species = np.array([kind is species for kind in context.species])
        _convert(genomes, species, context, first_parents, is_same_species)
        crossed = (mates != first_parents) & (rng.random(len(genomes)) < operators.crossover_rate)
        for row in np.flatnonzero(crossed & ~is_same_species[mates]):
            crossed[row] = species.can_convert_from(context.species[mates[row]])
        if crossed.any():
            own, other = genomes[crossed], context.full_genomes[mates[crossed]]
            _convert(other, species, context, mates[crossed], is_same_species)
            genomes[crossed, :size] = operators.cross(
                own[:, :size], other[:, :size], layout, rng, context=context
            )
            if size < end:  # the temperatures
                swapped = is_same_species[mates[crossed], None] & (rng.random((len(own), end - size)) < 0.5)
                genomes[crossed, size:end] = np.where(swapped, other[:, size:end], own[:, size:end])
        # The parents are in a random order, so the first rows are a fair sample, and a slice needs no copy.
        mutated = genomes[: rng.binomial(len(genomes), operators.mutation_rate)]
        if len(mutated):
            operators.mutate.in_place(mutated, layout, rng, context=context)
        if len(mutated) and size < end:
            mutated[:, size:end] = species.mutate_temperatures(mutated[:, size:end], rng)
        return np.where(crossed, _CROSSED, np.arange(len(genomes)) < len(mutated))


def _convert(
    genomes: np.ndarray,
    species: GenomeType,
    context: BreedingContext,
    members: np.ndarray,
    is_same_species: np.ndarray,
) -> None:
    """Turn the `genomes` of these members, in place, into genomes of `species`."""
    for row in np.flatnonzero(~is_same_species[members]):
        converted = species.convert_from(context.species[members[row]], genomes[row])
        genomes[row, : len(converted)], genomes[row, len(converted) :] = converted, 0

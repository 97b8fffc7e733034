"""A genetic algorithm, for a population of one or several species."""

from dataclasses import replace

import numpy as np

from populations.breeding import Breeder, BreedingContext, Offspring, Operators, best_of, rank
from populations.species import BOLTZMANN, GenomeType

_ORIGINS = np.array(["clone", "mutation", "crossover"], object)
_MUTATED, _CROSSED = 1, 2


class Genetic(Breeder):
    """Select parents, cross some, mutate most. A child has its first parent's species."""

    operators = ("selection", "crossover", "mutation")
    keeps_winner = can_restart = True

    def __init__(self, operators: Operators) -> None:
        self._operators = operators

    def survivors(self, context: BreedingContext, count: int, rng: np.random.Generator) -> np.ndarray:
        if getattr(self._operators.select, "chooses_survivors", False):
            return np.asarray(self._operators.select.survivors(context.fitness, count, rng, context=context))
        return best_of(context.fitness, count)

    def breed(self, context: BreedingContext, count: int, rng: np.random.Generator) -> Offspring:
        chosen = self._operators.select(context.fitness, count, rng, context=context)
        # Shuffled, so that an operator that returns sorted indices does not pair like with like.
        first_parents = chosen[rng.random(count).argsort()]
        mates = np.concatenate([first_parents[-1:], first_parents[:-1]])
        return self.children(context, first_parents, mates, rng)

    def children(
        self, context: BreedingContext, first_parents: np.ndarray, mates: np.ndarray, rng: np.random.Generator
    ) -> Offspring:
        """One for each pair of parents, which must be in a random order."""
        chosen, first_parents, count = first_parents, first_parents.copy(), len(first_parents)
        kinds = [context.species[index] for index in first_parents.tolist()]
        for place, species in enumerate(
            [each for each in context.missing_species if each not in kinds][:count]
        ):
            if species.name != BOLTZMANN and not species.can_convert_from(kinds[place]):
                first_parents[place] = next(i for i in rank(context.fitness) if context.species[i] is species)
            kinds[place] = species

        sizes = {each: kinds.count(each) for each in dict.fromkeys(kinds)}
        if len(sizes) > 1:
            order = [place for each in sizes for place, kind in enumerate(kinds) if kind is each]
            first_parents, mates, kinds = first_parents[order], mates[order], [kinds[i] for i in order]
        genomes, changes, start = context.full_genomes.take(first_parents, axis=0), np.zeros(count, int), 0
        for species, size in sizes.items():
            rows, start = slice(start, start + size), start + size
            changes[rows] = self._vary(species, context, genomes[rows], first_parents[rows], mates[rows], rng)
        triples = zip(first_parents.tolist(), mates.tolist(), changes.tolist(), strict=True)
        parents = [(first, mate) if change == _CROSSED else (first,) for first, mate, change in triples]
        return Offspring(genomes, parents, _ORIGINS[changes].tolist(), chosen, kinds)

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
        is_mixed = context.species.count(species) < len(context.species)
        if is_mixed:
            _convert(genomes, species, context, first_parents)
        changes = np.zeros(len(genomes), int)
        (crossed,) = (
            (rng.random(len(genomes)) < operators.crossover_rate) & (mates != first_parents)
        ).nonzero()
        if is_mixed:
            crossed = crossed[[species.can_convert_from(context.species[mate]) for mate in mates[crossed]]]
        if len(crossed):
            own, other = genomes.take(crossed, axis=0), context.full_genomes.take(mates[crossed], axis=0)
            if is_mixed:
                _convert(other, species, context, mates[crossed])
            genomes[crossed, :size] = operators.cross(
                own[:, :size], other[:, :size], layout, rng, context=context
            )
            if size < end:
                has_temperatures = np.array([[context.species[mate] is species] for mate in mates[crossed]])
                swapped = has_temperatures & (rng.random((len(own), end - size)) < 0.5)
                genomes[crossed, size:end] = np.where(swapped, other[:, size:end], own[:, size:end])
        # The parents are in a random order, so the first rows are a fair sample, and a slice needs no copy.
        rate = operators.mutation_rate
        mutated = genomes if rate == 1 else genomes[: rng.binomial(len(genomes), rate)]
        if len(mutated):
            operators.mutate.in_place(mutated, layout, rng, context=context)
        if len(mutated) and size < end:
            mutated[:, size:end] = species.mutate_temperatures(mutated[:, size:end], rng)
        changes[: len(mutated)], changes[crossed] = _MUTATED, _CROSSED
        return changes


def _convert(genomes: np.ndarray, species: GenomeType, context: BreedingContext, members: np.ndarray) -> None:
    """Turn the `genomes` of these members, in place, into genomes of `species`."""
    for row, member in enumerate(members.tolist()):
        if context.species[member] is not species:
            converted = species.convert_from(context.species[member], genomes[row])
            genomes[row, : len(converted)], genomes[row, len(converted) :] = converted, 0

"""Who may become the champion."""

from collections.abc import Iterator, Sequence

import numpy as np

from erl.champion.racing import Candidate
from erl.hybrid.record import GenerationRecord
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from populations.population import rank
from populations.species import NETWORK
from portfolio.portfolio import Portfolio


def learner_candidates(portfolio: Portfolio | None, scaling: Scaling) -> Iterator[Candidate]:
    if portfolio:
        for index, learner in enumerate(portfolio.learners):
            actor = portfolio.evaluation_actor(index, scaling)
            yield Candidate(
                learner.name, learner.name, actor.greedy(), actor, portfolio.allocator.values[index]
            )


def member_candidates(
    record: GenerationRecord, actors: Sequence[Actor], wants_portable: bool
) -> Iterator[Candidate]:
    if record.favourite:
        training_return = max(record.fitness[np.isfinite(record.fitness)], default=np.nan)
        yield Candidate(
            "the strategy's favourite", "favourite", record.favourite, record.favourite, training_return
        )
    ranking = rank(record.fitness).tolist()
    chosen = ranking[:1]
    if not record.all_scored:
        chosen.append(0)  # the last winner stands in for the members that the limit cut off
    if wants_portable:
        chosen += [index for index in ranking if record.members[index].species == NETWORK][:1]
    for index in dict.fromkeys(chosen):
        member = record.members[index]
        origin = f"{member.species} from {member.ancestor}" if member.ancestor else member.species
        yield Candidate(
            f"member {member.number}", origin, actors[index].greedy(), actors[index], record.fitness[index]
        )

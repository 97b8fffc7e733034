"""Evolution's role in a generation: members play for their fitness, and are replaced when all have played."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from erl.champion.racing import Candidate
from erl.hybrid.demonstrations import Demonstrations
from erl.hybrid.learners import Learners
from erl.hybrid.lineage import OPEN, Lineage
from erl.hybrid.record import GenerationRecord, Result, ScoredGeneration
from erl.hybrid.sampler import Sampler
from erl.hybrid.step import Step
from erl.rollout.jobs import Episode, Job
from populations.networks.normaliser import Normaliser
from populations.population import rank

# Milliseconds to breed a member and hand out its episode, which is most of its cost where frames are cheap.
MEMBER_COST = 0.1
_CHILDREN = ("crossover", "mutation", "clone")
_MOST_FALLBACKS = 10


@dataclass
class Members:
    """The members of all lineages. A run may have none."""

    lineages: Sequence[Lineage]
    sampler: Sampler
    normaliser: Normaliser
    has_learners: bool
    demonstrations: Demonstrations

    def jobs(self, step: Step) -> list[Job]:
        scaling, cap = self.normaliser.scaling, self.sampler.cap.steps
        playing = zip(self.lineages, step.members, strict=True)
        return [job for lineage, count in playing for job in lineage.jobs(count, scaling, cap)]

    def split(self, step: Step, results: list[Result]) -> Iterator[tuple[Lineage, list[Result]]]:
        """Each lineage with its part of a step's results."""
        start = 0
        for lineage, count in zip(self.lineages, step.members, strict=True):
            yield lineage, results[start : start + count * lineage.episodes_each]
            start += count * lineage.episodes_each

    def record(self, step: Step, results: list[Result]) -> list[Episode]:
        """Returns the episodes that are shared with the learners."""
        shared = []
        for lineage, own in self.split(step, results):
            if step.learners:
                lineage.allowance = min(lineage.allowance, 0) + step.shared_frames
            if own:
                self._count_operator_frames(lineage, own)
                lineage.record([each.episode for each in own if each.is_whole])
                if any(each.crash for each in lineage.episodes):
                    self.sampler.crashes.compare(lineage.by_member())
                # Without learners they only move the run's normaliser, which linear members do not use.
                if self.has_learners or not lineage.population.normaliser:
                    shared += self._selection(lineage, [each.episode for each in own], step.learners_record)
        return shared

    def _count_operator_frames(self, lineage: Lineage, results: list[Result]) -> None:
        members, size = lineage.population.members, lineage.episodes_each
        self.sampler.counters.operator_frames += sum(
            result.episode.length
            for index, result in enumerate(results, len(lineage.episodes))
            if members[index // size].origin in _CHILDREN
        )

    def _selection(self, lineage: Lineage, episodes: list[Episode], record: float | None) -> list[Episode]:
        """The best come first, and their number is limited, so that cheap frames cannot flood replay.

        A protected lineage shares only its best episodes, and only those that beat the learners. So it
        teaches them when it leads, and cannot mislead them when it trails.
        """
        if record is None or (lineage.name == OPEN and not lineage.generation):
            return episodes
        totals, chosen = self.sampler.scoring.scores(episodes), []
        for index in rank(totals).tolist():
            is_good = lineage.name == OPEN or (totals[index] > record and totals[index] >= lineage.score)
            if not is_good or lineage.allowance <= 0:
                break
            lineage.allowance -= episodes[index].length
            chosen.append(episodes[index])
        return chosen

    def evolve(self, step: Step, learners: Learners, results: list[Result]) -> list[ScoredGeneration]:
        """Breed each lineage whose members have all played. Returns those generations."""
        budget, finished = self.sampler.budget, []
        for lineage in self.lineages:
            if not lineage.waiting:
                scaling, critic, migrants = self.normaliser.scaling, learners.critic(), {}
                if lineage.name == OPEN and lineage.population.breeder.takes_migrants:
                    number = lineage.generation + 1
                    migrants = learners.migrants(number) | self.demonstrations.migrants(number, scaling)
                finished.append(
                    lineage.evolve(
                        budget.frames, scaling, migrants, critic, [each.episode for each in results]
                    )
                )
                self._count_migrants(finished[-1])
            elif not budget.left and lineage.has_begun:
                step.record.scored.append(lineage.conclude(budget.frames))
        step.record.scored += finished
        return finished

    def _count_migrants(self, scored: ScoredGeneration) -> None:
        assert scored.outcome
        for member, fate in zip(scored.members, scored.outcome.fates, strict=True):
            if member.origin == "migrant":
                self.sampler.counters.migrant_fates[fate] += 1

    def candidates(self, lineage: Lineage, record: GenerationRecord, wants_portable: bool) -> list[Candidate]:
        return list(lineage.candidates(record.latest(lineage.name), self.normaliser.scaling, wants_portable))

    def fallbacks(self, record: GenerationRecord) -> list[Candidate]:
        """Other members, best first, in case all candidates cause faults."""
        if not self.lineages:
            return []
        lineage = self.lineages[0]
        scored = record.latest(lineage.name) or lineage.unscored(self.normaliser.scaling)
        others = scored.ranking()[1:]
        return [lineage.candidate(scored, i) for i in others[:: len(others) // _MOST_FALLBACKS + 1]]

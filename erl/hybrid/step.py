"""The unit of work that the scheduler hands out."""

from dataclasses import dataclass

from erl.hybrid.islands import Island
from erl.hybrid.record import GenerationRecord


@dataclass(frozen=True)
class Step:
    """Who plays next: some of the population's members and some rollouts of the learners, or else an island.

    `index` numbers the rounds of a generation, and keys their seeds. The frames that are played earn
    `intensity` times the full number of updates.
    """

    record: GenerationRecord
    index: int
    members: range = range(0)
    learners: tuple[int, ...] = ()
    """The learner that plays each rollout."""
    intensity: float = 0.0
    island: Island | None = None

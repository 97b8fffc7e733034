"""The unit of work that the scheduler hands out."""

from dataclasses import dataclass

from erl.hybrid.record import GenerationRecord


@dataclass(frozen=True)
class Step:
    """One batch of episodes. `index` counts the steps of the run, and keys their seeds.

    Nothing in a step depends on where the log's generations end, so evaluating never changes training.
    """

    record: GenerationRecord
    index: int
    members: tuple[int, ...] = ()
    """How many members of each lineage play."""
    learners: tuple[int, ...] = ()
    """The learner that plays each rollout."""
    learners_record: float | None = None
    """With it, the learners get only a selection of the members' episodes. Without it, they get all."""
    shared_frames: float = 0.0
    """How many frames of each lineage that selection may have, until the learners play again."""
